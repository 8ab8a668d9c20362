"""Progress bars on a terminal."""

import time
from typing import TYPE_CHECKING

from wheelsmith.cli.terminal import shortened
from wheelsmith.results import Progress

if TYPE_CHECKING:
    import rich.progress

# Quick runs show no bar, and so never pay for importing rich.
_DELAY_SECONDS = 0.25
_LABEL_WIDTH = 36


class ProgressBar:
    """A callback for a run's progress, which draws a bar once the run has taken a while."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._display: rich.progress.Progress | None = None
        self._stage: tuple[str, int] | None = None

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() - self._start < _DELAY_SECONDS:
            return
        display = self._display = self._display or _start_display()
        if self._stage != (progress.label, progress.total):
            self._stage = progress.label, progress.total
            for task in display.task_ids:
                display.remove_task(task)
            verb, _, name = progress.label.partition(" ")
            display.add_task(f"{verb} {shortened(name.split('-')[0], _LABEL_WIDTH)}", total=progress.total or None)
        display.tasks[0].completed = progress.done

    def close(self) -> None:
        if self._display:
            self._display.stop()


def _start_display() -> "rich.progress.Progress":
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TimeElapsedColumn(),
    )
    display = progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
    )
    display.start()
    return display
