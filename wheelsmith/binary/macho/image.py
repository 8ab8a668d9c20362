"""The slices of a Mach-O file, and their load commands."""

from collections.abc import Iterator
from itertools import pairwise
from struct import Struct
from typing import NamedTuple

from wheelsmith import limits
from wheelsmith.binary.tables import decode, encode, read_table
from wheelsmith.blob import Reader
from wheelsmith.errors import BinaryError

_MAGIC, _FAT_MAGIC, _FAT_64_MAGIC = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"
# Java's classes have the fat magic number too, and then a version of 45 or more.
_MOST_SLICES = 32
FAT_HEADER_SIZE = 8
# magic, processor, its variant, kind, number of commands, their size, flags, reserved
HEADER = Struct("<4sIIIIIII")
PROGRAM, DYLIB, BUNDLE = 2, 6, 8
_PROCESSORS = {0x1000007: "x86_64", 0x100000C: "arm64"}
# The variants that Python's builds load: any, and arm64's `v8`.
_PLAIN_VARIANTS = {"x86_64": (3,), "arm64": (0, 1)}

SEGMENT, SYMTAB, DYSYMTAB, ID_DYLIB, CODE_SIGNATURE, RPATH = 0x19, 0x2, 0xB, 0xD, 0x1D, 0x8000001C
WEAK_DYLIB, REEXPORT_DYLIB = 0x80000018, 0x8000001F
# Symbols refer to these by their position.
NEEDS = (0xC, WEAK_DYLIB, REEXPORT_DYLIB, 0x20, 0x80000023)
_COMMAND = Struct("<II")
# name, address, size in memory, offset, size in the file, number of sections
SEGMENT_FIELDS = Struct("<8x16sQQQQ8xI4x")
# name, size, offset
_SECTION = Struct("<16s24xQI28x")
_NAME_OFFSET = Struct("<8xI")


class Command(NamedTuple):
    """A load command. `data` is all of it."""

    kind: int
    data: bytes

    def fields(self, layout: Struct) -> tuple[int, ...]:
        if len(self.data) < layout.size:
            raise BinaryError("a load command is too short")
        return layout.unpack_from(self.data)

    @property
    def fixed_part(self) -> bytes:
        """Of a command that ends in a name, all before that."""
        (offset,) = self.fields(_NAME_OFFSET)
        if not _NAME_OFFSET.size <= offset < len(self.data):
            raise BinaryError("a name lies outside its load command")
        return self.data[:offset]

    @property
    def name(self) -> str:
        return decode(self.data[len(self.fixed_part) :].partition(b"\0")[0])


def make_command(kind: int, body: bytes) -> Command:
    """`body` is what follows the kind and the size."""
    body += bytes(-len(body) % 8)
    return Command(kind, _COMMAND.pack(kind, _COMMAND.size + len(body)) + body)


def renamed_command(command: Command, name: str) -> Command:
    return make_command(command.kind, command.fixed_part[_COMMAND.size :] + encode(name) + b"\0")


def rpath_command(path: str) -> Command:
    return make_command(RPATH, _NAME_OFFSET.size.to_bytes(4, "little") + encode(path) + b"\0")


class Segment(NamedTuple):
    """A segment. Each of its `sections` is a name and the offsets that it takes in the slice."""

    name: bytes
    address: int
    memory_size: int
    offset: int
    file_size: int
    sections: tuple[tuple[bytes, range], ...]


def segment_of(command: Command) -> Segment:
    address, memory_size, offset, file_size, count = command.fields(SEGMENT_FIELDS)[1:]
    table = command.data[SEGMENT_FIELDS.size :][: count * _SECTION.size]
    if len(table) != count * _SECTION.size:
        raise BinaryError("a load command is too short")
    sections = ((name.rstrip(b"\0"), range(start, start + size)) for name, size, start in _SECTION.iter_unpack(table))
    return Segment(command.data[8:24].rstrip(b"\0"), address, memory_size, offset, file_size, tuple(sections))


class FatEntry(NamedTuple):
    """A row of a fat file's table. `alignment` is a power of two."""

    processor: int
    variant: int
    offset: int
    size: int
    alignment: int


def fat_layout(reader: Reader) -> Struct | None:
    """The layout of the rows, if it is a fat file."""
    return {_FAT_MAGIC: Struct(">IIIII"), _FAT_64_MAGIC: Struct(">IIQQI4x")}.get(reader.read(0, 4))


def fat_entries(reader: Reader) -> list[FatEntry]:
    layout, count = fat_layout(reader), int.from_bytes(reader.read(4, 4), "big")
    if layout is None or count > _MOST_SLICES:
        return []
    entries = list(map(FatEntry._make, layout.iter_unpack(read_table(reader, FAT_HEADER_SIZE, count * layout.size))))
    spans = [
        (0, FAT_HEADER_SIZE + count * layout.size),
        *sorted((one.offset, one.offset + one.size) for one in entries),
    ]
    if spans[-1][1] > reader.size:
        raise BinaryError("it is truncated: a slice lies past the end of the file")
    if any(first[1] > second[0] for first, second in pairwise(spans)) or len({one[:2] for one in entries}) < count:
        raise BinaryError("its slices overlap, or repeat")
    return entries


class Slice:
    """The part of a file that is for one processor, at `span`. A thin file is one slice."""

    def __init__(self, reader: Reader, span: range) -> None:
        self.reader, self.span = reader, span
        self.header = self.read(0, HEADER.size)
        _, processor, variant, self.kind, count, size, self.flags, _ = HEADER.unpack(self.header)
        self.processor = _PROCESSORS.get(processor)
        self.is_plain = variant & 0xFFFFFF in _PLAIN_VARIANTS.get(self.processor or "", ())
        limits.enforce("the size of the load commands", size, limits.LOAD_COMMANDS_BYTES)
        self.commands = list(_commands(self.read(HEADER.size, size), count))
        self.commands_end = HEADER.size + size
        self.segments = list(map(segment_of, self.commands_of(SEGMENT)))

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > len(self.span):
            raise BinaryError("it is truncated: a table lies past the end of the file")
        return read_table(self.reader, self.span.start + offset, size)

    def commands_of(self, *kinds: int) -> list[Command]:
        return [command for command in self.commands if command.kind in kinds]

    def section_spans(self) -> Iterator[tuple[str, range]]:
        """Each section's name, and where in the file it lies."""
        sections = (section for segment in self.segments for section in segment.sections)
        return ((decode(name), self.span[span.start : span.stop]) for name, span in sections)

    @property
    def content_start(self) -> int:
        """The load commands can grow up to here."""
        sections = (span.start for segment in self.segments for _, span in segment.sections if span)
        segments = (segment.offset for segment in self.segments if segment.file_size)
        return min(filter(None, (*sections, *segments, len(self.span))))


def _commands(data: bytes, count: int) -> Iterator[Command]:
    position = 0
    for _ in range(count):
        kind, size = _COMMAND.unpack(data[position : position + _COMMAND.size].ljust(_COMMAND.size, b"\0"))
        if size < _COMMAND.size or position + size > len(data):
            raise BinaryError("its load commands do not add up")
        yield Command(kind, data[position : position + size])
        position += size


def slices_of(reader: Reader) -> list[Slice]:
    """The libraries and programs for x86-64 and arm64, in the order of the file. A slice may also be an archive."""
    spans = [
        range(one.offset, one.offset + one.size) for one in sorted(fat_entries(reader), key=lambda one: one.offset)
    ]
    slices = (Slice(reader, span) for span in spans or [range(reader.size)] if reader.read(span.start, 4) == _MAGIC)
    loadable = [one for one in slices if one.processor and one.kind in (PROGRAM, DYLIB, BUNDLE)]
    if any(segment.offset + segment.file_size > len(one.span) for one in loadable for segment in one.segments):
        raise BinaryError("it is truncated: a segment lies past the end of the file")
    return loadable
