"""The note by which a split wheel and its parts know of each other."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelsmith.errors import InvalidWheelError, LimitError
from wheelsmith.wheel.name import canonical, parse_filename
from wheelsmith.wheel.reader import Wheel, open_wheel, read_text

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


def parts_nearby(wheels: Sequence[Wheel], places: Sequence[Path]) -> list[Wheel]:
    """The parts that are not among some wheels, from beside their main wheel or from other folders and files."""
    found: dict[str, Wheel] = {}
    given = {wheel.name.filename for wheel in wheels}
    for wheel in wheels:
        parts = parts_of(wheel)
        for place in (wheel.file.path.parent, *places) if parts else ():
            for path in sorted(place.glob("*.whl")) if place.is_dir() else [place]:
                name = parse_filename(path.name)
                is_part = name and canonical(name.project) in parts and name.version == wheel.name.version
                if name and is_part and name.filename not in {*given, *found} and path.is_file():
                    # A damaged one counts as missing.
                    with suppress(InvalidWheelError, LimitError):
                        found[name.filename] = open_wheel(path)
    return list(found.values())


def _split(wheel: Wheel) -> Split | None:
    member = f"{wheel.dist_info}/{FILE}"
    names = []
    # The scan reports a damaged member.
    with suppress(KeyError, InvalidWheelError, LimitError):
        names = read_text(member, wheel.entries[member]).decode(errors="replace").split()
    return Split(names[0], tuple(names[1:])) if names else None
