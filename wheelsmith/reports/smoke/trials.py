"""Trials: one import or one command each, in a process of its own, and what went wrong in it."""

import signal
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wheelsmith.errors import some_of
from wheelsmith.platforms.modules import module_files
from wheelsmith.reports.check.findings import finding
from wheelsmith.reports.smoke import probe
from wheelsmith.reports.smoke.environment import Environment
from wheelsmith.reports.smoke.loads import Loads, LogReader, logging_variables
from wheelsmith.resolve.pip import last_lines
from wheelsmith.results import Finding
from wheelsmith.run import Run
from wheelsmith.wheel.reader import Wheel
from wheelsmith.wheel.scheme import site_path

_DEFAULT_TIMEOUT = 120
# A shell reports a child's death by a signal as this plus the signal's number.
_SHELL_SIGNAL = 128
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGILL", "SIGBUS", "SIGFPE")


class Trial(NamedTuple):
    """`what` names it in messages. `status` is None if it ran out of time, and `loads` if they could not be watched."""

    what: str
    status: int | None
    output: str
    loads: Loads | None


class Trials:
    """Runs and judges the trials of one environment."""

    def __init__(self, environment: Environment, timeout: float | None, run: Run) -> None:
        self._environment, self._timeout, self._run = environment, timeout or _DEFAULT_TIMEOUT, run
        self._logs = LogReader(environment)

    def of_import(self, module: str) -> Trial:
        return self._try(f"`import {module}`", [self._environment.python, "-I", probe.__file__, module], is_users=False)

    def of_command(self, command: str) -> Trial:
        return self._try(f"`{command}`", command, is_users=True)

    def _try(self, what: str, command: Sequence[str] | str, *, is_users: bool) -> Trial:
        """The user's command runs in the user's folder, where its relative paths are meant."""
        folder = Path(tempfile.mkdtemp(dir=self._environment.scratch))
        variables = self._environment.variables | logging_variables(folder)
        status, output = self._run.call(
            command, variables=variables, folder=None if is_users else folder, timeout=self._timeout
        )
        if status == 0 and not (is_users or (folder / probe.IMPORTED).exists()):
            status, output = 1, f"{output}\nthe process ended before the import did"
        return Trial(what, status, output, self._logs.read(folder))

    def failure(self, trial: Trial, code: str, member: str | None = None) -> Iterator[Finding]:
        """The finding, if it has failed. `code` is for a plain failure."""
        if trial.status is None:
            yield finding("hang", f"{trial.what} did not end within {self._timeout:g} seconds", member)
        elif killer := _signal_of(trial.status):
            yield finding("crash", f"{trial.what} was killed by {killer}{self._details(trial)}", member)
        elif trial.status:
            yield finding(code, f"{trial.what} failed with status {trial.status}{self._details(trial)}", member)

    def _details(self, trial: Trial) -> str:
        lines = last_lines(trial.output, 2)[:1] if lacking_module(trial) else last_lines(trial.output, 3)
        # Of a traceback, the last line says it all.
        lines = lines[-1:] if "Traceback (most recent call last)" in trial.output else lines
        said = " | ".join(lines).replace(f"{self._environment.root}/", "")
        sought = sorted({load.name for load in trial.loads.asked if load.path is None}) if trial.loads else []
        sought = [name.removeprefix(f"{self._environment.root}/") for name in sought]
        return (f": {said}" if said else "") + (f" (the loader did not find {some_of(sought)})" if sought else "")


def lacking_module(trial: Trial) -> str | None:
    """The module for lack of which an import has failed."""
    return "".join(last_lines(trial.output, 1)) if trial.status == probe.LACKS_MODULE else None


def _signal_of(status: int) -> str | None:
    names = {number.value: number.name for number in signal.Signals}
    if status < 0:
        return names.get(-status, f"signal {-status}")
    return name if (name := names.get(status - _SHELL_SIGNAL)) in _CRASHES else None


def top_level_names(members: Iterable[str]) -> list[str]:
    """The modules and packages that a wheel adds. In a namespace package, those are its outermost packages."""
    paths = [path for member in members if member.endswith(".py") and (path := site_path(member))]
    names = {path.removesuffix(".py") for path in paths if "/" not in path} - {"__init__", "__main__"}
    packages = {path.removesuffix("/__init__.py") for path in paths if path.endswith("/__init__.py")}
    names |= {package for package in packages if packages.isdisjoint(map(str, Path(package).parents))}
    return sorted(name.replace("/", ".") for name in names if all(map(str.isidentifier, name.split("/"))))


def extension_modules(wheel: Wheel) -> dict[str, str]:
    """A member for each module, by its dotted name."""
    files = (
        file for file in module_files(wheel.entries) if any(map(file.fits, wheel.name.tags.platform)) or file.suffix
    )
    return {file.name.removesuffix(".__init__"): file.member for file in files}
