"""Writes zip records with the framing that PyPI and uv accept: no gaps, descriptors, comments or extras."""

import stat
import struct
from typing import BinaryIO, NamedTuple

from wheelsmith.zip import records as zip_
from wheelsmith.zip.records import CENTRAL, END, END64, LOCAL, LOCATOR, MAX16, MAX32

# Sizes and offsets, and member counts, from which Zip64 is used. Tests lower them.
ZIP64_BYTES = MAX32
ZIP64_MEMBERS = MAX16
_VERSION, _VERSION_64, _UNIX = 20, 45, 3 << 8
_FILE_MODE = stat.S_IFREG | 0o644
_CRC, _CRC_IN_LOCAL, _CRC_IN_CENTRAL = struct.Struct("<I"), 14, 16


class Header(NamedTuple):
    """What a member's local and central headers say, but for its compressed size."""

    name: str
    execute_bits: int
    time: int
    method: int
    crc: int
    size: int


class Mark(NamedTuple):
    """The offsets of a member's headers: in the archive, and in the central directory."""

    local: int
    central: int


class ZipWriter:
    """Writes one archive from front to back, and its central directory at the end."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        self._central = bytearray()
        self._members = 0
        self._header_offset = self._payload_offset = 0
        self.offset = 0

    def write(self, data: bytes | memoryview) -> None:
        self._output.write(data)
        self.offset += len(data)

    def skip(self, size: int) -> int:
        """Leave a gap for another to fill, and return its offset."""
        self.offset = self._output.seek(self.offset + size)
        return self.offset - size

    def begin(self, header: Header, packed_size: int | None = None) -> None:
        """Start a member. Without `packed_size`, `end` must follow its data."""
        self._header_offset = self.offset
        self.write(self._headers(header, packed_size or 0, complete=packed_size is not None))
        self._payload_offset = self.offset

    def end(self, header: Header) -> range:
        """Fill in the size of what was written since `begin`, and return where that lies."""
        self._output.seek(self._header_offset)
        self._output.write(self._headers(header, self.offset - self._payload_offset, complete=True))
        self._output.seek(self.offset)
        return range(self._payload_offset, self.offset)

    def mark(self) -> Mark:
        """Where the headers of the next member will be."""
        return Mark(self.offset, len(self._central))

    def set_crc(self, mark: Mark, crc: int) -> None:
        """Correct the headers of a member that has ended."""
        _CRC.pack_into(self._central, mark.central + _CRC_IN_CENTRAL, crc)
        self._output.seek(mark.local + _CRC_IN_LOCAL)
        self._output.write(_CRC.pack(crc))
        self._output.seek(self.offset)

    def _headers(self, header: Header, packed_size: int, complete: bool) -> bytes:
        """Return the local header; once `complete`, also add the member to the central directory."""
        text, execute_bits, time, method, crc, size = header
        name, offset = text.encode(), self._header_offset
        flags = 0 if len(name) == len(text) else zip_.UTF8_NAME
        wide: list[int] = []
        # The header's length is fixed before compression, which can add a little to dense data.
        if size + size // 64 >= ZIP64_BYTES or packed_size >= ZIP64_BYTES:
            wide, size, packed_size = [size, packed_size], MAX32, MAX32
        extra = _zip64_extra(wide) if wide else b""
        if offset >= ZIP64_BYTES:
            wide, offset = [*wide, offset], MAX32
        version, central_extra = (_VERSION_64, _zip64_extra(wide)) if wide else (_VERSION, b"")
        if complete:
            self._central += CENTRAL.pack(
                zip_.CENTRAL_MAGIC, _UNIX | version, version, flags, method, time, crc, packed_size, size, len(name),
                len(central_extra), 0, 0, 0, (_FILE_MODE | execute_bits) << 16, offset,
            ) + name + central_extra  # fmt: skip
            self._members += 1
        local = LOCAL.pack(
            zip_.LOCAL_MAGIC, version, flags, method, time, crc, packed_size, size, len(name), len(extra)
        )
        return local + name + extra

    def finish(self) -> None:
        count, size, offset = self._members, len(self._central), self.offset
        self.write(memoryview(self._central))
        if count >= ZIP64_MEMBERS or max(size, offset) >= ZIP64_BYTES:
            end64_offset = self.offset
            rest = END64.size - 12
            self.write(
                END64.pack(zip_.END64_MAGIC, rest, _UNIX | _VERSION_64, _VERSION_64, 0, 0, count, count, size, offset)
            )
            self.write(LOCATOR.pack(zip_.LOCATOR_MAGIC, 0, end64_offset, 1))
            count, size, offset = min(count, MAX16), min(size, MAX32), min(offset, MAX32)
        self.write(END.pack(zip_.END_MAGIC, 0, 0, count, count, size, offset, 0))


def _zip64_extra(values: list[int]) -> bytes:
    return struct.pack(f"<HH{len(values)}Q", zip_.ZIP64_EXTRA, 8 * len(values), *values)
