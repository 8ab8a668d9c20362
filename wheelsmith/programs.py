"""Runs outside programs, and leaves none of them behind."""

import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wheelsmith.limits import MIB
from wheelsmith.run import Run

_POLL_SECONDS = 0.005
_MOST_OUTPUT = 16 * MIB


def call(
    command: Sequence[str] | str,
    run: Run,
    *,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    timeout: float = math.inf,
) -> tuple[int | None, str]:
    """Run a program, or a text in the shell. Return its status, or None past the timeout, and its output.

    It is killed if the run stops, and what it has started is killed in any case.
    """
    import tempfile  # 2 ms that few runs need

    # A pipe would stay open for as long as any of its children lives.
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            env=variables,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = _wait(process, time.monotonic() + timeout, run)
        finally:
            _kill_with_children(process)
        output.seek(max(0, output.seek(0, os.SEEK_END) - _MOST_OUTPUT))
        return status, output.read().decode(errors="replace")


def _wait(process: subprocess.Popen[bytes], deadline: float, run: Run) -> int | None:
    while process.poll() is None and time.monotonic() < deadline:
        run.advance(0)
        time.sleep(_POLL_SECONDS)
    return process.returncode


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
