"""Copies compressed bytes into an archive."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from io import BufferedReader
from pathlib import Path

from wheelsmith.blob import CHUNK
from wheelsmith.errors import FileError
from wheelsmith.run import Run


def read_exactly(handle: BufferedReader, size: int, buffer: memoryview) -> Iterator[memoryview]:
    """The next `size` bytes, in pieces that each last until the next is read."""
    while size:
        count = handle.readinto(buffer[:size])
        if not count:
            raise FileError(f"`{handle.name}` changed while it was being read")
        yield buffer[:count]
        size -= count


class Copier:
    """Fills gaps in an archive on a thread of its own, while the rest is written. More would queue for the file."""

    def __init__(self, archive: Path, run: Run) -> None:
        self._archive, self._run = archive, run
        self._thread = ThreadPoolExecutor(1)
        self._copies: list[Future[None]] = []
        self._is_closed = False

    def start(self, source: Path, span: range, offset: int) -> Future[None]:
        """Copy a range of a file to this offset of the archive."""
        self._copies.append(self._thread.submit(self._copy, source, span, offset))
        return self._copies[-1]

    def wait(self) -> None:
        for copy in self._copies:
            copy.result()

    def close(self) -> None:
        self._is_closed = True
        self._thread.shutdown(cancel_futures=True)

    def _copy(self, source: Path, span: range, offset: int) -> None:
        with source.open("rb") as handle, self._archive.open("r+b") as output:
            handle.seek(span.start)
            output.seek(offset)
            for piece in read_exactly(handle, len(span), memoryview(bytearray(CHUNK))):
                if self._is_closed:
                    raise CancelledError
                self._run.advance(output.write(piece))
