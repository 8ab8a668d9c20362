"""The headers of a PE file, and where its addresses lie in it."""

from bisect import bisect_right
from struct import Struct
from typing import NamedTuple

from wheelsmith.binary.tables import decode, read_table
from wheelsmith.blob import Reader
from wheelsmith.errors import BinaryError

WORD = Struct("<I")
SECTION = Struct("<8sIIII12xI")
DIRECTORY = Struct("<II")
# machine, number of sections, offset of the symbols, size of the optional header, flags
_FILE_HEADER = Struct("<4xHH4xI4xHH")
_POINTER_TO_HEADER = 0x3C
# Offsets from the signature `PE`, which are the same for 32 and 64 bits.
SECTION_COUNT, SYMBOLS, OPTIONAL_HEADER, INITIALIZED_SIZE = 6, 12, 24, 32
SECTION_ALIGNMENT, FILE_ALIGNMENT, IMAGE_SIZE, HEADERS_SIZE, CHECKSUM = 56, 60, 80, 84, 88
# Data directories.
EXPORTS, IMPORTS, CERTIFICATES, DEBUG, LOAD_CONFIG, BOUND_IMPORTS, DELAY_IMPORTS, DOT_NET = 0, 1, 4, 6, 10, 11, 13, 14
_MAGIC_64 = b"\x0b\x02"


class Section(NamedTuple):
    """A section header. Its size in memory may be above or below that in the file."""

    name: bytes
    memory_size: int
    address: int
    file_size: int
    offset: int
    flags: int

    @property
    def title(self) -> str:
        return decode(self.name.rstrip(b"\0"))

    @property
    def end(self) -> int:
        return self.offset + self.file_size


def header_offset(reader: Reader) -> int | None:
    """Where the signature `PE` lies. Other files start with `MZ` too."""
    offset = int.from_bytes(reader.read(_POINTER_TO_HEADER, WORD.size), "little")
    return offset if reader.read(offset, 4) == b"PE\0\0" else None


class Image:
    """An open PE file. An address is relative to where the file is loaded."""

    def __init__(self, reader: Reader) -> None:
        start = header_offset(reader)
        if start is None:
            raise BinaryError("it has no PE header")
        self.reader, self.start = reader, start
        header = read_table(reader, start, _FILE_HEADER.size)
        self.machine, count, self.symbols_offset, optional_size, self.flags = _FILE_HEADER.unpack(header)
        self._header = read_table(reader, start, OPTIONAL_HEADER + optional_size)
        self.is_64_bit = self._header.startswith(_MAGIC_64, OPTIONAL_HEADER)
        self._directories = OPTIONAL_HEADER + (112 if self.is_64_bit else 96)
        if len(self._header) < self._directories:
            raise BinaryError("its optional header is too short")
        self.linker_version = (self._header[OPTIONAL_HEADER + 2], self._header[OPTIONAL_HEADER + 3])
        self.sections_offset = start + len(self._header)
        table = read_table(reader, self.sections_offset, count * SECTION.size)
        self.sections = [Section._make(fields) for fields in SECTION.iter_unpack(table)]
        if any(section.file_size and section.end > reader.size for section in self.sections):
            raise BinaryError("it is truncated: a section lies past the end of the file")
        self._addresses = [section.address for section in self.sections]
        if self._addresses != sorted(self._addresses):
            raise BinaryError("its sections are out of order")

    def field(self, offset: int) -> int:
        return int.from_bytes(self._header[offset : offset + WORD.size], "little")

    def directory_offset(self, index: int) -> int:
        return self.start + self._directories + index * DIRECTORY.size

    def directory(self, index: int) -> range:
        """The addresses of a table, if the file has it. For the certificates, those are offsets."""
        position = self.directory_offset(index) - self.start
        address, size = self.field(position), self.field(position + WORD.size)
        is_present = address and index < self.field(self._directories - WORD.size)
        return range(address, address + max(size, 1)) if is_present else range(0)

    def offset_of(self, address: int) -> int:
        index = bisect_right(self._addresses, address) - 1
        if index >= 0 and address - self.sections[index].address < self.sections[index].file_size:
            return self.sections[index].offset + address - self.sections[index].address
        if address < self.field(HEADERS_SIZE):
            return address
        raise BinaryError("it points at a table that no section holds")

    def read(self, address: int, size: int) -> bytes:
        return read_table(self.reader, self.offset_of(address), size) if size else b""
