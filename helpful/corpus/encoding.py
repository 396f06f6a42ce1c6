"""A frame of reviews, encoded once for every estimator: a narrow table and partitioned tokens."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from helpful.corpus.frames import find_feature_column, find_frame_backend, select_review_columns
from helpful.corpus.identity import compute_keys, compute_text_hashes
from helpful.corpus.leakage import find_vote_columns
from helpful.corpus.table import Table
from helpful.errors import InputError
from helpful.runtime.partitions import Partitions
from helpful.runtime.threads import get_thread_count, map_threads
from helpful.schema import COLUMNS, FEATURE_PREFIX, IMPUTED_VOTES_COLUMN
from helpful.text import Tokens, hash_strings, tokenize

# A partition is small enough for one step on it to take well under a second.
PARTITION_BYTES = 16 << 20
PARTITION_ROWS = 50_000
_MIN_ROWS_PER_THREAD = 500
_BATCH_ROWS = 500_000
_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True)
class FrameSchema:
    """The columns of an encoded frame."""

    columns: tuple[str, ...]  # Those that were read, an extra feature with its prefix.
    input_columns: tuple[str, ...]  # All of them.
    vote_features: frozenset[str]  # The extra features that reveal a review's own votes.


# A partition without its tokens: the table, the side columns and the schema.
type Head = tuple[Table, pd.DataFrame, FrameSchema]


@dataclass(frozen=True)
class Corpus:
    """Encoded reviews. Every estimator accepts one in place of a frame, and skips tokenising."""

    table: Table
    tokens: Partitions[Tokens]
    sizes: tuple[int, ...]  # The row count of each partition.
    side: pd.DataFrame  # The `user__`, `item__` and `feature__` columns, and `votes_imputed`.
    schema: FrameSchema
    is_withdrawn: np.ndarray | None = None  # Where `with_target` got NaN with an explicit weight 0.

    def __len__(self) -> int:
        return len(self.table)

    @property
    def columns(self) -> tuple[str, ...]:
        """The frame's columns that were read."""
        return self.schema.columns

    @classmethod
    def assemble(cls, heads: Sequence[Head], tokens: Partitions[Tokens]) -> Corpus:
        """Concatenate encoded partitions."""
        tables, sides, schemas = zip(*heads, strict=True)
        side = pd.concat(sides, ignore_index=True) if len(sides) > 1 else sides[0]
        vote_features = frozenset().union(*(schema.vote_features for schema in schemas))
        schema = replace(schemas[0], vote_features=vote_features)
        return cls(Table.concatenate(tables), tokens, tuple(map(len, tables)), side, schema)

    def split(self, values: np.ndarray) -> Partitions[np.ndarray]:
        """Split an array with one entry per review into partitions, for `tokens.map`."""
        return self.tokens.distribute(np.split(values, np.cumsum(self.sizes)[:-1]))

    def map_rows(self, step: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """Call `step(tokens, *arguments)` on each partition, and concatenate the results."""
        return np.concatenate(self.tokens.map(step, *arguments).gather())

    def iter_batches(self) -> Iterator[Corpus]:
        """Yield ranges of partitions, each small enough for its features to fit in memory."""
        batch_size = max(_BATCH_ROWS // max(*self.sizes, 1), self.tokens.concurrency)
        offsets = np.cumsum([0, *self.sizes])
        for start in range(0, len(self.sizes), batch_size):
            batch = slice(start, min(start + batch_size, len(self.sizes)))
            rows = slice(offsets[batch.start], offsets[batch.stop])
            table, side = self.table.take(rows), self.side[rows].reset_index(drop=True)
            yield Corpus(table, self.tokens.take(batch), self.sizes[batch], side, self.schema)

    def select(self, mask: np.ndarray) -> Corpus:
        """Return the reviews where `mask` is true."""
        if mask.all():
            return self
        masks = np.split(mask, np.cumsum(self.sizes)[:-1])
        tokens = self.tokens.map(Tokens.take, self.tokens.distribute(map(np.flatnonzero, masks)))
        sizes = tuple(int(each.sum()) for each in masks)
        side = self.side[mask].reset_index(drop=True)
        is_withdrawn = None if self.is_withdrawn is None else self.is_withdrawn[mask]
        return Corpus(self.table.take(mask), tokens, sizes, side, self.schema, is_withdrawn)

    def with_target(self, y: Any, sample_weight: Any = None) -> Corpus:
        """Return the corpus with this target. A row with NaN `y` or zero weight is unvoted."""
        y = self._convert_vector(y, "y", np.nan)
        weight = self._convert_vector(sample_weight, "sample_weight", 1.0)
        if np.isinf(y).any():
            raise InputError("y holds an infinite value")
        is_withdrawn = np.isnan(y) & (weight == 0)
        weight = np.where(np.isnan(y), 0, weight).astype(np.float32)
        if not (np.isfinite(weight) & (weight >= 0)).all():
            raise InputError("sample_weight must be finite and not negative")
        y = np.where(weight > 0, y, np.nan)
        table = replace(self.table, y=y, weight=weight)
        return replace(self, table=table, is_withdrawn=is_withdrawn)

    def _convert_vector(self, values: Any, name: str, default: float) -> np.ndarray:
        if values is None:
            return np.full(len(self), default)
        array = np.asarray(values)
        if array.shape not in ((len(self),), (len(self), 1)):
            raise InputError(f"{name} has shape {array.shape}, but there are {len(self)} reviews")
        return np.where(pd.isna(array), np.nan, array).astype(float).ravel()


def encode_reviews(X: Any, n_jobs: int | None = None, extra_features: Sequence[str] = ()) -> Corpus:
    """Tokenise a pandas, polars or Dask frame of reviews. A `Corpus` is returned unchanged."""
    if isinstance(X, Corpus):
        for name in extra_features if "text" in X.columns else ():
            if f"{FEATURE_PREFIX}{name}" not in X.columns:
                raise InputError(f"the reviews were encoded without {name!r} in `extra_features`")
        return X if n_jobs is None else replace(X, tokens=X.tokens.with_n_jobs(n_jobs))
    if backend := find_frame_backend(X):
        return backend(X, n_jobs, extra_features, with_votes=False).corpus
    return encode_batches([X], n_jobs, extra_features)


def encode_with_target(
    X: Any,
    y: Any,
    sample_weight: Any,
    n_jobs: int | None = None,
    extra_features: Sequence[str] = (),
) -> Corpus:
    """Encode `X` with its target. A lazy frame computes both together, to keep rows aligned."""
    if backend := find_frame_backend(X):
        return backend(
            X, n_jobs, extra_features, with_votes=False, targets=(y, sample_weight)
        ).corpus
    return encode_reviews(X, n_jobs, extra_features).with_target(y, sample_weight)


def encode_batches(
    frames: Iterable[Any], n_jobs: int | None = None, extra_features: Sequence[str] = ()
) -> Corpus:
    """Encode one table that arrives as several frames. No text is retained."""
    encoded = []
    for frame in frames:
        columns = select_review_columns(frame, extra_features)
        schema = FrameSchema(
            tuple(name for name in columns.column_names if name != IMPUTED_VOTES_COLUMN),
            tuple(map(str, frame.columns)),
            _find_vote_features(frame, extra_features),
        )
        if "text" not in schema.columns:
            columns = columns.append_column("text", pa.nulls(len(columns), pa.large_string()))
        partition_count = max(
            min(get_thread_count(n_jobs), len(columns) // _MIN_ROWS_PER_THREAD),
            columns["text"].nbytes // PARTITION_BYTES + 1,
            len(columns) // PARTITION_ROWS + 1,
        )
        offsets = np.linspace(0, len(columns), partition_count + 1).astype(int)
        partitions = [columns[start:stop] for start, stop in pairwise(offsets)]
        encoded += map_threads(partial(_encode_partition, schema), partitions, n_jobs)
    heads, tokens = zip(*encoded, strict=True)
    return Corpus.assemble(heads, Partitions(tokens, n_jobs))


def _find_vote_features(frame: Any, extra_features: Sequence[str]) -> frozenset[str]:
    if not extra_features or "text" not in frame.columns:
        return frozenset()
    names = {find_feature_column(frame, name): name for name in extra_features}
    return frozenset(names[column] for column in find_vote_columns(frame, names))


def _encode_partition(schema: FrameSchema, partition: pa.Table) -> tuple[Head, Tokens]:
    """Encode rows of `select_review_columns`. This is the only step that reads the text."""
    row_count = len(partition)
    columns = {
        name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(partition.column_names, partition.columns, strict=True)
    }

    def hash_column(name: str) -> np.ndarray:
        return hash_strings(columns[name]) if name in columns else np.zeros(row_count, np.uint64)

    def read_numbers(name: str) -> np.ndarray:
        if name not in columns:
            return np.full(row_count, np.nan)
        column = columns[name].view(pa.int64()) if name == "time" else columns[name]
        values = column.to_numpy(zero_copy_only=False).astype(float)
        return np.where(np.isfinite(values), values, np.nan)

    tokens = tokenize(columns["text"], columns.get("title"))
    user, item, review_id = map(hash_column, ("user", "item", "review_id"))
    time = read_numbers("time") / _MICROSECONDS_PER_DAY
    text_hash = compute_text_hashes(tokens)
    key, duplicate_key = compute_keys(review_id, user, item, time, text_hash, tokens)
    table = Table(
        key=key,
        duplicate_key=duplicate_key,
        review_id=review_id,
        text_hash=text_hash,
        user=user,
        item=item,
        rating=read_numbers("rating").astype(np.float32),
        time=time,
        length=np.diff(tokens.offsets).astype(np.int32),
        y=np.full(row_count, np.nan),
        weight=np.zeros(row_count, np.float32),
    )
    side = {name: column.to_pandas() for name, column in columns.items() if name not in COLUMNS}
    return (table, pd.DataFrame(side, index=pd.RangeIndex(row_count)), schema), tokens
