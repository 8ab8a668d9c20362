"""Content that can be read at any offset without being held in memory."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Self

from wheelsmith.errors import FileError
from wheelsmith.limits import MIB
from wheelsmith.rope import Part, Rope

CHUNK = MIB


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
        return b"".join(
            self._original.read(part.start, len(part)) if isinstance(part, range) else part
            for part in self._rope.between(offset, offset + size)
        )

    def close(self) -> None:
        self._original.close()
