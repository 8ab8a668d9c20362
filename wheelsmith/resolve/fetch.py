"""Downloads vendor wheels with pip, so that the user's index settings apply. Nothing else uses the network."""

import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from wheelsmith.errors import ToolError
from wheelsmith.platforms.linux.policy import policies
from wheelsmith.run import Run

_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


def download(requirement: str, architecture: str, run: Run) -> Path:
    """Download one wheel into a scratch folder."""
    pip, folder = _pip_command(), run.scratch()
    known = policies(architecture, "glibc")
    newest = known[-1].version[1] if known else 0
    tags = [f"manylinux_2_{minor}_{architecture}" for minor in range(newest, 4, -1)]
    tags += [f"manylinux2014_{architecture}", f"linux_{architecture}"]
    # Only wheels: pip would run an sdist's code to learn its metadata.
    options = ["--quiet", "--no-input", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
    status, output = run.call([*pip, "download", *options, *(f"--platform={tag}" for tag in tags), requirement])
    wheels = sorted(folder.glob("*.whl"))
    if status or not wheels:
        last_lines = [_CREDENTIALS.sub("", line)[:300] for line in output.strip().splitlines()[-2:]]
        hint = "Check pip's index settings, or pass the wheels with `--from`"
        raise ToolError(f"pip could not download `{requirement}`", *last_lines, hint=hint)
    return wheels[0]


def _pip_command() -> list[str]:
    if find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    if program := shutil.which("pip") or shutil.which("pip3"):
        return [program]
    raise ToolError("`--fetch` needs pip, which is not installed", hint="Install pip, or pass the wheels with `--from`")
