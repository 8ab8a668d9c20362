"""Inflates an entry for a splice: on several threads, if an earlier pass has left checkpoints."""

import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from wheelsmith.limits import KIB
from wheelsmith.run import Run
from wheelsmith.zip.entry import Entry
from wheelsmith.zip.inflate import BlockEnd, Inflater, new_inflater

# One cut in this many bytes is enough, and a stream of tiny blocks would fill memory with them.
_CUT_SPACING = 4 * KIB
# What is inflated ahead waits in memory: so many chunks of a stretch, and so many stretches of an entry and of a run.
# Three threads inflate as fast as one hashes.
_CHUNKS_AHEAD = 10
_STRETCHES_AHEAD = 2
_STRETCHES_AHEAD_IN_RUN = 4


class Chunk(NamedTuple):
    """Some content, and the cuts in it unless the entry has them: the block ends that fall on a byte."""

    data: bytes
    cuts: list[BlockEnd]


def chunks_with_cuts(entry: Entry, run: Run) -> Generator[Chunk, None, None]:
    """All of a deflated entry, in order. Only threads with no other work help, and the result is the same without."""
    starts = [new_inflater(), *entry.checkpoints]
    ends = [*(one.offset for one in starts[1:]), entry.size + 1]
    waiting = deque(_Stretch(entry, start, end, run) for start, end in zip(starts, ends, strict=True))
    try:
        while waiting:
            for stretch in islice(waiting, 1, min(run.jobs, 1 + _STRETCHES_AHEAD)):
                stretch.offer()
            yield from waiting[0].chunks()
            waiting.popleft().close()
    finally:
        for stretch in waiting:
            stretch.close()


class _Stretch:
    """The content between two checkpoints."""

    def __init__(self, entry: Entry, start: Inflater, end: int, run: Run) -> None:
        self._chunks, self._run = _inflated(entry, start, end), run
        self._room = run.once(_Stretch, lambda: threading.Semaphore(_STRETCHES_AHEAD_IN_RUN))
        self._ahead: Future[deque[Chunk]] | None = None

    def offer(self) -> None:
        """Let a free thread start on it."""
        if self._ahead is None and self._room.acquire(blocking=False):
            self._ahead = self._run.submit(deque, islice(self._chunks, _CHUNKS_AHEAD))

    def chunks(self) -> Iterator[Chunk]:
        if self._ahead and not self._ahead.cancel():
            ready = self._ahead.result()
            while ready:
                yield ready.popleft()
        yield from self._chunks

    def close(self) -> None:
        if self._ahead:
            if not self._ahead.cancel():
                self._ahead.exception()  # waits for the thread
            self._room.release()
        # A thread still runs it if Ctrl-C came in the middle of `offer`.
        with suppress(ValueError):
            self._chunks.close()


def _inflated(entry: Entry, start: Inflater, end: int) -> Generator[Chunk, None, None]:
    """A checkpoint lies where a chunk ends, so the last chunk stops at `end`."""
    inflater = start.copy()
    cuts: dict[int, BlockEnd] = {}

    def note(block: BlockEnd) -> None:
        if block.packed_bit % 8 == 0 and not block.final and block.offset < entry.size:
            cuts.setdefault(block.offset // _CUT_SPACING, block)

    with entry.open_packed() as packed:
        while inflater.offset < end and not inflater.is_finished:
            data = entry.inflate_chunk(inflater, packed, note if entry.cuts is None else None)
            yield Chunk(data, list(cuts.values()))
            cuts.clear()
