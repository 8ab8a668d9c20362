"""The note by which a split wheel and its parts know of each other."""

from typing import NamedTuple

from wheelsmith.wheel.name import canonical
from wheelsmith.wheel.reader import Wheel, read_text

# In `.dist-info`: the main project on the first line, and a part on each of the others.
FILE = "wheelsmith-parts.txt"


class Split(NamedTuple):
    """A project whose libraries lie in the wheels of other projects, its `parts`. All names are canonical."""

    main: str
    parts: tuple[str, ...]

    def to_bytes(self) -> bytes:
        return "".join(f"{name}\n" for name in (self.main, *self.parts)).encode()


def parts_of(wheel: Wheel) -> tuple[str, ...]:
    """The projects that hold a wheel's libraries."""
    split = _split(wheel)
    return split.parts if split and canonical(wheel.name.project) not in split.parts else ()


def main_of(wheel: Wheel) -> str | None:
    """The project that a wheel is a part of."""
    split = _split(wheel)
    return split.main if split and canonical(wheel.name.project) in split.parts else None


def _split(wheel: Wheel) -> Split | None:
    member = f"{wheel.dist_info}/{FILE}"
    names = read_text(member, wheel.entries[member]).decode(errors="replace").split() if member in wheel.entries else []
    return Split(names[0], tuple(names[1:])) if names else None
