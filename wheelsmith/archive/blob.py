"""Content that can be read at any offset without being held in memory."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import Self

from wheelsmith.errors import FileError
from wheelsmith.limits import MIB

CHUNK = MIB

# New bytes, or a range of the original, to put at an offset. One at the original's end appends.
Write = tuple[int, bytes | range]


class Reader(ABC):
    """An open blob, for use by one thread."""

    size: int

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer only at the end of the content."""

    @abstractmethod
    def close(self) -> None: ...

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self.size if end is None else end
        for offset in range(start, end, CHUNK):
            yield self.read(offset, min(CHUNK, end - offset))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Blob(ABC):
    __slots__ = ()
    size: int

    @abstractmethod
    def open(self) -> Reader: ...

    def read_all(self) -> bytes:
        with self.open() as reader:
            return b"".join(reader.chunks())


class Memory(Blob, Reader):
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
        return FileError(
            f"`{self.path}` changed while it was being read", hint="Wait until whatever writes it has finished"
        )


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class FileRange(Reader):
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


class Patched(Blob):
    """`base` with `writes` applied in order. Writes past its end must leave no gap."""

    def __init__(self, base: Blob, writes: Sequence[Write]) -> None:
        self.base = base
        self.writes = tuple(writes)
        self.size = max([base.size, *(offset + len(data) for offset, data in writes)])

    def open(self) -> "PatchedReader":
        return self.over(self.base.open())

    def over(self, base: Reader) -> "PatchedReader":
        return PatchedReader(self, base)


class PatchedReader(Reader):
    def __init__(self, blob: Patched, base: Reader) -> None:
        self._writes, self._base, self.size = blob.writes, base, blob.size

    def read(self, offset: int, size: int) -> bytes:
        size = max(0, min(size, self.size - offset))
        return self.apply(offset, self._base.read(offset, size).ljust(size, b"\0"))

    def apply(self, offset: int, original: bytes) -> bytes:
        """What `original`, read at `offset`, becomes."""
        end = offset + len(original)
        touching = [(at, data) for at, data in self._writes if at < end and at + len(data) > offset]
        if not touching:
            return original
        patched = bytearray(original)
        for at, data in touching:
            first, last = max(at, offset), min(at + len(data), end)
            part = data[first - at : last - at]
            new = self._base.read(part.start, len(part)) if isinstance(part, range) else part
            patched[first - offset : last - offset] = new
        return bytes(patched)

    def close(self) -> None:
        self._base.close()
