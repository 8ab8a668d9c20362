"""Runs the few outside programs that options ask for: pip and the system's package database."""

import subprocess
from collections.abc import Sequence

from wheelsmith.run import Run

_POLL_SECONDS = 0.2


def run_tool(command: Sequence[str], run: Run) -> tuple[int, str]:
    """The exit status and all output. The program is killed if the run is stopped."""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        try:
            while True:
                try:
                    output, _ = process.communicate(timeout=_POLL_SECONDS)
                    return process.returncode, output
                except subprocess.TimeoutExpired:
                    run.advance(0)
        finally:
            process.kill()
