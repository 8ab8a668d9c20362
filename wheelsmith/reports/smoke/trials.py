"""Trials: one import or one command each, in a process of its own, and what went wrong in it."""

import json
import shlex
import signal
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelsmith import programs
from wheelsmith.errors import some_of
from wheelsmith.reports.check.findings import finding
from wheelsmith.reports.smoke import guard, probe
from wheelsmith.reports.smoke.environment import Environment
from wheelsmith.reports.smoke.loads import Loads, LogReader, logging_variables
from wheelsmith.resolve.pip import last_lines
from wheelsmith.results import Finding
from wheelsmith.run import Run

_DEFAULT_TIMEOUT = 120
_LONGEST_ERROR = 600
# A shell reports a child's death by a signal as this plus the signal's number.
_SHELL_SIGNAL = 128
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGILL", "SIGBUS", "SIGFPE")


class Trial(NamedTuple):
    """The import of a `module`, or else a command. `what` names it in messages, and `outcome` is as in probe.py.

    `status` is None if it ran out of time, and `loads` if they could not be watched.
    """

    what: str
    module: str | None
    status: int | None
    output: str
    loads: Loads | None
    outcome: Mapping[str, str]

    @property
    def has_passed(self) -> bool:
        return self.status == 0 and not self.outcome


class Trials:
    """Runs and judges the trials of one environment."""

    def __init__(self, environment: Environment, timeout: float | None, run: Run) -> None:
        self._environment, self._timeout, self._run = environment, timeout or _DEFAULT_TIMEOUT, run
        self._logs = LogReader(environment)

    def of_import(self, module: str, hidden: Collection[str] = ()) -> Trial:
        """The loader cannot open the `hidden` libraries: it gives up at the empty files that it finds first."""
        folder = self._new_folder()
        for name in hidden:
            (folder / name).touch()
        command = [self._environment.python, "-I", probe.__file__, module]
        status, output = self._call(command, folder, folder, {"LD_LIBRARY_PATH": str(folder)} if hidden else {})
        file = folder / probe.OUTCOME
        outcome = json.loads(file.read_bytes()) if file.exists() else {"error": "the process ended before the import"}
        return Trial(f"`import {module}`", module, status, output, self._logs.read(folder), outcome)

    def of_command(self, command: str) -> Trial:
        """It runs in the user's folder, where its relative paths are meant. No other trial may run meanwhile."""
        started, unwatched = (self._environment.root / name for name in (guard.STARTED, guard.UNWATCHED))
        started.unlink(missing_ok=True)
        unwatched.unlink(missing_ok=True)
        folder = self._new_folder()
        status, output = self._call(command, folder, None, {})
        loads, outcome = self._logs.read(folder), {}
        if loads and loads.other_pythons and not started.exists():
            outcome = {"error": f"it ran `{min(loads.other_pythons)}`, and not the Python that has the wheel"}
        return Trial(f"`{command}`", None, status, output, None if unwatched.exists() else loads, outcome)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._environment.scratch))

    def _call(
        self, command: Sequence[str] | str, logs: Path, folder: Path | None, more: dict[str, str]
    ) -> tuple[int | None, str]:
        variables = self._environment.variables | logging_variables(logs) | more
        return programs.call(command, self._run, variables=variables, folder=folder, timeout=self._timeout)

    def failure(self, trial: Trial, code: str, member: str | None = None) -> Iterator[Finding]:
        """The finding, if it has failed. `code` is for a plain failure."""
        if trial.has_passed:
            return
        # Of a traceback, the last line says it all.
        said = " | ".join(last_lines(trial.output, 1 if "Traceback (most recent call last)" in trial.output else 3))
        if trial.status is None:
            code, how = "hang", f"did not end within {self._timeout:g} seconds"
        elif killer := _signal_of(trial.status):
            code, how = "crash", f"was killed by {killer}"
        elif trial.status:
            how = f"failed with status {trial.status}"
        else:
            how, said = "failed", " ".join(trial.outcome["error"].split())[:_LONGEST_ERROR]
        message, hint = f"{trial.what} {how}" + (f": {said}" if said else ""), None
        sought = (
            [load for load in trial.loads.asked if load.path is None and "/" not in load.name] if trial.loads else []
        )
        if sought:
            message += f" (the loader did not find {some_of(sorted({load.name for load in sought}))})"
            flag = f" --include {shlex.quote(sought[-1].name)}" if sought[-1].is_opened else ""
            hint = f"If it needs `{sought[-1].name}`, add that with `wheelsmith bundle{flag}`"
        yield finding(code, message.replace(f"{self._environment.root}/", ""), member, hint)


def _signal_of(status: int) -> str | None:
    names = {number.value: number.name for number in signal.Signals}
    if status < 0:
        return names.get(-status, f"signal {-status}")
    return name if (name := names.get(status - _SHELL_SIGNAL)) in _CRASHES else None
