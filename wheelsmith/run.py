"""The threads of one run, with its progress and its cancellation."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from typing import NamedTuple, Self, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Progress(NamedTuple):
    """`done` of `total` bytes of the stage that `label` describes. A `total` of 0 means that it is not known."""

    label: str
    done: int
    total: int


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Run:
    def __init__(self, jobs: int | None = None, progress: Callable[[Progress], object] | None = None) -> None:
        self.jobs = jobs or usable_cpus()
        self._pool = ThreadPoolExecutor(self.jobs)
        self._report = progress
        self._progress = Progress("", 0, 0)
        self._lock = threading.Lock()
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._pool.shutdown(cancel_futures=True)

    def submit(self, task: Callable[..., Value], *arguments: object) -> Future[Value]:
        return self._pool.submit(task, *arguments)

    def map(self, task: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Results in the order of `items`; the first failure is raised without waiting for the rest."""
        futures = [self._pool.submit(task, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]

    def begin(self, label: str, total: int) -> None:
        with self._lock:
            self._progress = Progress(label, 0, total)
        self.advance(0)

    def advance(self, size: int) -> None:
        """Every long loop calls this, which is also what makes Ctrl-C prompt."""
        if self._stopped:
            raise CancelledError
        if self._report:
            with self._lock:
                label, done, total = self._progress
                self._progress = Progress(label, min(done + size, total or done + size), total)
                self._report(self._progress)
