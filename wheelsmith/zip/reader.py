"""Reads the central directory of a zip file. It is lenient where installers are; lint.py is the strict one."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.blob import DiskFile, Reader
from wheelsmith.errors import InvalidWheelError
from wheelsmith.zip import records as zip_
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.records import CENTRAL, END, END64, LOCAL, LOCATOR, MAX16, MAX32

_METHODS = frozenset({zip_.STORED, zip_.DEFLATED, zip_.BZIP2, zip_.LZMA})
_LONGEST_END = END.size + MAX16


class Directory(NamedTuple):
    """Where the central directory is. `prefix` counts bytes before the archive, which its offsets leave out."""

    offset: int
    size: int
    entries: int
    prefix: int
    end_offset: int


def _damaged(why: str) -> InvalidWheelError:
    return InvalidWheelError(why, hint="Build or download the wheel again")


def locate_directory(reader: Reader) -> Directory:
    """Find the central directory by the records at the end of the file."""
    tail_offset = max(0, reader.size - _LONGEST_END)
    tail = reader.read(tail_offset, _LONGEST_END)
    found = tail.rfind(zip_.END_MAGIC, 0, max(0, len(tail) - END.size + len(zip_.END_MAGIC)))
    if found < 0:
        if reader.read(0, 4) == zip_.LOCAL_MAGIC:
            raise _damaged("the file is truncated: the zip directory at its end is missing")
        raise InvalidWheelError("the file is not a zip archive", hint="Pass a built wheel (`.whl`)")
    end_offset = directory_end = tail_offset + found
    entries, size, offset = END.unpack_from(tail, found)[4:7]
    end64_offset = end_offset - LOCATOR.size - END64.size
    if end64_offset >= 0 and reader.read(end_offset - LOCATOR.size, 4) == zip_.LOCATOR_MAGIC:
        magic, *_, entries, size, offset = END64.unpack(reader.read(end64_offset, END64.size))
        if magic != zip_.END64_MAGIC:
            raise _damaged("the Zip64 end record is missing or has extensible data")
        directory_end = end64_offset
    if size + offset > directory_end:
        raise _damaged("the zip directory lies outside the file")
    limits.enforce("the number of members", entries, limits.MEMBERS)
    limits.enforce("the size of the zip directory", size, limits.CENTRAL_DIRECTORY_BYTES)
    return Directory(directory_end - size, size, entries, directory_end - size - offset, end_offset)


def central_records(file: DiskFile, reader: Reader, directory: Directory) -> Iterator[tuple[Entry, int, int]]:
    """Read each entry, with its flags and the length of its comment."""
    table = reader.read(directory.offset, directory.size)
    position, last = 0, len(table) - CENTRAL.size
    while position <= last:
        (magic, _, _, flags, method, time, crc, packed_size, size, name_length, extra_length, comment_length,
         _, _, attributes, offset) = CENTRAL.unpack_from(table, position)  # fmt: skip
        if magic != zip_.CENTRAL_MAGIC:
            break
        name_end = position + CENTRAL.size + name_length
        raw_name = table[name_end - name_length : name_end]
        try:
            name = raw_name.decode()
        except UnicodeDecodeError:
            raise InvalidWheelError(f"the member name {raw_name!r} is not UTF-8") from None
        if extra_length and MAX32 in (size, packed_size, offset):
            extra = table[name_end : name_end + extra_length]
            size, packed_size, offset = zip_.widen([size, packed_size, offset], extra)
        position = name_end + extra_length + comment_length
        offset += directory.prefix
        entry = Entry(file, name, method, time, crc, packed_size, size, attributes >> 16, offset)
        yield entry, flags, comment_length
    if position != len(table):
        raise _damaged("the zip directory is damaged")


def read_entries(file: DiskFile) -> list[Entry]:
    """Read and check all entries, folders included, in the order of the central directory."""
    entries = []
    with file.open() as reader:
        directory = locate_directory(reader)
        for entry, flags, _ in central_records(file, reader, directory):
            if flags & zip_.ENCRYPTED:
                raise InvalidWheelError(f"`{entry.name}` is encrypted")
            if entry.method not in _METHODS:
                raise InvalidWheelError(f"`{entry.name}` uses zip compression method {entry.method}")
            if entry.method == zip_.STORED and entry.size != entry.packed_size:
                raise entry.damaged("it is stored, yet its two sizes differ")
            if entry.size > limits.FREE_EXPANSION_BYTES:
                limits.enforce_expansion(f"`{entry.name}`", entry.size, entry.packed_size)
            entries.append(entry)
    limits.enforce("the number of members", len(entries), limits.MEMBERS)
    limits.enforce_expansion("the wheel", sum(entry.size for entry in entries), file.size)
    _ensure_disjoint(entries, directory)
    return entries


def _ensure_disjoint(entries: list[Entry], directory: Directory) -> None:
    ordered = sorted(entries, key=attrgetter("header_offset"))
    starts = [*(entry.header_offset for entry in ordered), directory.offset]
    for entry, next_start in zip(ordered, starts[1:], strict=True):
        if entry.header_offset + LOCAL.size + entry.packed_size > next_start:
            raise entry.damaged("it overlaps what follows it")
