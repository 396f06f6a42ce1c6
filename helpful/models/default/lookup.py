"""The default model's features from its context, computed by item and by author.

The `executor` of each method is any `Partitions` at the location where the lookup was created.
"""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.features.context import CHUNK_ROWS, ContextStatistics, ItemIndex, UserIndex
from helpful.features.timeline import SiteTimeline
from helpful.models.default.features import LEVEL, convert_to_float32
from helpful.models.hmm_lda.chains import get_authors
from helpful.models.hmm_lda.levels import AnnotatedTable, LevelDecoder, LevelModel
from helpful.runtime.groups import Columns, GroupedIndex, take_rows
from helpful.runtime.partitions import Partitions

# Only the fields that a step reads are sent to it.
_ITEM_FIELDS = ("key", "item", "rating", "time", "length")
_USER_FIELDS = ("key", "user", "rating", "time")
_LEVEL_FIELDS = ("key", "user", "duplicate_key", "time", "wording")
_VOTE_FIELDS = ("duplicate_key", "y", "weight")


class ItemLookup:
    """Features from the other reviews of each review's item."""

    def __init__(self, executor: Partitions, context: Table, statistics: ContextStatistics) -> None:
        columns = _select_fields(context, _ITEM_FIELDS + _VOTE_FIELDS)
        arguments = statistics, SiteTimeline(context)
        self._index = GroupedIndex(executor, context.item, columns, _build_item_index, *arguments)

    def compute_context_features(
        self, executor: Partitions, rows: Table, snapshot_day: float
    ) -> Columns:
        columns = _select_fields(rows, _ITEM_FIELDS)
        return self._query(executor, columns, _compute_item_features, snapshot_day)

    def compute_vote_features(
        self, executor: Partitions, rows: Table, excluded_folds: np.ndarray, horizon: np.ndarray
    ) -> Columns:
        columns = _select_fields(rows, _ITEM_FIELDS, excluded_folds=excluded_folds, horizon=horizon)
        return self._query(executor, columns, _compute_item_vote_features)

    def compute_residuals(self, executor: Partitions, table: Table) -> np.ndarray:
        """Return `ItemIndex.compute_residuals` of the voted rows, and 0 for the others."""
        residuals, is_voted = np.zeros(len(table), np.float32), table.voted
        columns = _select_fields(table, ("item", "rating", "time", "duplicate_key", "y"))
        result = self._query(executor, take_rows(columns, is_voted), _compute_residuals)
        residuals[is_voted] = result["residual"]
        return residuals

    def compute_partition_features(
        self, corpus: Corpus, excluded_folds: np.ndarray, snapshot_day: float
    ) -> Partitions[Columns]:
        """Return both kinds of features as float32, next to each partition of the tokens."""
        columns = _select_fields(corpus.table, _ITEM_FIELDS, excluded_folds=excluded_folds)
        step = _map_chunks, _compute_all_item_features, snapshot_day
        groups = corpus.table.item
        return self._index.query_partitions(corpus.tokens, corpus.sizes, groups, columns, *step)

    def _query(
        self, executor: Partitions, columns: Columns, step: Callable, *arguments: float
    ) -> Columns:
        return self._index.query(executor, columns["item"], columns, _map_chunks, step, *arguments)


class AuthorLookup:
    """Features and levels from the other reviews of each review's author."""

    def __init__(
        self,
        executor: Partitions,
        context: AnnotatedTable,
        statistics: ContextStatistics,
        level_model: LevelModel,
    ) -> None:
        names = *_USER_FIELDS, *_LEVEL_FIELDS, *_VOTE_FIELDS, "length", "residual"
        columns, arguments = _select_fields(context, names), (statistics, level_model)
        authors = get_authors(context)
        self._index = GroupedIndex(executor, authors, columns, _build_author_index, *arguments)

    def compute_context_features(self, executor: Partitions, rows: Table) -> Columns:
        return self._query(executor, rows, _USER_FIELDS, 0, _map_chunks, _compute_user_features)

    def compute_vote_features(
        self, executor: Partitions, rows: Table, excluded_folds: np.ndarray
    ) -> Columns:
        step = _map_chunks, _compute_user_vote_features
        return self._query(executor, rows, _USER_FIELDS, excluded_folds, *step)

    def decode_levels(
        self, executor: Partitions, rows: AnnotatedTable, excluded_folds: np.ndarray | int
    ) -> np.ndarray:
        return self._query(executor, rows, _LEVEL_FIELDS, excluded_folds, _decode_levels)[LEVEL]

    def compute_partition_features(
        self, corpus: Corpus, excluded_folds: np.ndarray
    ) -> Partitions[Columns]:
        """Return both kinds of features as float32, next to each partition of the tokens."""
        columns = _select_fields(corpus.table, _USER_FIELDS, excluded_folds=excluded_folds)
        groups, step = get_authors(corpus.table), (_map_chunks, _compute_all_user_features)
        return self._index.query_partitions(corpus.tokens, corpus.sizes, groups, columns, *step)

    def _query(
        self,
        executor: Partitions,
        rows: Table,
        names: Iterable[str],
        excluded_folds: np.ndarray | int,
        *step: Callable,
    ) -> Columns:
        masks = np.full(len(rows), excluded_folds, np.uint8)
        columns = _select_fields(rows, names, excluded_folds=masks)
        return self._index.query(executor, get_authors(rows), columns, *step)


class LookupCache[T](dict[str, T]):
    """A lookup for each `Partitions.location`. A copy is empty, because it may hold futures."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


class _AuthorIndex(NamedTuple):
    users: UserIndex
    levels: LevelDecoder


def _select_fields(table: Table, names: Iterable[str], **other_columns: np.ndarray) -> Columns:
    return {name: getattr(table, name) for name in names} | other_columns


def _build_table(columns: Columns) -> AnnotatedTable:
    """Return a table of `columns`. Each absent field is a view of one zero."""
    absent = np.broadcast_to(np.uint8(0), len(columns["time"]))
    return AnnotatedTable(*(columns.get(field.name, absent) for field in fields(AnnotatedTable)))


def _build_item_index(
    columns: Columns, statistics: ContextStatistics, site_timeline: SiteTimeline
) -> ItemIndex:
    return ItemIndex(_build_table(columns), statistics, site_timeline)


def _build_author_index(
    columns: Columns, statistics: ContextStatistics, level_model: LevelModel
) -> _AuthorIndex:
    context = _build_table(columns)
    return _AuthorIndex(UserIndex(context, statistics), LevelDecoder(level_model, context))


def _map_chunks(columns: Columns, index: object, step: Callable, *arguments: float) -> Columns:
    """Concatenate `step(chunk, index, *arguments)` over chunks of CHUNK_ROWS rows."""
    starts = range(0, len(columns["time"]) or 1, CHUNK_ROWS)
    chunks = (take_rows(columns, slice(start, start + CHUNK_ROWS)) for start in starts)
    first, *others = (step(chunk, index, *arguments) for chunk in chunks)
    if not others:
        return first
    return {name: np.concatenate([each[name] for each in (first, *others)]) for name in first}


def _compute_item_features(columns: Columns, index: ItemIndex, snapshot_day: float) -> Columns:
    return index.compute_context_features(_build_table(columns), snapshot_day)


def _compute_item_vote_features(columns: Columns, index: ItemIndex) -> Columns:
    rows, horizon = _build_table(columns), columns.get("horizon")
    return index.compute_vote_features(rows, columns["excluded_folds"], horizon)


def _compute_all_item_features(columns: Columns, index: ItemIndex, snapshot_day: float) -> Columns:
    features = _compute_item_features(columns, index, snapshot_day)
    return convert_to_float32(features | _compute_item_vote_features(columns, index))


def _compute_residuals(columns: Columns, index: ItemIndex) -> Columns:
    return {"residual": index.compute_residuals(_build_table(columns))}


def _compute_user_features(columns: Columns, index: _AuthorIndex) -> Columns:
    return index.users.compute_context_features(_build_table(columns))


def _compute_user_vote_features(columns: Columns, index: _AuthorIndex) -> Columns:
    return index.users.compute_vote_features(_build_table(columns), columns["excluded_folds"])


def _compute_all_user_features(columns: Columns, index: _AuthorIndex) -> Columns:
    features = _compute_user_features(columns, index)
    return convert_to_float32(features | _compute_user_vote_features(columns, index))


def _decode_levels(columns: Columns, index: _AuthorIndex) -> Columns:
    return {LEVEL: index.levels.decode(_build_table(columns), columns["excluded_folds"])}
