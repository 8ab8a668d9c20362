"""Paths within a wheel: which are safe, and which cannot stand together."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise

from wheelsmith.errors import OptionError

_UNSAFE = re.compile(r"^[/\\]|^[A-Za-z]:|(?:^|[/\\])\.\.(?:[/\\]|$)|\0|^$")


def escapes(path: str) -> bool:
    """Whether unpacking this name could write outside the folder meant, on any system."""
    return bool(_UNSAFE.search(path))


def tidied(path: str) -> str:
    """The path without empty and `.` parts."""
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def as_meant(name: str) -> str:
    """A member's name in its one right spelling. Some zip programs on Windows store backslashes."""
    return tidied(name.replace("\\", "/"))


def destination(flag: str, path: str) -> str:
    """Check and tidy a path within the wheel that the user gave."""
    plain = tidied(path)
    if escapes(path) or escapes(plain):
        raise OptionError(f"`{flag}` needs a path inside the wheel, and `{path}` is none", flags=[flag])
    if not plain.isprintable() or "\\" in plain:
        raise OptionError(
            f"`{flag}` cannot use {path!r}: it has a backslash or a character that is not printable", flags=[flag]
        )
    return plain


def has_members_in(folder: str, sorted_names: list[str]) -> bool:
    index = bisect_left(sorted_names, f"{folder}/")
    return index < len(sorted_names) and sorted_names[index].startswith(f"{folder}/")


def find_clash(members: Iterable[str]) -> str | None:
    """Describe a name that is both a file and a folder, if there is one."""
    names = sorted(members)
    # A name sorts before all that start with it, and that check is the cheaper one.
    for name, following in pairwise(names):
        if following.startswith(name) and has_members_in(name, names):
            return f"`{name}` would be both a file and a folder"
    return None
