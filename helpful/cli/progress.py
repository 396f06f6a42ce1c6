"""A one-line progress display on standard error, if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich import progress
lazy from rich.console import Console
lazy from rich.progress import Progress

from helpful.runtime.progress import listen_to_progress

_active_displays: list[Progress] = []


@contextmanager
def display_progress() -> Iterator[None]:
    """Display the library's latest progress event, and erase it at the end of the block."""
    if not sys.stderr.isatty():
        yield
        return
    display = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        refresh_per_second=6,
    )
    display.add_task("Starting", total=None)
    (task,) = display.tasks

    def update_display(stage: str, completed: int, total: int | None) -> None:
        # `Progress.update` cannot reset `total` to None, and stops the timer when a stage ends.
        task.description, task.completed, task.total = stage, completed, total
        display.start()

    _active_displays.append(display)
    try:
        display.start()
        with listen_to_progress(update_display):
            yield
    finally:
        clear_progress()
        _active_displays.pop()


def clear_progress() -> None:
    """Erase the display before a line is printed. The next progress event redraws it."""
    for display in _active_displays:
        display.live.stop()
