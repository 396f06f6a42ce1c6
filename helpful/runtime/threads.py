"""Thread counts, and the parallel maps. No thread outlives a call, so `fork` is safe."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice
from threading import Event

lazy import joblib

_MAX_STREAM_THREADS = 8  # Bounds the blocks that `map_stream` holds in memory.
# One event for each enclosing map; it is set when that map ends.
_cancel_events: ContextVar[tuple[Event, ...]] = ContextVar("cancel_events", default=())


@cache
def _count_cores() -> int:
    return joblib.cpu_count()


def get_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`; None and -1 mean every core that this process may use.

    joblib and Dask give each worker process its share of the cores in OMP_NUM_THREADS. Reading it
    keeps a parallel search from starting a full set of threads in every worker.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs must be positive, or negative to count back from all cores; got 0")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    core_limit = os.environ.get("OMP_NUM_THREADS", "")
    core_count = int(core_limit) if core_limit.isdigit() else _count_cores()
    return max(1, core_count + 1 + (n_jobs or -1))


def map_threads[T, U](
    function: Callable[[T], U], values: Iterable[T], n_jobs: int | None
) -> list[U]:
    """Return `function` of each value, in order. One value or one job starts no thread."""
    values = list(values)
    if len(values) < 2 or (thread_count := get_thread_count(n_jobs)) == 1:
        return [_call_unless_cancelled(function, value) for value in values]
    return list(map_in_pool(function, values, thread_count))


def map_stream[T, U](
    function: Callable[[T], U], values: Iterable[T], n_jobs: int | None
) -> Iterator[U]:
    """Yield `function` of each value in order, consuming only a few `values` ahead."""
    values = iter(values)
    head = list(islice(values, 2))
    thread_count = min(get_thread_count(n_jobs), _MAX_STREAM_THREADS) if len(head) == 2 else 1
    values = chain(iter(head), values)
    del head  # The iterator releases the first values once they are consumed.
    if thread_count == 1:
        yield from map(function, values)
    else:
        yield from map_in_pool(function, values, thread_count, buffer_size=thread_count)


def map_in_pool[T, U](
    function: Callable[[T], U],
    values: Iterable[T],
    thread_count: int,
    buffer_size: int | None = None,
) -> Iterator[U]:
    """Yield `function` of each value in order, never computed on the calling thread.

    An error or an interrupt cancels the other calls at their next `raise_if_cancelled`.
    """
    finished = Event()
    cancel_events = (*_cancel_events.get(), finished)

    def run_task(value: T) -> U:
        _cancel_events.set(cancel_events)
        return _call_unless_cancelled(function, value)

    with ThreadPoolExecutor(thread_count) as pool:
        try:
            yield from pool.map(run_task, values, buffersize=buffer_size)
        finally:
            finished.set()


def raise_if_cancelled(*_: object) -> None:
    """Raise `CancelledError` if an error or an interrupt has ended an enclosing map."""
    if any(event.is_set() for event in _cancel_events.get()):
        raise CancelledError


def _call_unless_cancelled[T, U](function: Callable[[T], U], value: T) -> U:
    raise_if_cancelled()
    return function(value)
