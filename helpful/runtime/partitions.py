"""Map and reduce over the partitions of a table.

Every fit is written against `Partitions`. This implementation holds a list and runs on threads;
`helpful.distributed` schedules the same functions on a Dask cluster. A mapped function must be
picklable and must not mutate its arguments, so that a worker can run it more than once.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from helpful.runtime.threads import get_thread_count, map_threads


class Partitions[T]:
    """One value per partition of a table, held in this process."""

    shares_memory = True  # Whether a task reads its arguments without a copy.

    def __init__(self, values: Iterable[T], n_jobs: int | None = None) -> None:
        self.values = list(values)
        self.n_jobs = n_jobs

    def __len__(self) -> int:
        return len(self.values)

    @property
    def concurrency(self) -> int:
        """The number of partitions that `map` processes at once."""
        return get_thread_count(self.n_jobs)

    @property
    def location(self) -> str:
        """Identifies where tasks run. Only partitions of one location can be mapped together."""
        return "local"

    def with_n_jobs(self, n_jobs: int) -> Partitions[T]:
        """Return the same partitions, mapped on `n_jobs` threads."""
        return Partitions(self.values, n_jobs)

    def map[U](self, function: Callable[..., U], *arguments: Any) -> Partitions[U]:
        """Return `function(value, *arguments)` for each partition, without gathering the results.

        An argument of type `Partitions` supplies one value per call; any other is broadcast.
        """

        def run_partition(index: int) -> U:
            partition_arguments = (
                argument.values[index] if isinstance(argument, Partitions) else argument
                for argument in arguments
            )
            return function(self.values[index], *partition_arguments)

        return self.distribute(map_threads(run_partition, range(len(self)), self.n_jobs))

    def map_in_caller[U](self, function: Callable[[T], U]) -> Partitions[U]:
        """Like `map`, for values that are still in this process, where `function` then runs."""
        return self.map(function)

    def spread[U](self, values: Iterable[U]) -> Partitions[U]:
        """Wrap any number of `values` as new partitions, balanced over this location."""
        return Partitions(values, self.n_jobs)

    def distribute[U](self, values: Iterable[U]) -> Partitions[U]:
        """Wrap `values`, one per partition, as an argument for `map`."""
        return Partitions(values, self.n_jobs)

    def take(self, indices: slice) -> Partitions[T]:
        """Return the partitions at `indices`."""
        return self.distribute(self.values[indices])

    def merge_adjacent[U](self, merge: Callable[[Sequence[T]], U], count: int) -> Partitions[U]:
        """Apply `merge` to groups of consecutive partitions, leaving at most `count` partitions."""
        groups = np.array_split(np.arange(len(self)), min(count, len(self)))
        grouped_values = ([self.values[index] for index in group] for group in groups)
        return self.distribute(grouped_values).map(merge)

    def transpose(self: Partitions[Any], target: Any) -> Partitions[list]:
        """Return, for partition `i` of `target`, the list of `value[i]` over these partitions."""
        return target.distribute(map(list, zip(*self.values, strict=True)))

    def wait(self) -> Partitions[T]:
        """Return these partitions once their tasks have ended."""
        return self

    def gather(self) -> list[T]:
        """Return the values in partition order."""
        return self.values

    def sum(self) -> T:
        """Return the sum of the values."""
        return reduce(operator.add, self.gather())
