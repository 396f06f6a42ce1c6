"""Named stages of a fit, which an active checkpoint store can save and resume."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol


class StageStore(Protocol):
    """The interface of `persistence.checkpoints.CheckpointStore`."""

    def load_or_compute(self, name: str, compute: Callable[[], Any]) -> Any: ...


_active_store: ContextVar[StageStore | None] = ContextVar("active_store", default=None)


def run_stage[T](name: str, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`, or its saved result if this fit resumes from a checkpoint.

    `function` must have no side effects, and must return a value that a model file can hold.
    """
    if store := _active_store.get():
        return store.load_or_compute(name, partial(function, *arguments))
    return function(*arguments)


@contextmanager
def use_checkpoint_store(store: StageStore) -> Iterator[None]:
    """Route every `run_stage` call inside the block through `store`."""
    token = _active_store.set(store)
    try:
        yield
    finally:
        _active_store.reset(token)
