"""No relative path leads from `.data/scripts` to site-packages in every environment, so what needs one moves.

A launcher takes a moved program's place, and stand-ins give it the neighbours that it had.
"""

import posixpath
import shlex
from collections.abc import Callable, Iterable

from wheelsmith.binary.formats import starts_like_binary
from wheelsmith.blob import Memory
from wheelsmith.graph import Binary
from wheelsmith.platforms.linux.pointing import entry_between
from wheelsmith.steps.bundle.placement import Placement
from wheelsmith.wheel import scheme
from wheelsmith.wheel.draft import EXECUTABLE, Draft, Member
from wheelsmith.wheel.name import WheelName

# The installed folders in which a binary's libraries lie.
FoldersOf = Callable[[Binary, Placement], Iterable[str]]
_PYTHON_SCRIPT = b"#!python"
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


def with_scripts_moved(placement: Placement, name: WheelName, folders_of: FoldersOf) -> Placement:
    """Move each binary in `.data/scripts` that no search path connects with its libraries."""
    staying = [one for one in placement.suppliers.own if _is_script(one.label) and one in placement.editable]
    # A library that moves takes those that need it along.
    while cut_off := next((one for one in staying if _is_cut_off(one, folders_of(one, placement))), None):
        staying.remove(cut_off)
        placement = placement._replace(members={**placement.members, cut_off: _moved_path(name, cut_off.label)})
    return placement


def with_launchers(draft: Draft, placement: Placement) -> Draft:
    """Put a launcher where each moved program was, and a stand-in for each file that stayed beside where it is now."""
    launchers = {}
    for binary in placement.suppliers.own:
        if placement.members[binary] != binary.label and not binary.facts.is_library:
            launchers[binary.label] = _script(_LAUNCHER.format(path=ascii(placement.members[binary])))
    if not launchers:
        return draft
    libraries = {binary.label for binary in placement.suppliers.own if binary.facts.is_library}
    stand_ins = {}
    for name in filter(_is_script, draft.members):
        path, member = _moved_path(draft.name, name), draft.members[name]
        if path not in draft.members:
            is_copied = name in libraries or not _must_run_in_place(member)
            stand_ins[path] = member._replace(execute_bits=EXECUTABLE) if is_copied else _forwarding_script(path, name)
    return draft.with_members(stand_ins | launchers)


def _is_script(member: str) -> bool:
    return scheme.scheme_of(member) == "scripts" and member.count("/") > 1


def _within_scripts(member: str) -> str:
    return member.split("/", 2)[2]


def _moved_path(name: WheelName, script: str) -> str:
    return f"{name.escaped_project}.scripts/{_within_scripts(script)}"


def _is_cut_off(binary: Binary, folders: Iterable[str]) -> bool:
    return any(entry_between(binary.folder, folder) is None for folder in folders)


def _must_run_in_place(member: Member) -> bool:
    """A Python script gets its interpreter only where it is installed, and a program should not be stored twice."""
    with member.blob.open() as reader:
        start = reader.read(0, len(_PYTHON_SCRIPT))
    return start == _PYTHON_SCRIPT or starts_like_binary(start)


def _forwarding_script(path: str, script: str) -> Member:
    folder = scheme.installed_folder(path)
    in_prefix = posixpath.relpath(scheme.installed_path(script), folder)
    in_target = posixpath.relpath(f"{scheme.SITE}/bin/{_within_scripts(script)}", folder)
    return _script(_STAND_IN.format(in_prefix=shlex.quote(in_prefix), in_target=shlex.quote(in_target)))


def _script(text: str) -> Member:
    return Member(Memory(text.encode()), EXECUTABLE)
