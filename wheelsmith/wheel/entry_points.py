"""`entry_points.txt`: its scripts, and what pip or uv refuses in it."""

import re
from collections.abc import Iterator

from wheelsmith.wheel.reader import Wheel, read_text

FILE = "entry_points.txt"
_SCRIPT_GROUPS = ("console_scripts", "gui_scripts")
_FUNCTION = re.compile(r"(?P<module>[\w.]+):[\w.]+(?P<extras>\s*\[[^\]]+\])?")
_SCRIPT_NAME = re.compile(r"(?!python[\d.]*$)[^\s/\\:]+")


def text_of(wheel: Wheel) -> bytes:
    member = f"{wheel.dist_info}/{FILE}"
    return read_text(member, wheel.entries[member]) if member in wheel.entries else b""


def script_modules(data: bytes) -> list[str]:
    """The modules that the scripts import, but for those that need an extra."""
    values = (line.partition("=")[2].strip() for group, line in _lines(data) if group in _SCRIPT_GROUPS)
    return [found["module"] for found in map(_FUNCTION.fullmatch, values) if found and not found["extras"]]


def faults(data: bytes) -> Iterator[str]:
    """Each completes a sentence about the file."""
    if data.decode(errors="ignore").encode() != data or data.startswith("\ufeff".encode()):
        yield "is not UTF-8 without a byte-order mark"
        return
    seen: set[tuple[str | None, str]] = set()
    for group, line in _lines(data):
        name, equals, value = map(str.strip, line.partition("="))
        if group is None:
            yield f"has {line!r} before any `[group]`"
        elif (group, name) in seen:
            yield f"has {name!r} twice"
        elif not (equals or line == f"[{group}]"):
            yield f"has the line {line!r}, which is not of the form `name = value`"
        elif equals and group in _SCRIPT_GROUPS and not _FUNCTION.fullmatch(value):
            yield f"has the script {line!r}, which is not of the form `name = module:function`"
        elif equals and group in _SCRIPT_GROUPS and not _SCRIPT_NAME.fullmatch(name):
            yield f"has a script named {name!r}, which uv refuses"
        seen.add((group, name))


def _lines(data: bytes) -> Iterator[tuple[str | None, str]]:
    """Each line that is no comment, with its group."""
    group = None
    for line in map(str.strip, data.decode(errors="replace").splitlines()):
        if line.startswith("[") and line.endswith("]"):
            group = line[1:-1]
        if line and not line.startswith("#"):
            yield group, line
