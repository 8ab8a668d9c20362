"""A new virtual environment: making it, installing wheels into it, and running programs in it."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import packaging

from wheelsmith import programs
from wheelsmith.errors import ToolError
from wheelsmith.options.commands import SmokeOptions
from wheelsmith.options.kinds import as_path
from wheelsmith.reports.smoke import guard
from wheelsmith.resolve import pip
from wheelsmith.run import Run
from wheelsmith.wheel.name import is_installable_name
from wheelsmith.wheel.reader import Wheel

# What would let a process find libraries or modules that a user's machine lacks.
_CLEARED = ("LD_", "DYLD_", "PYTHON", "CONDA_")
# It borrows our `packaging`, as the interpreter may have none. If it is too old, the installer judges tags.
_DESCRIBE = """
import json, sys, sysconfig
assert sys.version_info >= (3, 8)
sys.path.append(sys.argv[1])
try:
    from packaging.tags import sys_tags
except SyntaxError:
    sys_tags = list
print(json.dumps([sys.version.split()[0], sysconfig.get_path("stdlib"), [str(tag) for tag in sys_tags()]]))
"""
# uv does not read pip's settings. For each of them, uv's variables: the first gets the value unless one is set.
_UV_VARIABLES = {
    "index-url": ("UV_INDEX_URL", "UV_DEFAULT_INDEX"),
    "extra-index-url": ("UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "constraint": ("UV_CONSTRAINT",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "cert": ("SSL_CERT_FILE",),
}


class Interpreter(NamedTuple):
    """The Python that environments are made from. `tags` are those of the wheels that it installs, if known."""

    path: str
    version: str
    standard_library: Path
    tags: frozenset[str]

    def takes(self, wheel: Wheel) -> bool:
        return not self.tags or not self.tags.isdisjoint(wheel.name.tags.expanded())


def find_interpreter(given: str | None, run: Run) -> Interpreter:
    path = shutil.which(as_path(given)) if given else sys.executable
    if path is None:
        raise ToolError(f"`--python {given}` is no program", flags=["--python"])
    library = str(Path(packaging.__file__).parent.parent)
    status, output = programs.call([path, "-I", "-c", _DESCRIBE, library], run, variables=_clean_variables())
    with suppress(ValueError, IndexError):
        if status == 0:
            version, folder, tags = json.loads(output.splitlines()[-1])
            return Interpreter(path, version, Path(folder).resolve(), frozenset(tags))
    raise ToolError(f"`{path}` does not run as Python 3.8 or later", *pip.last_lines(output, 12), flags=["--python"])


def _clean_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_CLEARED)}


class Environment:
    """It lies in `root`, within a `scratch` folder that goes when the run ends."""

    def __init__(self, interpreter: Interpreter, run: Run) -> None:
        self.interpreter, self._run = interpreter, run
        self.scratch = run.scratch().resolve()
        self.root = self.scratch / "env"
        programs = self.root / ("Scripts" if os.name == "nt" else "bin")
        self.python = str(programs / ("python.exe" if os.name == "nt" else "python"))
        self.variables = _clean_variables() | {
            "VIRTUAL_ENV": str(self.root),
            "PATH": f"{programs}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            # So that `--run "pip install ..."` leaves the user's own environment alone.
            "PIP_PYTHON": self.python,
        }

    def install(self, wheels: Sequence[Wheel], options: SmokeOptions) -> str | None:
        """Make the environment with the wheels in it. If the installer refuses, return its output."""
        uv, own_pip = shutil.which("uv"), pip.command() if self.interpreter.tags else None
        without_pip = ["--without-pip"] if uv or own_pip else []
        status, output = programs.call(
            [self.interpreter.path, "-I", "-m", "venv", *without_pip, str(self.root)], self._run
        )
        if status:
            raise ToolError(f"`{self.interpreter.path}` cannot make a virtual environment", *pip.last_lines(output, 3))
        arguments = [f"--find-links={place if '://' in place else as_path(place)}" for place in options.find_links]
        arguments += ["--quiet", *(["--no-deps"] if options.no_deps else []), *map(self._installable, wheels)]
        if uv:
            flags, variables = _for_uv(pip.settings())
            command = [uv, "pip", "install", "--python", self.python, "--color=never", *flags]
        else:
            command = [
                *(own_pip or [self.python, "-m", "pip"]),
                "install",
                "--no-input",
                "--no-compile",
                "--no-user",
                "--disable-pip-version-check",
            ]
            variables = {}
        status, output = programs.call([*command, *arguments], self._run, variables=self.variables | variables)
        return output if status else None

    def _installable(self, wheel: Wheel) -> str:
        """Installers go by the file's name, and we take any."""
        path = wheel.file.path.absolute()
        if not is_installable_name(path.name):
            path = shutil.copyfile(path, self.scratch / wheel.name.filename)
        # uv would take a `#` or `[` in a path for the start of something else.
        return path.as_uri()

    def guard(self, names: Iterable[str]) -> None:
        """Make the environment's Python take these top-level names only from what is installed."""
        site = next(self.root.glob("Lib/site-packages" if os.name == "nt" else "lib/*/site-packages"))
        shutil.copyfile(guard.__file__, site / "_wheelsmith_guard.py")
        (site / "_wheelsmith.pth").write_text(f"import _wheelsmith_guard; _wheelsmith_guard.start({sorted(names)!a})\n")

    def kill_strays(self) -> None:
        """Kill the daemons, which have left their process groups. They still have our variables."""
        mark = f"VIRTUAL_ENV={self.root}".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if mark in (process / "environ").read_bytes().split(b"\0"):
                    os.kill(int(process.name), signal.SIGKILL)


def _for_uv(settings: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The flags and variables that make uv take requirements from where pip would."""
    flags = [f"--find-links={place}" for place in settings.get("find-links", "").split()]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        flags.append("--no-index")
    variables = {
        names[0]: " ".join(settings[key].split())
        for key, names in _UV_VARIABLES.items()
        if key in settings and not any(name in os.environ for name in names)
    }
    if "UV_EXTRA_INDEX_URL" in variables:
        variables["UV_INDEX_STRATEGY"] = os.environ.get("UV_INDEX_STRATEGY", "unsafe-best-match")
    # With symbolic links, the wheel's files would lie outside the environment.
    return [*flags, "--link-mode=hardlink"], variables
