"""Partitions that are stored and processed on Dask workers."""

import operator
import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import cycle, islice
from typing import Any
from uuid import uuid4

import numpy as np
from distributed import Client, Future, wait
from distributed.protocol.pickle import dumps

from helpful.runtime.partitions import Partitions

# A broadcast argument smaller than this is embedded in each task; a larger one gets its own task.
_MAX_INLINE_BYTES = 1 << 14


class ClusterPartitions[T](Partitions[T]):
    """One value per partition: a future, or a value that is still in this process.

    Nothing is scattered: every input is embedded in a task, so the scheduler can recompute any
    value after a worker dies. `workers` has the address of each partition's preferred worker.
    """

    shares_memory = False

    def __init__(self, values: Iterable[Any], client: Client, workers: Iterable[str] = ()) -> None:
        super().__init__(values)
        self.client = client
        self.workers = list(islice(cycle(workers or _list_worker_slots(client)), len(self)))

    @property
    def concurrency(self) -> int:
        return len(_list_worker_slots(self.client))

    @property
    def location(self) -> str:
        return self.client.id

    def with_n_jobs(self, n_jobs: int) -> ClusterPartitions[T]:
        return self

    def map[U](self, function: Callable[..., U], *arguments: Any) -> ClusterPartitions[U]:
        task_inputs = [
            [_serialize(value) for value in argument.values]
            if isinstance(argument, Partitions)
            else [self._broadcast(argument)] * len(self)
            for argument in (function, self, *arguments)
        ]
        tasks = zip(self.workers, *task_inputs, strict=True)
        futures = [self._submit_task(_run_map_task, function, *task) for task in tasks]
        return ClusterPartitions(futures, self.client, self.workers)

    def map_in_caller[U](self, function: Callable[[T], U]) -> ClusterPartitions[U]:
        # Serializing each result at once keeps only one of them in memory twice.
        values = [_SerializedValue(function(value)) for value in self.values]
        return ClusterPartitions(values, self.client, self.workers)

    def spread[U](self, values: Iterable[U]) -> ClusterPartitions[U]:
        return ClusterPartitions(values, self.client)

    def distribute[U](self, values: Iterable[U]) -> ClusterPartitions[U]:
        return ClusterPartitions(values, self.client, self.workers)

    def take(self, indices: slice | Sequence[int]) -> ClusterPartitions[T]:
        selected = np.arange(len(self))[indices]
        workers = [self.workers[index] for index in selected]
        return ClusterPartitions([self.values[index] for index in selected], self.client, workers)

    def merge_adjacent[U](
        self, merge: Callable[[Sequence[T]], U], count: int
    ) -> ClusterPartitions[U]:
        groups = np.array_split(np.arange(len(self)), min(count, len(self)))
        workers = list(islice(cycle(_list_worker_slots(self.client)), len(groups)))
        return self._merge_groups(merge, groups, workers)

    def transpose(self, target: ClusterPartitions) -> ClusterPartitions[list]:
        # One bundle for each pair of workers, so the task count is not the product of the lengths.
        sources = self._group_by_worker()
        futures: dict[int, Future] = {}
        source_order = np.argsort(np.concatenate(list(sources.values())))
        for target_worker, indices in target._group_by_worker().items():
            select = partial(_select_entries, indices.tolist())
            bundles = self._merge_groups(select, list(sources.values()), list(sources))
            for index in indices.tolist():
                merge = _serialize(partial(_collect_entries, index, source_order))
                futures[index] = self._submit_task(
                    _run_merge_task, _collect_entries, target_worker, merge, *bundles.values
                )
        ordered_futures = [futures[index] for index in range(len(target))]
        return ClusterPartitions(ordered_futures, self.client, target.workers)

    def wait(self) -> ClusterPartitions[T]:
        wait(self.values)
        return self

    def gather(self) -> list[T]:
        futures = [value for value in self.values if isinstance(value, Future)]
        results = iter(self.client.gather(futures))
        return [
            next(results) if isinstance(value, Future) else _deserialize(value)
            for value in self.values
        ]

    def sum(self) -> T:
        groups = self._group_by_worker()
        sums = self._merge_groups(_sum_values, list(groups.values()), list(groups))
        return _sum_values(sums.gather())

    def _group_by_worker(self) -> dict[str, np.ndarray]:
        """Return the indices of each worker's partitions."""
        workers = np.array(self.workers)
        return {worker: np.flatnonzero(workers == worker) for worker in sorted(set(self.workers))}

    def _merge_groups(
        self, merge: Callable, groups: list[np.ndarray], workers: list[str]
    ) -> ClusterPartitions:
        futures = []
        for group, worker in zip(groups, workers, strict=True):
            inputs = map(_serialize, [merge, *self.take(list(group)).values])
            futures.append(self._submit_task(_run_merge_task, merge, worker, *inputs))
        return ClusterPartitions(futures, self.client, workers)

    def _broadcast(self, value: Any) -> Any:
        serialized = _serialize(value)
        if len(serialized.payload) < _MAX_INLINE_BYTES:
            return serialized
        return self.client.submit(_deserialize, serialized, key=f"broadcast-{uuid4().hex}")

    def _submit_task(self, runner: Callable, function: Any, worker: str, *inputs: Any) -> Future:
        """Submit `runner(*inputs)`, preferably to `worker`, with a key named after `function`."""
        key = f"{getattr(function, '__name__', 'task').strip('_<>')}-{uuid4().hex}"
        return self.client.submit(
            runner, *inputs, key=key, workers=[worker], allow_other_workers=True
        )


class _SerializedValue:
    """A pickled snapshot of a task argument, which Dask does not traverse in search of keys."""

    def __init__(self, value: Any) -> None:
        self.payload = dumps(value)


def _list_worker_slots(client: Client) -> list[str]:
    """Return each worker's address once per thread, waiting until there is a worker."""
    while not (thread_counts := client.nthreads()):
        client.wait_for_workers(1)
    return [address for address, count in sorted(thread_counts.items()) for _ in range(count)]


def _sum_values[T](values: Sequence[T]) -> T:
    return reduce(operator.add, values)


def _select_entries(indices: list[int], values: Sequence[Sequence]) -> dict[int, list]:
    return {index: [value[index] for value in values] for index in indices}


def _collect_entries(index: int, order: np.ndarray, bundles: Sequence[dict[int, list]]) -> list:
    entries = [entry for bundle in bundles for entry in bundle[index]]
    return [entries[position] for position in order]


def _serialize(value: Any) -> Any:
    return value if isinstance(value, Future | _SerializedValue) else _SerializedValue(value)


def _deserialize(value: Any) -> Any:
    return pickle.loads(value.payload) if isinstance(value, _SerializedValue) else value


def _run_map_task(*inputs: Any) -> Any:
    function, *arguments = map(_deserialize, inputs)
    return function(*arguments)


def _run_merge_task(*inputs: Any) -> Any:
    merge, *values = map(_deserialize, inputs)
    return merge(values)
