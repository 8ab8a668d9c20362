"""What one call of a command owns: threads, progress, cancellation, caches and scratch folders."""

import os
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from wheelsmith.limits import MIB
from wheelsmith.options.globs import GlobUse
from wheelsmith.results import Progress

Item = TypeVar("Item")
Value = TypeVar("Value")
_WORTH_A_THREAD = MIB // 4


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Run:
    """One call of a command, for all the wheels of its set. Leaving the `with` block stops and removes all of it."""

    def __init__(
        self, jobs: int | None = None, progress: Callable[[Progress], object] | None = None, command: str = "read"
    ) -> None:
        self.command = command
        self.jobs = jobs or _usable_cpus()
        # The globs that must match something in some wheel of the set.
        self.globs = GlobUse()
        self._pool = ThreadPoolExecutor(self.jobs)
        self._report = progress
        self._progress = Progress("", 0, 0)
        self._progress_lock = threading.Lock()
        self._stopped = False
        self._results: dict[Hashable, Any] = {}
        self._result_locks: dict[Hashable, threading.Lock] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._pool.shutdown(cancel_futures=True)
        self._cleanup.close()

    def submit(self, task: Callable[..., Value], *arguments: object) -> Future[Value]:
        return self._pool.submit(task, *arguments)

    def start(self, task: Callable[[], Value]) -> Callable[[], Value]:
        """Queue a task, and return what waits for its result. If the threads are still busy by then, that does it."""
        # Whoever does the task takes it out of here, or the queue would keep all that it holds.
        untaken = [task]

        def do() -> Value:
            return untaken.pop()()

        future = self._pool.submit(do)
        return cache(lambda: do() if self.jobs > 1 and future.cancel() else future.result())

    def map(self, task: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Run a task for each item on all threads. The first failure is raised without waiting for the rest."""
        return self.wait_for([self._pool.submit(task, item) for item in items])

    def wait_for(self, futures: Sequence[Future[Value]]) -> list[Value]:
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]

    def map_to_dict(self, task: Callable[[Item], Value], keys: Collection[Item]) -> dict[Item, Value]:
        return dict(zip(keys, self.map(task, keys), strict=True))

    def map_by_size(self, task: Callable[[Item], Value], sizes: Mapping[Item, int]) -> dict[Item, Value]:
        """As `map_to_dict`. Small items stay on this thread, as threads would only fight over the GIL."""
        large = sorted((item for item in sizes if sizes[item] > _WORTH_A_THREAD), key=lambda item: -sizes[item])
        futures = [self.submit(task, item) for item in large]
        done = {item: task(item) for item in sizes if sizes[item] <= _WORTH_A_THREAD}
        done.update(zip(large, self.wait_for(futures), strict=True))
        return {item: done[item] for item in sizes}

    def begin(self, label: str, total: int) -> None:
        """Start a stage of the progress report, which will count `total` bytes."""
        with self._progress_lock:
            self._progress = Progress(label, 0, total)
        self.advance(0)

    def extend(self, label: str, more: int) -> None:
        """Go on under another label, with `more` bytes of work that run beside the stage's own."""
        with self._progress_lock:
            self._progress = Progress(label, self._progress.done, self._progress.total + more)
        self.advance(0)

    def advance(self, size: int) -> None:
        """Count bytes as done, or raise if the run has stopped. Every long loop calls it, so that Ctrl-C is prompt."""
        if self._stopped:
            raise CancelledError
        if self._report:
            with self._progress_lock:
                label, done, total = self._progress
                done += size
                self._progress = Progress(label, min(done, total) if total else done, total)
                self._report(self._progress)

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Compute a value the first time that its key is asked for, however many threads ask."""
        with self._result_locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = compute()
        result: Value = self._results[key]
        return result

    def at_end(self, action: Callable[[], object]) -> None:
        """Do this when the run ends in any way, before its earlier scratch folders go."""
        self._cleanup.callback(action)

    def scratch(self) -> Path:
        """A new folder that lasts until the run ends."""
        import tempfile  # 2 ms that few runs need

        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wheelsmith-")))
