"""Downloads vendor wheels with pip, so that the user's index settings apply."""

from pathlib import Path

from wheelsmith import programs
from wheelsmith.binary.model import Platform
from wheelsmith.errors import ToolError
from wheelsmith.platforms.linux.policy import policies
from wheelsmith.platforms.systems import plain_tag
from wheelsmith.resolve import pip
from wheelsmith.run import Run


def download(requirement: str, platform: Platform, run: Run) -> Path:
    """Download one wheel into a scratch folder."""
    command, folder = pip.command(), run.scratch()
    if command is None:
        raise ToolError(
            "`--fetch` needs pip, which is not installed", hint="Install pip, or pass the wheels with `--from`"
        )
    tags = [*(_manylinux_tags(platform.architecture) if platform.system == "linux" else ()), plain_tag(platform)]
    # Only wheels: pip would run an sdist's code to learn its metadata.
    options = ["--quiet", "--no-input", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
    status, output = programs.call(
        [*command, "download", *options, *(f"--platform={tag}" for tag in tags), requirement], run
    )
    wheels = sorted(folder.glob("*.whl"))
    if status or not wheels:
        hint = "Check pip's index settings, or pass the wheels with `--from`"
        raise ToolError(f"pip could not download `{requirement}`", *pip.last_lines(output, 2), hint=hint)
    return wheels[0]


def _manylinux_tags(architecture: str) -> list[str]:
    known = policies(architecture, "glibc")
    newest = known[-1].version[1] if known else 0
    return [*(f"manylinux_2_{minor}_{architecture}" for minor in range(newest, 4, -1)), f"manylinux2014_{architecture}"]
