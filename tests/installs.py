"""Real installs of wheels, and calls into their libraries from a fresh process."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support import path_of, run

# Prints what the function returns, then each shared library that is mapped.
_CALL = """
import ctypes, sys, sysconfig
member, function = sys.argv[1:]
library = ctypes.CDLL(sysconfig.get_path("platlib") + "/" + member)
print(getattr(library, function)())
for path in {line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps") if ".so" in line}:
    print(path)
"""


class Call(NamedTuple):
    """What a function returned, and which of the environment's libraries were loaded, relative to site-packages."""

    value: int
    loaded: list[str]


@dataclass(frozen=True)
class Environment:
    """A virtual environment: its folder, its interpreter and its site-packages."""

    root: Path
    python: Path
    site: Path

    def call(self, function="ext", member="demo/ext.so", *, variables=()):
        """What a C function of an installed library returns, in a fresh process that has only these `variables`."""
        return self.call_and_list_loaded(function, member, variables=variables).value

    def call_and_list_loaded(self, function="ext", member="demo/ext.so", *, variables=()):
        """As `call`, but return a `Call`."""
        value, *mapped = run(self.python, "-c", _CALL, member, function, env=dict(variables)).splitlines()
        loaded = sorted(os.path.relpath(path, self.site) for path in mapped if path.startswith(str(self.root)))
        return Call(int(value), loaded)


def remove_build_and_install(*wheels, options=("--no-deps", "--no-index")):
    """Delete the folders `host` and `build`, then install the wheels with uv into a new `Environment`.

    With the build's libraries gone, a wheel that still points at them cannot load by luck.
    """
    for folder in ("host", "build"):
        shutil.rmtree(folder, ignore_errors=True)
    root = Path(tempfile.mkdtemp(dir=".", prefix="env")).resolve()
    python = root / "bin/python"
    run("uv", "venv", "--quiet", "--python", sys.executable, root)
    run("uv", "pip", "install", "--quiet", "--no-cache", "--python", python, *options, *map(path_of, wheels))
    return Environment(root, python, site=next(root.glob("lib/python*/site-packages")))
