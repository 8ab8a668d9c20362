"""Feeds members to a ZipWriter in order, while the chunks ahead are compressed on all cores."""

from collections import deque
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, TypeGuard

from wheelsmith.blob import CHUNK, Blob, DiskFile, Memory
from wheelsmith.errors import FileError
from wheelsmith.run import Run
from wheelsmith.zip.deflate import compress_chunk
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.records import DEFLATED, STORED
from wheelsmith.zip.splice import Kept, Recipe
from wheelsmith.zip.writer import Header, ZipWriter

# Where content with a given digest already lies compressed, in this archive or an earlier one of the set.
Written = dict[Hashable, tuple[Path, range]]

_MOST_CHUNKS_AHEAD = 48
_WORTH_SHARING = CHUNK // 16
_WORTH_A_THREAD = CHUNK // 64


def is_copyable(blob: Blob) -> TypeGuard[Entry]:
    """Whether a blob's compressed bytes can go into a wheel as they are."""
    return type(blob) is Entry and blob.method in (STORED, DEFLATED)


class Packer:
    """Writes the members of one archive. Writes wait in a queue, so that their order never depends on the threads."""

    def __init__(self, path: Path, output: BinaryIO, level: int | None, written: Written, run: Run) -> None:
        self._path, self._output, self._level, self._written, self._run = path, output, level, written, run
        self._zip = ZipWriter(output)
        self._writes: deque[Callable[[], object]] = deque()
        self._chunks_ahead = 0
        self._input: tuple[DiskFile, BufferedReader] | None = None
        self._open = ExitStack()
        self._buffer = memoryview(bytearray(CHUNK))

    def close(self) -> None:
        self._open.close()

    def copy(self, name: str, execute_bits: int, time: int, entry: Entry) -> None:
        """Add a member with the compressed bytes that it has."""
        header = Header(name, execute_bits, time, entry.method, entry.crc, entry.size)
        if self._writes:
            self._writes.append(partial(self._copy_entry, header, entry))
        else:
            self._copy_entry(header, entry)

    def compress(self, name: str, execute_bits: int, time: int, blob: Blob, recipe: Recipe) -> None:
        """Add a member by its recipe: kept pieces are copied, and fresh ones deflated."""
        stored = self._level == 0 and not any(isinstance(piece, Kept) for piece in recipe.pieces)
        header = Header(name, execute_bits, time, STORED if stored else DEFLATED, recipe.digest.crc, blob.size)
        self._writes.append(partial(self._zip.begin, header))
        if recipe in self._written:
            self._writes.append(partial(self._copy_written, *self._written[recipe]))
        else:
            self._queue_pieces(blob, recipe, stored)
        self._writes.append(partial(self._end, header, recipe))

    def finish(self) -> None:
        while self._writes:
            self._writes.popleft()()
        self._zip.finish()

    def _queue_pieces(self, blob: Blob, recipe: Recipe, stored: bool) -> None:
        with blob.open() as reader:
            for piece in recipe.pieces:
                if isinstance(piece, Kept):
                    self._writes.append(partial(self._copy_piece, piece))
                    continue
                for start in range(piece.start, piece.end, CHUNK) or [piece.start]:
                    end = min(start + CHUNK, piece.end)
                    data = reader.read(start, end - start)
                    if stored:
                        self._queue_chunk(partial(bytes, data), len(data))
                    elif len(data) <= (CHUNK if type(blob) is Memory else _WORTH_A_THREAD):
                        # Metadata must not wait behind whatever the other threads have in their queue.
                        self._queue_chunk(partial(compress_chunk, data, self._level, end == blob.size), len(data))
                    else:
                        packed = self._run.submit(compress_chunk, data, self._level, end == blob.size)
                        self._queue_chunk(packed.result, len(data))

    def _queue_chunk(self, packed: Callable[[], bytes], size: int) -> None:
        self._writes.append(partial(self._write_chunk, packed, size))
        self._chunks_ahead += 1
        while self._chunks_ahead > min(6 * self._run.jobs, _MOST_CHUNKS_AHEAD):
            self._writes.popleft()()

    def _write_chunk(self, packed: Callable[[], bytes], size: int) -> None:
        self._zip.write(packed())
        self._chunks_ahead -= 1
        self._run.advance(size)

    def _end(self, header: Header, recipe: Recipe) -> None:
        payload = self._zip.end(header)
        if header.size >= _WORTH_SHARING:
            self._written[recipe] = self._path, payload

    def _handle(self, file: DiskFile) -> BufferedReader:
        if self._input is None or self._input[0] is not file:
            self._open.close()
            self._input = file, self._open.enter_context(file.handle(CHUNK // 4))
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

    def _copy_written(self, path: Path, payload: range) -> None:
        self._output.flush()
        with path.open("rb") as handle:
            handle.seek(payload.start)
            self._copy_bytes(handle, len(payload))

    def _copy_bytes(self, handle: BufferedReader, size: int) -> None:
        while size:
            count = handle.readinto(self._buffer[:size])
            if not count:
                raise FileError(f"`{handle.name}` changed while it was being read")
            self._zip.write(self._buffer[:count])
            self._run.advance(count)
            size -= count
