"""Content that can be read at any offset without being held in memory: bytes, a file, or an edit of another blob."""

import os
import stat
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Self

from wheelsmith.errors import FileError
from wheelsmith.limits import MIB

CHUNK = MIB


class Reader(ABC):
    """An open blob, for use by one thread."""

    size: int

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Read up to `size` bytes: fewer only at the end of the content."""

    @abstractmethod
    def close(self) -> None: ...

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """A range of the content, or all of it, in pieces small enough to hold."""
        end = self.size if end is None else end
        for offset in range(start, end, CHUNK):
            yield self.read(offset, min(CHUNK, end - offset))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Blob(ABC):
    """Content that never changes. Blobs compare by identity, so whatever is known of one can be cached by it."""

    __slots__ = ()
    size: int

    @abstractmethod
    def open(self) -> Reader:
        """A reader for one thread, to be used in a `with` block."""

    def read_all(self) -> bytes:
        with self.open() as reader:
            return b"".join(reader.chunks())


class Memory(Blob, Reader):
    """Bytes that are in memory."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size = len(data)

    def open(self) -> Reader:
        return self

    def read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]

    def close(self) -> None:
        pass


class DiskFile(Blob):
    """A file, which must stay as it was when this object was made."""

    def __init__(self, path: Path) -> None:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise FileError(f"`{path}` is not a file")
        self.path = path
        self.size = status.st_size
        self.mode = status.st_mode
        self._state = _state(status)

    def handle(self, buffer_size: int = -1) -> BufferedReader:
        self.ensure_unchanged()
        handle = self.path.open("rb", buffer_size)
        assert isinstance(handle, BufferedReader)
        return handle

    def open(self) -> Reader:
        return FileRange(self, self.handle(), 0, self.size)

    def ensure_unchanged(self) -> None:
        if _state(self.path.stat()) != self._state:
            raise self.changed()

    def changed(self) -> FileError:
        hint = "Wait until whatever writes it has finished"
        return FileError(f"`{self.path}` changed while it was being read", hint=hint)


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class FileRange(Reader):
    """Reads a range of an open file, and owns the handle."""

    def __init__(self, file: DiskFile, handle: BufferedReader, start: int, size: int) -> None:
        self._file, self._handle, self._start, self.size = file, handle, start, size

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        self._handle.seek(self._start + offset)
        data = self._handle.read(size)
        if len(data) != size:
            raise self._file.changed()
        return data

    def close(self) -> None:
        self._handle.close()


class Slice:
    """A range of some other blob. It serves for new bytes that are too many to hold."""

    def __init__(self, blob: Blob, span: range) -> None:
        self.blob, self.span = blob, span

    def __len__(self) -> int:
        return len(self.span)

    def __getitem__(self, cut: slice) -> "Slice":
        return Slice(self.blob, self.span[cut])

    def chunks(self) -> Iterator[bytes]:
        with self.blob.open() as reader:
            yield from reader.chunks(self.span.start, self.span.stop)


# New bytes, or a range of the original.
Part = bytes | Slice | range


class Rope:
    """Edited content, described without holding it: a sequence of parts, addressed as the bytes that they add up to."""

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        self.parts: list[Part] = []
        self.size = 0
        self._offsets: list[int] = []
        for part in parts:
            self.append(part)

    def append(self, part: Part) -> int:
        """Add a part at the end, and return its offset."""
        offset = self.size
        last = self.parts[-1] if self.parts else None
        if isinstance(part, range) and isinstance(last, range) and part and last.stop == part.start:
            self.parts[-1] = range(last.start, part.stop)
        elif part:
            self.parts.append(part)
            self._offsets.append(offset)
        self.size += len(part)
        return offset

    def append_zeros(self, count: int) -> None:
        """Add padding. However long, it takes the memory of one block."""
        blocks, rest = divmod(count, MIB)
        block = bytes(MIB if blocks else 0)
        for _ in range(blocks):
            self.append(block)
        self.append(bytes(rest))

    def between(self, start: int, end: int) -> Iterator[Part]:
        """The parts that make up a range of the content, cut to fit it."""
        index = max(bisect_right(self._offsets, start) - 1, 0)
        while index < len(self.parts) and (offset := self._offsets[index]) < end:
            yield self.parts[index][max(start - offset, 0) : end - offset]
            index += 1

    def overwrite(self, start: int, data: bytes) -> None:
        """Replace content that is there already."""
        end = start + len(data)
        if not 0 <= start < end <= self.size:
            raise IndexError("the bytes to replace lie outside the content")
        first, last = bisect_right(self._offsets, start) - 1, bisect_right(self._offsets, end - 1) - 1
        before = self.parts[first][: start - self._offsets[first]]
        after = self.parts[last][end - self._offsets[last] :]
        placed = [(self._offsets[first], before), (start, data), (end, after)]
        self._offsets[first : last + 1] = [offset for offset, part in placed if part]
        self.parts[first : last + 1] = [part for _, part in placed if part]


class Edited(Blob):
    """New bytes and ranges of `base`, in any order. An edit of an edit refers straight to the first original."""

    def __init__(self, base: Blob, parts: Iterable[Part]) -> None:
        self.original: Blob = base.original if isinstance(base, Edited) else base
        self.rope: Rope = Rope()
        for part in parts:
            if isinstance(base, Edited) and isinstance(part, range):
                for direct in base.rope.between(part.start, part.stop):
                    self.rope.append(direct)
            else:
                self.rope.append(part)
        self.size = self.rope.size

    def open(self) -> Reader:
        return RopeReader(self.rope, self.original.open())


class RopeReader(Reader):
    """Reads edited content through a reader of its original."""

    def __init__(self, rope: Rope, original: Reader) -> None:
        self._rope, self._original, self.size = rope, original, rope.size

    def read(self, offset: int, size: int) -> bytes:
        return b"".join(map(self._bytes_of, self._rope.between(offset, offset + size)))

    def _bytes_of(self, part: Part) -> bytes:
        if isinstance(part, range):
            return self._original.read(part.start, len(part))
        return part if isinstance(part, bytes) else b"".join(part.chunks())

    def close(self) -> None:
        self._original.close()
