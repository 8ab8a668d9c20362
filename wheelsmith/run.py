"""What one call of a command owns: threads, progress, cancellation, caches and scratch folders."""

import os
import subprocess
import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from wheelsmith.options.globs import GlobUse
from wheelsmith.results import Progress

Item = TypeVar("Item")
Value = TypeVar("Value")
_POLL_SECONDS = 0.2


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

    def map(self, task: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        """Run a task for each item on all threads. The first failure is raised without waiting for the rest."""
        futures = [self._pool.submit(task, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]

    def map_to_dict(self, task: Callable[[Item], Value], keys: Collection[Item]) -> dict[Item, Value]:
        return dict(zip(keys, self.map(task, keys), strict=True))

    def begin(self, label: str, total: int) -> None:
        """Start a stage of the progress report, which will count `total` bytes."""
        with self._progress_lock:
            self._progress = Progress(label, 0, total)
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

    def scratch(self) -> Path:
        """A new folder that lasts until the run ends."""
        import tempfile  # 2 ms that few runs need

        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="wheelsmith-")))

    def call(self, command: Sequence[str]) -> tuple[int, str]:
        """Run an outside program, and return its exit status and all its output. It is killed if the run stops."""
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as process:
            try:
                while True:
                    try:
                        output, _ = process.communicate(timeout=_POLL_SECONDS)
                        return process.returncode, output
                    except subprocess.TimeoutExpired:
                        self.advance(0)
            finally:
                process.kill()
