"""A member of a zip file, and reading it at any offset."""

import bz2
import lzma
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from io import BufferedReader
from operator import attrgetter

from zlib_ng import zlib_ng

from wheelsmith.blob import CHUNK, Blob, DiskFile, FileRange, Reader
from wheelsmith.errors import InvalidWheelError
from wheelsmith.limits import KIB, MIB
from wheelsmith.zip.inflate import Inflater, OnBlockEnd, new_inflater
from wheelsmith.zip.records import BZIP2, DEFLATED, LOCAL, LOCAL_MAGIC, STORED

# Members up to this size are read in one call.
SMALL = 256 * KIB
_REMEMBERED_BYTES = 6 * MIB
_CHECKPOINT_SPACING = 6 * MIB
_MOST_CHECKPOINTS = 48
_ADDING_CHECKPOINT = threading.Lock()


class Entry(Blob):
    """A file in a zip archive, as a blob of its unpacked content.

    `is_verified` says that its CRC was right. The `checkpoints` are what reads have left for later ones to resume from.
    `cuts`, once they are all found, maps each offset where a splice can start or end to the compressed offset.
    """

    __slots__ = (
        "checkpoints", "crc", "cuts", "file", "header_offset", "is_verified", "method", "mode", "name", "packed_size",
        "size", "time",
    )  # fmt: skip

    def __init__(
        self, file: DiskFile, name: str, method: int, time: int, crc: int, packed_size: int, size: int,
        mode: int, header_offset: int,
    ) -> None:  # fmt: skip
        self.file, self.name, self.method, self.time, self.crc = file, name, method, time, crc
        self.packed_size, self.size, self.mode, self.header_offset = packed_size, size, mode, header_offset
        self.checkpoints: tuple[Inflater, ...] = ()
        self.cuts: dict[int, int] | None = None
        self.is_verified = False

    def damaged(self, why: object) -> InvalidWheelError:
        """The error to raise for damage to this entry."""
        self.file.ensure_unchanged()
        hint = "Build or download the wheel again"
        return InvalidWheelError(f"`{self.name}` in `{self.file.path.name}` is damaged: {why}", hint=hint)

    def ensure_intact(self, size: int, crc: int) -> None:
        if size != self.size:
            raise self.damaged(f"it does not hold the {self.size:,} bytes that the archive declares")
        if crc != self.crc:
            raise self.damaged("its CRC is wrong")
        self.is_verified = True

    def seek_payload(self, handle: BufferedReader) -> int:
        """Move `handle` to the compressed bytes, whose offset only the local header tells."""
        handle.seek(self.header_offset)
        header = handle.read(LOCAL.size)
        if len(header) < LOCAL.size or header[:4] != LOCAL_MAGIC:
            raise self.damaged("its local header is missing")
        name_length, extra_length = LOCAL.unpack(header)[-2:]
        start = self.header_offset + LOCAL.size + name_length + extra_length
        if start + self.packed_size > self.file.size:
            raise self.damaged("it runs past the end of the file")
        return handle.seek(start)

    def packed_offset(self, offset: int) -> float:
        """Roughly where the compressed bytes of an offset lie, going by the checkpoints that reads have left."""
        known = [
            (0, 0),
            *((one.offset, one.packed_offset) for one in self.checkpoints),
            (self.size + 1, self.packed_size),
        ]
        index = bisect_right(known, (offset, self.packed_size + 1))
        (start, packed_start), (end, packed_end) = known[index - 1 : index + 1]
        return packed_start + (offset - start) * (packed_end - packed_start) / (end - start)

    def open_packed(self) -> FileRange:
        """A reader of the compressed bytes."""
        handle = self.file.handle()
        try:
            return FileRange(self.file, handle, self.seek_payload(handle), self.packed_size)
        except BaseException:
            handle.close()
            raise

    def open(self) -> Reader:
        return self.open_packed() if self.method == STORED else _Unpacker(self, self.open_packed())

    def inflate_chunk(self, inflater: Inflater, packed: Reader, on_block_end: OnBlockEnd | None = None) -> bytes:
        """The next chunk, after a checkpoint if one is due. Room for one byte too many shows an overlong stream."""
        spacing = max(_CHECKPOINT_SPACING, self.size // _MOST_CHECKPOINTS)
        with _ADDING_CHECKPOINT:
            if inflater.offset >= (self.checkpoints[-1].offset if self.checkpoints else 0) + spacing:
                self.checkpoints += (inflater.copy(),)
        try:
            return inflater.read(packed, min(CHUNK, self.size + 1 - inflater.offset), on_block_end)
        except zlib_ng.error as error:
            raise self.damaged(error) from error

    def read_all(self) -> bytes:
        data = super().read_all()
        self.ensure_intact(len(data), zlib_ng.crc32(data))
        return data

    def read_small(self, handle: BufferedReader) -> bytes:
        """Like `read_all`, through a handle that many entries share. Most members of a wheel are read this way."""
        if self.method != DEFLATED or self.packed_size > 2 * SMALL:
            return self.read_all()
        self.seek_payload(handle)
        inflater = zlib_ng.decompressobj(-15)
        try:
            data: bytes = inflater.decompress(handle.read(self.packed_size), self.size + 1)
        except zlib_ng.error as error:
            raise self.damaged(error) from error
        self.ensure_intact(len(data) if inflater.eof else -1, zlib_ng.crc32(data))
        return data

    def peek(self, handle: BufferedReader, size: int) -> bytes:
        """Read the first few bytes, at the least cost."""
        if self.method == DEFLATED:
            self.seek_payload(handle)
            try:
                start: bytes = zlib_ng.decompressobj(-15).decompress(handle.read(min(self.packed_size, 512)), size)
            except zlib_ng.error as error:
                raise self.damaged(error) from error
            if len(start) == min(size, self.size):
                return start
        with self.open() as reader:
            return reader.read(0, size)


class _Unpacker(Reader):
    """Seeks in a compressed member: to the nearest checkpoint that an earlier read left, then forward."""

    def __init__(self, entry: Entry, packed: Reader) -> None:
        self._entry, self._packed, self.size = entry, packed, entry.size
        self._restart(None)

    def _restart(self, checkpoint: Inflater | None) -> None:
        self._recent: deque[tuple[int, bytes]] = deque()
        self._offset = checkpoint.offset if checkpoint else 0
        self._stream = self._inflate(checkpoint) if self._entry.method == DEFLATED else self._unpack_other()

    def _inflate(self, start: Inflater | None) -> Iterator[bytes]:
        inflater = start.copy() if start else new_inflater()
        while not inflater.is_finished:
            yield self._entry.inflate_chunk(inflater, self._packed)

    def _unpack_other(self) -> Iterator[bytes]:
        unpacker: bz2.BZ2Decompressor | lzma.LZMADecompressor
        if self._entry.method == BZIP2:
            unpacker, pieces = bz2.BZ2Decompressor(), self._packed.chunks()
        else:
            # Zip's LZMA header holds the same five bytes of properties that start an .lzma file.
            unpacker = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=128 * MIB)
            unpacker.decompress(self._packed.read(4, 5) + self.size.to_bytes(8, "little"))
            pieces = self._packed.chunks(9)
        for piece in pieces:
            while not unpacker.eof:
                yield unpacker.decompress(piece, CHUNK)
                piece = b""
                if unpacker.needs_input:
                    break

    def _advance(self) -> bytes | None:
        try:
            data = next(self._stream, None)
        except (lzma.LZMAError, EOFError, OSError) as error:
            raise self._entry.damaged(error) from error
        if data:
            self._recent.append((self._offset, data))
            self._offset += len(data)
            while self._offset - self._recent[0][0] > _REMEMBERED_BYTES:
                self._recent.popleft()
        if self._offset > self.size or (data is None and self._offset < self.size):
            self._entry.ensure_intact(self._offset, 0)
        return data

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        if start or end is not None:
            yield from super().chunks(start, end)
            return
        # Whole reads skip the copy into even chunks, and go on to the stream's own end to see that it is there.
        self._restart(None)
        while (data := self._advance()) is not None:
            # Only the end is worth remembering, for the tables that are read next.
            if self.size - self._offset > _REMEMBERED_BYTES:
                self._recent.clear()
            yield data

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        if offset >= end:
            return b""
        checkpoints = self._entry.checkpoints
        index = bisect_right(checkpoints, offset, key=attrgetter("offset"))
        nearest = checkpoints[index - 1] if index else None
        oldest = self._recent[0][0] if self._recent else self._offset
        if offset < oldest or (nearest and nearest.offset > self._offset):
            self._restart(nearest)
        parts = [
            data[max(offset - at, 0) : end - at] for at, data in self._recent if at < end and at + len(data) > offset
        ]
        while (at := self._offset) < end:
            if (more := self._advance()) and self._offset > offset:
                parts.append(more[max(offset - at, 0) : end - at])
        return b"".join(parts)

    def close(self) -> None:
        # The stream refers back to this reader; without this, its buffers wait for the cycle collector.
        self._stream = iter(())
        self._recent.clear()
        self._packed.close()
