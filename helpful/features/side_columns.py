"""Numeric encoding of the `user__` and `item__` columns, and their stored values per owner."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.utils import check_scalar

from helpful.corpus.encoding import Corpus
from helpful.errors import InputError
from helpful.features.aggregates import compute_nanmean, fill_missing
from helpful.features.profile_leaks import find_leaking_columns, is_vote_column
from helpful.features.validation import check_names
from helpful.persistence.validation import check_array, check_equal, check_sorted, check_type
from helpful.runtime.hashing import find_indices
from helpful.text import hash_strings

CATEGORY_COLUMN = "item__categories"
MAX_LABELS = 2000
_MIN_OWNER_COUNT = 3  # Labels of fewer users or items are dropped, except in CATEGORY_COLUMN.
_MAX_MAGNITUDE = 1e30  # Keeps the product of a value and an age within float32.
_NUMERIC_KINDS = ("boolean", "integer", "floating", "decimal", "date", "datetime", "datetime64")


@dataclass(frozen=True, eq=False)
class Profiles:
    """The side columns of users or of items. A text column holds comma-separated labels.

    A row's own values take precedence over stored values, except in `vote_columns`. A vote total
    depends on which reviews were read with the row, so a known owner keeps its stored total.
    """

    owner: str  # "user" or "item".
    numeric_columns: list[str]
    vote_columns: list[str]  # The numeric columns that are derived from vote totals.
    leaking_columns: list[str]  # Those that an update found to hold own votes: stored values only.
    labels: list[tuple[str, str]]  # (column, label) pairs, by descending owner count.
    keys: np.ndarray  # The sorted hashes of the known owners.
    values: np.ndarray  # float32; a row per key, then a row of NaN for unknown owners.
    label_matrix: sparse.csr_array  # bool; a row per key, then an empty row for unknown owners.

    @classmethod
    def fit(cls, corpus: Corpus, owner: str) -> Profiles:
        """Select the numeric columns and frequent labels of `owner`, and store their values.

        A column that includes the votes in `corpus` is left out.
        """
        side, numeric_columns, label_counts = corpus.side, [], []
        names = [name for name in side if name.startswith(f"{owner}__") and side[name].count()]
        for name in sorted(set(names).difference(find_leaking_columns(corpus, owner, names))):
            if pd.api.types.infer_dtype(side[name]) in _NUMERIC_KINDS:
                numeric_columns.append(name)
            else:
                label_counts += _count_labels(side[name], getattr(corpus.table, owner))
        labels = [(name, label) for _, name, label in sorted(label_counts)[:MAX_LABELS]]
        empty_profiles = cls(
            owner=owner,
            numeric_columns=numeric_columns,
            vote_columns=list(filter(is_vote_column, numeric_columns)),
            leaking_columns=[],
            labels=labels,
            keys=np.empty(0, np.uint64),
            values=np.full((1, len(numeric_columns)), np.nan, np.float32),
            label_matrix=sparse.csr_array((1, len(labels)), dtype=bool),
        )
        return empty_profiles._merge_corpus(corpus)

    def upsert(self, corpus: Corpus) -> Profiles:
        """Return these profiles merged with those in `corpus`."""
        names = [name for name in self.numeric_columns if name not in self.leaking_columns]
        leaking_columns = self.leaking_columns + find_leaking_columns(corpus, self.owner, names)
        return replace(self, leaking_columns=leaking_columns)._merge_corpus(corpus)

    def _merge_corpus(self, corpus: Corpus) -> Profiles:
        if not any(name in corpus.side for name in (*self.numeric_columns, *self._label_indexes)):
            return self
        owners = getattr(corpus.table, self.owner)
        row_indices = np.flatnonzero(owners != 0)
        keys = np.union1d(self.keys, owners[row_indices])
        key_indices = find_indices(keys, owners[row_indices])
        stored_indices = np.append(find_indices(self.keys, keys), -1)
        values = self.values[stored_indices]
        for index, name in enumerate(self.numeric_columns):
            minima, maxima = np.full((2, len(values)), np.nan, np.float32)
            row_values = self._read_numbers(corpus.side, name)[row_indices]
            np.fmin.at(minima, key_indices, row_values)
            np.fmax.at(maxima, key_indices, row_values)
            if name in self.vote_columns:
                # Conflicting totals come from different files, and each includes the other's votes.
                maxima[minima != maxima] = np.nan
            values[:, index] = self._merge_values(name, values[:, index], maxima)
        row_count = len(row_indices)
        membership = sparse.csr_array(
            (np.ones(row_count, bool), (key_indices, np.arange(row_count))),
            (len(values), row_count),
        )
        new_labels = membership @ self._read_labels(corpus.side)[row_indices]
        label_matrix = _coalesce_rows(new_labels, self.label_matrix[stored_indices])
        return replace(self, keys=keys, values=values, label_matrix=label_matrix)

    def remove(self, keys: np.ndarray) -> Profiles:
        """Return these profiles without those of the owners whose hashes are `keys`."""
        is_retained = ~np.isin(self.keys, keys)
        indices = np.flatnonzero(np.append(is_retained, True))
        values, label_matrix = self.values[indices], self.label_matrix[indices]
        return replace(self, keys=self.keys[is_retained], values=values, label_matrix=label_matrix)

    def build_numeric_matrix(self, corpus: Corpus) -> np.ndarray:
        """Return each review's `numeric_columns`, as float32 with NaN where unknown."""
        values = self.values[find_indices(self.keys, getattr(corpus.table, self.owner))]
        for index, name in enumerate(self.numeric_columns):
            row_values = self._read_numbers(corpus.side, name)
            values[:, index] = self._merge_values(name, values[:, index], row_values)
        return values

    def build_label_matrix(self, corpus: Corpus) -> sparse.csr_array:
        """Return a boolean matrix with a row per review and a column per entry of `labels`."""
        stored = self.label_matrix[find_indices(self.keys, getattr(corpus.table, self.owner))]
        return _coalesce_rows(self._read_labels(corpus.side), stored)

    def validate_state(self) -> None:
        check_type("owner", self.owner, str)
        check_names("numeric_columns", self.numeric_columns)
        check_names("vote_columns", self.vote_columns, self.numeric_columns)
        check_names("leaking_columns", self.leaking_columns, self.numeric_columns)
        check_type("labels", self.labels, list)
        for pair in self.labels:
            check_type("each of labels", pair, tuple)
            check_equal("the types in each of labels", tuple(map(type, pair)), (str, str))
        check_sorted("keys", check_array("keys", self.keys, np.uint64, (None,)))
        row_count = len(self.keys) + 1
        shape = row_count, len(self.numeric_columns)
        check_array("values", self.values, np.float32, shape, allow_nan=True)
        check_type("label_matrix", self.label_matrix, sparse.csr_array)
        check_equal("label_matrix.shape", self.label_matrix.shape, (row_count, len(self.labels)))
        check_array("label_matrix.data", self.label_matrix.data, np.bool_, (None,))

    @cached_property
    def category_indices(self) -> np.ndarray:
        """The indices in `labels` of the item categories."""
        return np.flatnonzero([name == CATEGORY_COLUMN for name, _ in self.labels])

    def _merge_values(self, name: str, stored: np.ndarray, new: np.ndarray) -> np.ndarray:
        return fill_missing(stored, new) if name in self.vote_columns else fill_missing(new, stored)

    def _read_numbers(self, side: pd.DataFrame, name: str) -> np.ndarray:
        if name not in side or name in self.leaking_columns:
            return np.full(len(side), np.nan, np.float32)
        return _read_numeric_column(side, name)

    def _read_labels(self, side: pd.DataFrame) -> sparse.csr_array:
        matrix = sparse.csr_array((len(side), len(self.labels)), dtype=bool)
        for name, (hashes, label_indices) in self._label_indexes.items():
            if name in side:
                row_codes, label_codes, labels = _split_labels(side[name])
                hash_indices = find_indices(hashes, hash_strings(labels))
                is_known = hash_indices >= 0
                coordinates = label_codes[is_known], label_indices[hash_indices[is_known]]
                shape = row_codes.max(initial=0) + 1, len(self.labels)
                entries = np.ones(is_known.sum(), bool), coordinates
                matrix += sparse.csr_array(entries, shape)[row_codes]
        return matrix

    @cached_property
    def _label_indexes(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each text column, the sorted hashes of its labels and their indices in `labels`."""
        hashes = hash_strings([label for _, label in self.labels])
        order = np.argsort(hashes)
        names = np.array([name for name, _ in self.labels], str)[order]
        return {
            str(name): (hashes[order[names == name]], order[names == name])
            for name in np.unique(names)
        }


@dataclass(frozen=True, eq=False)
class SideColumns:
    """All side columns as one matrix, which may have no columns."""

    users: Profiles
    items: Profiles
    max_labels: int  # The number of user labels, and of item labels, that get an indicator.

    @classmethod
    def fit(cls, corpus: Corpus, max_labels: int = 16) -> SideColumns:
        return cls(Profiles.fit(corpus, "user"), Profiles.fit(corpus, "item"), max_labels)

    def upsert(self, corpus: Corpus) -> SideColumns:
        """Return the same columns, with the profiles in `corpus` merged in."""
        return replace(self, users=self.users.upsert(corpus), items=self.items.upsert(corpus))

    def remove(self, users: np.ndarray, items: np.ndarray) -> SideColumns:
        """Return the same columns, without the profiles of these user and item hashes."""
        return replace(self, users=self.users.remove(users), items=self.items.remove(items))

    @cached_property
    def names(self) -> list[str]:
        """The column names: `user__fans` for a number, `item__city=Mesa` for a label."""
        names = []
        for profiles in (self.users, self.items):
            names += [*profiles.numeric_columns, *map("=".join, profiles.labels[: self.max_labels])]
        return names

    def compute_means(self) -> dict[str, float]:
        """Return each numeric column's mean over the known users or items."""
        means: dict[str, float] = {}
        for profiles in (self.users, self.items):
            values = compute_nanmean(profiles.values).tolist()
            means |= zip(profiles.numeric_columns, values, strict=True)
        return means

    def build_matrix(self, corpus: Corpus) -> np.ndarray:
        """Return a float32 matrix of shape `(len(corpus), len(names))`; NaN where unknown."""
        blocks = [np.empty((len(corpus), 0), np.float32)]
        for profiles in (self.users, self.items):
            if profiles.numeric_columns:
                blocks.append(profiles.build_numeric_matrix(corpus))
            if profiles.labels and self.max_labels:
                blocks.append(profiles.build_label_matrix(corpus)[:, : self.max_labels].toarray())
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    def validate_state(self) -> None:
        for owner, profiles in (("user", self.users), ("item", self.items)):
            check_type(f"{owner}s", profiles, Profiles)
            check_equal(f"{owner}s.owner", profiles.owner, owner)
        check_scalar(self.max_labels, "max_labels", int, min_val=0)


def _coalesce_rows(primary: sparse.csr_array, fallback: sparse.csr_array) -> sparse.csr_array:
    """Return the rows of `primary`, with each empty row replaced by that of `fallback`."""
    is_empty = np.diff(primary.indptr) == 0
    row_indices = np.arange(len(is_empty)) + len(is_empty) * is_empty
    return sparse.vstack([primary, fallback], "csr")[row_indices]


def _read_numeric_column(side: pd.DataFrame, name: str) -> np.ndarray:
    """Return a column as float32, with dates in days since 1970."""
    column = pa.array(side[name], from_pandas=True)
    try:
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            column = column.cast(pa.date32()).cast(pa.int32())
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        raise InputError(
            f"the column {name!r} must hold numbers, as it did in training; got {column.type}"
        ) from None
    return np.where(np.abs(values) < _MAX_MAGNITUDE, values, np.nan).astype(np.float32)


def _split_labels(column: pd.Series) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Dictionary-encode `column`, and split each distinct value into labels.

    Return each row's dictionary code, each label's dictionary code, and the labels.
    """
    values = pa.array(column, from_pandas=True)
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if pa.types.is_list(values.type):
        values = pc.binary_join(values.cast(pa.list_(pa.string())), ",")
    elif pa.types.is_nested(values.type):
        raise InputError(
            f"the column {column.name!r} must hold numbers, dates, text or lists; got {values.type}"
        )
    encoded = values.cast(pa.large_string()).fill_null("").dictionary_encode()
    label_lists = pc.split_pattern(encoded.dictionary, ",")
    labels = pc.utf8_trim_whitespace(label_lists.flatten())
    return encoded.indices.to_numpy(), pc.list_parent_indices(label_lists).to_numpy(), labels


def _count_labels(column: pd.Series, owners: np.ndarray) -> list[tuple[int, str, str]]:
    """Return the frequent labels of `column` as sortable `(-owner_count, column name, label)`."""
    row_codes, label_codes, labels = _split_labels(column)
    distinct_rows = pd.DataFrame({"code": row_codes, "owner": owners}).drop_duplicates()
    owner_counts = pd.Series(np.bincount(distinct_rows.code)[label_codes])
    counts = owner_counts.groupby(labels.to_pandas()).sum().drop("", errors="ignore")
    min_count = 1 if column.name == CATEGORY_COLUMN else _MIN_OWNER_COUNT
    frequent = counts[counts >= min_count].nlargest(MAX_LABELS)
    return [(-count, str(column.name), str(label)) for label, count in frequent.items()]
