"""No relative path leads from `.data/scripts` to site-packages in every environment, so what needs one moves.

A launcher takes a moved program's place, and stand-ins give it the neighbours that it had.
"""

import posixpath
import shlex

from wheelsmith.binary.elf.records import MAGIC
from wheelsmith.blob import Memory
from wheelsmith.graph import Binary
from wheelsmith.steps.bundle.placement import Arrangement
from wheelsmith.steps.bundle.provisions import Provided
from wheelsmith.steps.bundle.wants import wants_of
from wheelsmith.wheel import scheme
from wheelsmith.wheel.draft import Member, Plan
from wheelsmith.wheel.name import WheelName

_EXECUTABLE = 0o111
_LAUNCHER = """\
#!python
import os
import signal
import sys

# Undo what Python's start-up did: it ignores these signals, and may set a locale.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
try:
    with open("/proc/self/environ", "rb") as file:
        variables = dict(entry.split(b"=", 1) for entry in file.read().split(b"\\0") if entry.find(b"=") > 0)
except OSError:
    variables = os.environ

for folder in sys.path:
    program = os.path.join(folder, {path})
    if os.path.isabs(program) and os.path.isfile(program):
        os.execve(program, sys.argv, variables)
sys.exit("cannot find " + {path} + " on sys.path")
"""
# The first path is that of an environment or a prefix, and the second that of `pip install --target`.
_STAND_IN = """\
#!/bin/sh
here=$(command -p dirname -- "$0")
[ -e "$here"/{in_prefix} ] && exec "$here"/{in_prefix} "$@"
exec "$here"/{in_target} "$@"
"""


def moved_place(name: WheelName, script: str) -> str:
    return f"{name.escaped_project}.scripts/{script.split('/', 2)[2]}"


def move_scripts(name: WheelName, arrangement: Arrangement, provided: Provided) -> list[Binary]:
    scripts = [
        one for one in arrangement.own if scheme.scheme_of(one.label) == "scripts" and arrangement.is_editable(one)
    ]
    moved: list[Binary] = []

    def is_cut_off(binary: Binary) -> bool:
        folders = wants_of(binary, arrangement, provided).folders
        return binary not in moved and any(scheme.origin_path(binary.folder, folder) is None for folder in folders)

    # A library that moves takes those that need it along.
    while binary := next(filter(is_cut_off, scripts), None):
        arrangement.members[binary] = moved_place(name, binary.label)
        moved.append(binary)
    return moved


def launcher_for(path: str) -> Member:
    return Member(Memory(_LAUNCHER.format(path=ascii(path)).encode()), _EXECUTABLE)


def stand_ins(plan: Plan, libraries: set[str]) -> dict[str, Member]:
    """For each file that stays in `.data/scripts`, what the moved programs find in its place."""
    members = {}
    for script, member in plan.members.items():
        if scheme.scheme_of(script) != "scripts" or script.count("/") < 2:
            continue
        place = moved_place(plan.name, script)
        if place in plan.members:
            continue
        with member.blob.open() as reader:
            start = reader.read(0, len("#!python"))
        # A Python script gets its interpreter only where it is installed, and a program should not be stored twice.
        if start.startswith((MAGIC, b"#!python")) and script not in libraries:
            members[place] = _forwarding_script(place, script)
        else:
            members[place] = member._replace(execute_bits=_EXECUTABLE)
    return members


def _forwarding_script(place: str, script: str) -> Member:
    folder = posixpath.dirname(scheme.installed_path(place))
    in_prefix = posixpath.relpath(scheme.installed_path(script), folder)
    in_target = posixpath.relpath(f"{scheme.SITE}/bin/{script.split('/', 2)[2]}", folder)
    text = _STAND_IN.format(in_prefix=shlex.quote(in_prefix), in_target=shlex.quote(in_target))
    return Member(Memory(text.encode()), _EXECUTABLE)
