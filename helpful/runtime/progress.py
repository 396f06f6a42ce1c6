"""Progress events of long-running operations. The library emits them; a caller may listen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type ProgressListener = Callable[[str, int, int | None], None]

_listener: ContextVar[ProgressListener | None] = ContextVar("progress_listener", default=None)


def report_progress(stage: str, completed: int = 0, total: int | None = None) -> None:
    """Notify the current listener that `completed` of the `total` steps of `stage` are done."""
    if listener := _listener.get():
        listener(stage, completed, total)


@contextmanager
def listen_to_progress(listener: ProgressListener) -> Iterator[None]:
    """Call `listener(stage, completed, total)` for each progress event inside the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
