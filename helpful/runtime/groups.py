"""Steps in which a row depends only on the rows that share its group: an item's or an author's.

Rows are split into shards by group hash, and a shard is one task of `Partitions`. A step returns
columns with one entry per row, and its result must not depend on the number of shards.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from helpful.runtime.partitions import Partitions

type Columns = dict[str, np.ndarray]

MIN_SHARD_ROWS, MAX_SHARD_ROWS = 5000, 500_000


class Shards:
    """A table's rows, split by the hashes `groups` into a shard for each of `tasks`."""

    def __init__(self, tasks: Partitions, groups: np.ndarray) -> None:
        count = len(tasks)
        # A narrow type selects NumPy's radix sort.
        self._labels = (groups % np.uint64(count)).astype(np.min_scalar_type(count))
        self._rows = tasks.distribute(_split_rows(self._labels, count))

    @classmethod
    def balance(cls, executor: Partitions, groups: np.ndarray) -> Shards:
        """Return enough shards to occupy the location of `executor`."""
        return cls(executor.spread(range(_count_shards(executor, len(groups)))), groups)

    def shuffle(
        self, values: Partitions[np.ndarray], sizes: Sequence[int]
    ) -> Partitions[np.ndarray]:
        """Regroup `values`, consecutive ranges of `sizes` rows, into an argument for `map`."""
        labels = values.distribute(np.split(self._labels, np.cumsum(sizes)[:-1]))
        pieces = values.map(_split_by_label, labels, len(self._rows))
        return pieces.transpose(self._rows).map(np.concatenate)

    def map(self, columns: Columns, step: Callable, *arguments: Any) -> Columns:
        """Return `step(columns, *arguments)`, computed by shard, in this process."""
        pieces = (
            piece
            for rows, results in self._map_rounds(columns, step, *arguments)
            for piece in zip(rows.gather(), results.gather(), strict=True)
        )
        return _merge_rows(pieces, len(self._labels))

    def map_to_partitions(
        self, target: Partitions, sizes: Sequence[int], columns: Columns, step: Callable, *args: Any
    ) -> Partitions[Columns]:
        """Like `map`, but deliver consecutive ranges of `sizes` rows to `target`'s partitions."""
        results = _select_rows(self._rows, columns).map(step, *args)
        pieces = results.map(_split_by_range, self._rows, np.cumsum([0, *sizes]))
        return pieces.transpose(target).map(_merge_rows, target.distribute(sizes))

    def build(self, columns: Columns, step: Callable, *arguments: Any) -> Partitions:
        """Return `step(columns, *arguments)` of each shard, without gathering the results."""
        rounds = self._map_rounds(columns, step, *arguments)
        return self._rows.distribute(value for _, each in rounds for value in each.wait().values)

    def _map_rounds(
        self, columns: Columns, step: Callable, *arguments: Any
    ) -> Iterator[tuple[Partitions[np.ndarray], Partitions]]:
        """Yield the row indices and results of a few shards at a time, which bounds the copies."""
        concurrency = self._rows.concurrency
        for start in range(0, len(self._rows), concurrency):
            batch = slice(start, start + concurrency)
            rows = self._rows.take(batch)
            batch_arguments = (
                each.take(batch) if isinstance(each, Partitions) else each for each in arguments
            )
            yield rows, _select_rows(rows, columns).map(step, *batch_arguments)


class GroupedIndex:
    """The index `build(columns, *arguments)`, in which a query reads only the rows of its group.

    Threads share one index. On a cluster, each shard has its own, which stays on its worker.
    """

    def __init__(
        self,
        executor: Partitions,
        groups: np.ndarray,
        columns: Columns,
        build: Callable,
        *arguments: Any,
    ) -> None:
        if executor.shares_memory:
            self._index = build(columns, *arguments)
        else:
            self._index = Shards.balance(executor, groups).build(columns, build, *arguments)

    def query(
        self, executor: Partitions, groups: np.ndarray, columns: Columns, step: Callable, *args: Any
    ) -> Columns:
        """Return `step(columns, index, *args)` in this process."""
        if not executor.shares_memory:
            return Shards(self._index, groups).map(columns, step, self._index, *args)
        if _count_shards(executor, len(groups)) == 1:
            return step(columns, self._index, *args)
        return Shards.balance(executor, groups).map(columns, step, self._index, *args)

    def query_partitions(
        self,
        target: Partitions,
        sizes: Sequence[int],
        groups: np.ndarray,
        columns: Columns,
        step: Callable,
        *args: Any,
    ) -> Partitions[Columns]:
        """Like `query`, but deliver consecutive ranges of `sizes` rows to `target`'s partitions."""
        if target.shares_memory:
            return target.distribute(split_columns(columns, sizes)).map(step, self._index, *args)
        shards = Shards(self._index, groups)
        return shards.map_to_partitions(target, sizes, columns, step, self._index, *args)


def take_rows(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def split_columns(columns: Columns, sizes: Iterable[int]) -> list[Columns]:
    """Return views of consecutive ranges of rows."""
    return [take_rows(columns, slice(*span)) for span in pairwise(accumulate(sizes, initial=0))]


def _count_shards(executor: Partitions, row_count: int) -> int:
    """Return a multiple of the concurrency, unless the shards would be too small."""
    if row_count < 2 * MIN_SHARD_ROWS:
        return 1
    concurrency = executor.concurrency
    round_count = row_count // (concurrency * MAX_SHARD_ROWS) + 1
    return min(round_count * concurrency, row_count // MIN_SHARD_ROWS)


def _split_rows(labels: np.ndarray, shard_count: int) -> list[np.ndarray]:
    """Return the sorted row indices of each shard."""
    ends = np.bincount(labels, minlength=shard_count).cumsum()
    order = np.argsort(labels, kind="stable").astype(np.min_scalar_type(-len(labels) - 1))
    return np.split(order, ends[:-1])


def _select_rows(rows: Partitions[np.ndarray], columns: Columns) -> Partitions[Columns]:
    return rows.map_in_caller(lambda indices: take_rows(columns, indices.astype(np.intp)))


def _split_by_label(values: np.ndarray, labels: np.ndarray, shard_count: int) -> list[np.ndarray]:
    return [values[rows] for rows in _split_rows(labels, shard_count)]


def _split_by_range(
    result: Columns, rows: np.ndarray, offsets: np.ndarray
) -> list[tuple[np.ndarray, Columns]]:
    """Split a shard's `result` by the range of `offsets` that each of its `rows` is in."""
    bounds = rows.searchsorted(offsets)
    spans = starmap(slice, pairwise(bounds))
    return [
        (rows[span] - offset, take_rows(result, span))
        for span, offset in zip(spans, offsets[:-1], strict=True)
    ]


def _merge_rows(pieces: Iterable[tuple[np.ndarray, Columns]], row_count: int) -> Columns:
    """Return columns of `row_count` rows, from pairs of row indices and the values there."""
    merged: Columns = {}
    for rows, columns in pieces:
        indices = rows.astype(np.intp)
        for name, column in columns.items():
            if name not in merged:
                merged[name] = np.empty((row_count, *column.shape[1:]), column.dtype)
            merged[name][indices] = column
    return merged
