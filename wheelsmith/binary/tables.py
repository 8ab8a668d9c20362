"""Reads the tables and names of a PE or Mach-O file, within the limits."""

from collections.abc import Iterable

from wheelsmith import limits
from wheelsmith.blob import Reader
from wheelsmith.errors import BinaryError

_WINDOW = 16 * limits.KIB


def read_table(reader: Reader, offset: int, size: int) -> bytes:
    if offset + size > reader.size:
        raise BinaryError("it is truncated: a table lies past the end of the file")
    limits.enforce("the size of a table", size, limits.TABLE_BYTES)
    return reader.read(offset, size)


def decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def names_at(reader: Reader, offsets: Iterable[int]) -> dict[int, str]:
    """The names that start at these offsets. They are read in order: going back in a compressed member is slow."""
    names, window, start, total = {}, b"", 0, 0
    for offset in sorted(set(offsets)):
        size = _WINDOW
        while (end := window.find(0, offset - start)) < 0:
            if size > _WINDOW and start + len(window) >= reader.size:
                raise BinaryError("it is truncated: a name runs past the end of the file")
            limits.enforce("the length of a name", size // 2, limits.NAME_BYTES)
            window, start, size = reader.read(offset, size), offset, size * 2
        names[offset] = decode(window[offset - start : end])
        # Names may overlap, so their sum is not bounded by the file's size.
        total += start + end - offset
        limits.enforce("the size of the names in a table", total, limits.NAMES_BYTES)
    return names
