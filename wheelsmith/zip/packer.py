"""Feeds members to a ZipWriter in order, while the chunks ahead are compressed on all cores."""

import math
import os
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, Self, TypeGuard

from wheelsmith.blob import CHUNK, Blob, DiskFile
from wheelsmith.run import Run
from wheelsmith.zip.copier import Copier, read_exactly
from wheelsmith.zip.deflate import compress_chunk
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.records import DEFLATED, STORED
from wheelsmith.zip.splice import Kept, Pieces, Recipe
from wheelsmith.zip.writer import Header, Mark, ZipWriter

_MOST_CHUNKS_AHEAD = 32
_WORTH_SHARING = CHUNK // 16
_WORTH_A_THREAD = CHUNK // 64
_BUFFER = CHUNK // 4
# NTFS writes zeros into a gap before it writes beyond it, so none is left there.
_LONG_COPY = math.inf if os.name == "nt" else 8 * CHUNK


class Payload(NamedTuple):
    """Where a member's compressed bytes lie in an archive. They are all there once its `copies` are done."""

    archive: Path
    span: range
    copies: list[Future[None]]


# What is compressed already, by its recipe, in this archive or an earlier one of the set.
Written = dict[Hashable, Payload]


def is_copyable(blob: Blob) -> TypeGuard[Entry]:
    """Whether a blob's compressed bytes can go into a wheel as they are."""
    return type(blob) is Entry and blob.method in (STORED, DEFLATED)


class Packer:
    """Writes the members of one archive, into an empty file. It is whole after `finish` and the `with` block.

    Writes wait in a queue, so that their order never depends on the threads.
    """

    def __init__(self, path: Path, level: int | None, written: Written, run: Run) -> None:
        self._path, self._level, self._written, self._run = path, level, written, run
        self._output = path.open("r+b", _BUFFER)
        self._zip, self._copier = ZipWriter(self._output), Copier(path, run)
        self._writes: deque[Callable[[], object]] = deque()
        self._chunks_ahead = 0
        self._members_copies: list[Future[None]] = []
        self._without_crc: list[tuple[Mark, Callable[[], Recipe]]] = []
        self._input: tuple[DiskFile, BufferedReader] | None = None
        self._open = ExitStack()
        self._buffer = memoryview(bytearray(_BUFFER))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._output, self._open, closing(self._copier):
            if error_type is None:
                self._copier.wait()

    def copy(self, name: str, execute_bits: int, time: int, entry: Entry) -> None:
        """Add a member with the compressed bytes that it has."""
        header = Header(name, execute_bits, time, entry.method, entry.crc, entry.size)
        if self._writes:
            self._writes.append(partial(self._copy_entry, header, entry))
        else:
            self._copy_entry(header, entry)

    def compress(self, name: str, execute_bits: int, time: int, blob: Blob, recipe: Recipe) -> None:
        """Add a member by its recipe: kept pieces are copied, and fresh ones deflated."""
        header = Header(name, execute_bits, time, self._method(recipe.pieces), recipe.digest.crc, blob.size)
        self._writes.append(partial(self._begin, header))
        if recipe in self._written:
            self._writes.append(partial(self._copy_written, self._written[recipe]))
        else:
            self._queue_pieces(blob, recipe.pieces)
        self._writes.append(partial(self._end, header, recipe))

    def compress_while_hashing(
        self, name: str, execute_bits: int, time: int, blob: Blob, pieces: Pieces, recipe: Callable[[], Recipe]
    ) -> None:
        """Add a member whose recipe is still being made, but whose pieces are known. `finish` fills in its CRC."""
        header = Header(name, execute_bits, time, self._method(pieces), 0, blob.size)
        self._writes.append(lambda: self._without_crc.append((self._zip.mark(), recipe)))
        self._writes.append(partial(self._begin, header))
        self._queue_pieces(blob, pieces)
        self._writes.append(partial(self._zip.end, header))

    def flush(self) -> None:
        """Do the writes that wait. The long copies among them go on meanwhile."""
        while self._writes:
            self._writes.popleft()()

    def finish(self) -> None:
        self.flush()
        for mark, recipe in self._without_crc:
            self._zip.set_crc(mark, recipe().digest.crc)
        self._zip.finish()
        self._output.flush()

    def _method(self, pieces: Pieces) -> int:
        return STORED if self._level == 0 and not any(isinstance(piece, Kept) for piece in pieces) else DEFLATED

    def _queue_pieces(self, blob: Blob, pieces: Pieces) -> None:
        is_stored = self._method(pieces) == STORED
        with blob.open() as reader:
            for piece in pieces:
                if isinstance(piece, Kept):
                    self._writes.append(partial(self._copy_piece, piece))
                    continue
                for start in range(piece.start, piece.end, CHUNK) or [piece.start]:
                    end = min(start + CHUNK, piece.end)
                    data = reader.read(start, end - start)
                    if is_stored:
                        self._queue_chunk(partial(bytes, data), len(data))
                    else:
                        packed = partial(compress_chunk, data, self._level, end == blob.size)
                        self._queue_chunk(self._run.start(packed) if len(data) > _WORTH_A_THREAD else packed, len(data))

    def _queue_chunk(self, packed: Callable[[], bytes], size: int) -> None:
        self._writes.append(partial(self._write_chunk, packed, size))
        self._chunks_ahead += 1
        while self._chunks_ahead > min(6 * self._run.jobs, _MOST_CHUNKS_AHEAD):
            self._writes.popleft()()

    def _write_chunk(self, packed: Callable[[], bytes], size: int) -> None:
        self._zip.write(packed())
        self._chunks_ahead -= 1
        self._run.advance(size)

    def _begin(self, header: Header) -> None:
        self._members_copies = []
        self._zip.begin(header)

    def _end(self, header: Header, recipe: Recipe) -> None:
        span = self._zip.end(header)
        if header.size >= _WORTH_SHARING:
            self._written.setdefault(recipe, Payload(self._path, span, [*self._members_copies]))

    def _handle(self, file: DiskFile) -> BufferedReader:
        if self._input is None or self._input[0] is not file:
            self._open.close()
            self._input = file, self._open.enter_context(file.handle(_BUFFER))
        return self._input[1]

    def _copy_entry(self, header: Header, entry: Entry) -> None:
        handle = self._handle(entry.file)
        entry.seek_payload(handle)
        self._zip.begin(header, entry.packed_size)
        self._copy_bytes(handle, entry.packed_size)

    def _copy_piece(self, piece: Kept) -> None:
        handle = self._handle(piece.entry.file)
        handle.seek(piece.entry.seek_payload(handle) + piece.start)
        self._copy_bytes(handle, piece.end - piece.start)

    def _copy_written(self, payload: Payload) -> None:
        self._output.flush()
        for copy in payload.copies:
            copy.result()
        with payload.archive.open("rb") as handle:
            handle.seek(payload.span.start)
            self._copy_bytes(handle, len(payload.span))

    def _copy_bytes(self, handle: BufferedReader, size: int) -> None:
        if size < _LONG_COPY:
            for piece in read_exactly(handle, size, self._buffer):
                self._zip.write(piece)
                self._run.advance(len(piece))
        else:
            span = range(handle.tell(), handle.tell() + size)
            self._members_copies.append(self._copier.start(Path(handle.name), span, self._zip.skip(size)))
