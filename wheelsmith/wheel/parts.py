"""The note by which a split wheel and its parts know of each other."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wheelsmith.blob import Blob
from wheelsmith.errors import InvalidWheelError, LimitError
from wheelsmith.wheel.name import canonical, parse_filename
from wheelsmith.wheel.reader import Wheel, open_wheel, read_text

# In `.dist-info`: the main project and its parts on the first line, and then a line for each path that has moved.
FILE = "wheelsmith-parts.txt"


class Split(NamedTuple):
    """A project whose `libraries`, by their paths from site-packages, lie in the wheels of other projects, its `parts`.

    All names are canonical.
    """

    main: str
    parts: tuple[str, ...]
    libraries: tuple[str, ...]

    def to_bytes(self) -> bytes:
        return "".join(f"{line}\n" for line in (" ".join([self.main, *self.parts]), *self.libraries)).encode()


def read_split(blob: Blob | None) -> Split | None:
    # The scan reports a damaged member.
    with suppress(InvalidWheelError, LimitError, ValueError):
        names, *libraries = read_text(FILE, blob).decode().splitlines() if blob else [""]
        main, *parts = names.split()
        return Split(main, tuple(parts), tuple(libraries))
    return None


def split_of(wheel: Wheel) -> Split | None:
    return read_split(wheel.entries.get(f"{wheel.dist_info}/{FILE}"))


def parts_of(wheel: Wheel) -> tuple[str, ...]:
    """The projects that hold a wheel's libraries."""
    split = split_of(wheel)
    return split.parts if split and canonical(wheel.name.project) not in split.parts else ()


def main_of(wheel: Wheel) -> str | None:
    """The project that a wheel is a part of."""
    split = split_of(wheel)
    return split.main if split and canonical(wheel.name.project) in split.parts else None


def content_of(part: Wheel) -> dict[str, int]:
    """The checksum of each file that is not paperwork."""
    return {name: entry.crc for name, entry in part.entries.items() if not name.startswith(f"{part.dist_info}/")}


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
