"""The columns that `extra_features` names, as finite float32 features."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import FOLD_COUNT, Table
from helpful.errors import InputError
from helpful.features.aggregates import (
    INCLUDED_FOLDS,
    compute_fold_means,
    compute_shrunk_mean,
    stack_columns,
    sum_included_folds,
    sum_votes_by_fold,
)
from helpful.features.validation import check_names
from helpful.persistence.validation import check_array, check_sorted, check_type
from helpful.runtime.hashing import find_indices
from helpful.schema import FEATURE_PREFIX
from helpful.text import hash_strings

_MISSING_LABELS = ("nan", "nat", "na", "n/a", "null", "none")
_BOOLEAN_LABELS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_BOOLEAN_INITIALS = {"t": "1", "y": "1", "f": "0", "n": "0"}  # Distinct labels in a category.
_MIN_PARSED_SHARE = 0.95  # A column is numeric if this share of its values are numbers or dates.
_MIN_CHECKED_VALUES = 20  # With fewer values, those that do not parse are always read as missing.
_KNOT_COUNT = 257
_MAX_INDICATORS, _MIN_INDICATOR_ROWS = 16, 5
_MAX_CATEGORIES = 200_000
_PRIOR_WEIGHT = 3.0  # In reviews: shrinks a category's mean `y` toward the global mean.


@dataclass(frozen=True, eq=False)
class NumericColumn:
    """A column of numbers, booleans or dates, encoded as its quantile in the fitted table.

    A quantile is bounded, so heavy tails and later dates cannot distort a linear model.
    """

    name: str
    is_date: bool
    knots: np.ndarray  # Strictly increasing values; dates are in days since 1970.
    quantiles: np.ndarray  # The feature's value at each knot, from 0 to 1.
    fill_value: float  # The feature's value for a missing input.
    has_missing: bool  # Whether the fitted table had missing values, which get an indicator.

    @classmethod
    def fit(cls, name: str, values: np.ndarray, is_date: bool) -> NumericColumn:
        """Fit on float `values`, with NaN where missing."""
        known = np.sort(values[~np.isnan(values)])
        has_missing = len(known) < len(values)
        knots = np.unique(known[np.linspace(0, len(known) - 1, _KNOT_COUNT).astype(int)])
        ranks = known.searchsorted(knots) + known.searchsorted(knots, "right")
        quantiles = (ranks - ranks[0]) / max(np.ptp(ranks), 1)
        fill_value = float(np.interp(known, knots, quantiles).mean())
        return cls(name, is_date, knots, quantiles, fill_value, has_missing)

    def list_feature_names(self) -> list[str]:
        return [self.name, f"{self.name}:missing"] if self.has_missing else [self.name]

    def compute_features(self, column: pd.Series, excluded_folds: Any) -> list[np.ndarray]:
        """Return an array for each of `list_feature_names`."""
        values, value_count = _parse_numbers(column, self.is_date)
        is_missing = np.isnan(values)
        if value_count >= _MIN_CHECKED_VALUES and (~is_missing).sum() < value_count / 2:
            raise InputError(
                f"the column {self.name.removeprefix(FEATURE_PREFIX)!r} must hold "
                f"{'dates' if self.is_date else 'numbers or booleans'}, as it did in training; "
                f"got {str(column[is_missing].dropna().iloc[-1])[:40]!r}"
            )
        quantiles = np.interp(values, self.knots, self.quantiles)
        feature = np.where(is_missing, self.fill_value, quantiles)
        return [feature, is_missing] if self.has_missing else [feature]

    def validate_state(self) -> None:
        check_type("name", self.name, str)
        check_type("is_date", self.is_date, bool)
        check_type("has_missing", self.has_missing, bool)
        check_sorted("knots", check_array("knots", self.knots, np.float64, (None,)))
        shape = (max(len(self.knots), 1),)
        check_array("knots", self.knots, np.float64, shape)
        check_array("quantiles", self.quantiles, np.float64, shape, low=0, high=1)
        check_array("fill_value", np.array(self.fill_value), np.float64, (), low=0, high=1)


@dataclass(frozen=True, eq=False)
class CategoryColumn:
    """A column of labels, encoded as an indicator for each of the most frequent.

    If other labels recur, each label's frequency and cross-fitted mean `y` are added.
    """

    name: str
    labels: list[str]  # The labels that have an indicator; "" means missing.
    keys: np.ndarray  # The sorted hashes of the recurring labels; empty if all have an indicator.
    row_counts: np.ndarray  # An entry per key, then 0 for unseen labels.
    vote_sums: np.ndarray  # Of `weight * y` and `weight`: (FOLD_COUNT, 2, len(keys) + 1).
    mean_y: np.ndarray  # Indexed by `excluded_folds`.

    @classmethod
    def fit(cls, name: str, column: pd.Series, context: Table) -> CategoryColumn:
        """Fit on `column`, which has an entry for each row of `context`."""
        codes, labels = _encode_labels(column)
        counts = pd.Series(np.bincount(codes, minlength=len(labels))).groupby(labels).sum()
        counts = counts[counts > 1].sort_values(ascending=False, kind="stable")[:_MAX_CATEGORIES]
        frequent = counts.index[counts >= _MIN_INDICATOR_ROWS][:_MAX_INDICATORS].tolist()
        recurring = counts.index.tolist() if len(counts) > len(frequent) else []
        keys = np.unique(hash_strings(recurring))
        key_indices = find_indices(keys, hash_strings(labels.tolist()))[codes] % (len(keys) + 1)
        row_counts = np.bincount(key_indices, minlength=len(keys) + 1)
        vote_sums = sum_votes_by_fold(context, key_indices, len(keys) + 1)
        row_counts[-1] = vote_sums[:, :, -1] = 0
        return cls(name, frequent, keys, row_counts, vote_sums, compute_fold_means(context))

    def list_feature_names(self) -> list[str]:
        suffixes = [f"={label}" if label else ":missing" for label in self.labels]
        suffixes += [":frequency", ":helpfulness"] if len(self.keys) else []
        return [self.name + suffix for suffix in suffixes]

    def compute_features(self, column: pd.Series, excluded_folds: Any) -> list[np.ndarray]:
        """Return an array for each of `list_feature_names`."""
        codes, labels = _encode_labels(column)
        indicator_indices = pd.Index(self.labels, dtype="str").get_indexer(labels)[codes]
        features = [indicator_indices == index for index in range(len(self.labels))]
        if not len(self.keys):
            return features
        key_indices = find_indices(self.keys, hash_strings(labels.tolist()))[codes]
        total, weight = sum_included_folds(self.vote_sums, key_indices, excluded_folds)
        centred_total = total - weight * self.mean_y[excluded_folds]
        helpfulness = compute_shrunk_mean(centred_total, weight, 0, _PRIOR_WEIGHT)
        return [*features, np.log1p(self.row_counts[key_indices]), helpfulness]

    def validate_state(self) -> None:
        check_type("name", self.name, str)
        check_names("labels", self.labels)
        check_sorted("keys", check_array("keys", self.keys, np.uint64, (None,)))
        size = len(self.keys) + 1
        check_array("row_counts", self.row_counts, np.int64, (size,), low=0)
        check_array("vote_sums", self.vote_sums, np.float64, (FOLD_COUNT, 2, size), low=0)
        check_array("mean_y", self.mean_y, np.float64, (len(INCLUDED_FOLDS),))


@dataclass(frozen=True, eq=False)
class ExtraColumns:
    """The encodings of a corpus's `feature__` columns. They change only with a new fit."""

    columns: list[NumericColumn | CategoryColumn]

    @classmethod
    def fit(cls, corpus: Corpus, extra_features: Iterable[str]) -> ExtraColumns:
        """Infer each column's kind from its values, and fit its encoding on the distinct rows."""
        names = sorted({f"{FEATURE_PREFIX}{name}" for name in extra_features})
        if not names:
            return cls([])
        order = corpus.table.get_context_order()
        context = corpus.table.take(order)
        return cls([_fit_column(name, corpus.side[name].iloc[order], context) for name in names])

    @cached_property
    def names(self) -> list[str]:
        """The feature names, such as `feature__playtime` or `feature__platform=linux`."""
        return [name for column in self.columns for name in column.list_feature_names()]

    def compute_features(
        self,
        corpus: Corpus,
        excluded_folds: np.ndarray | int,
        indices: np.ndarray | slice = slice(None),
    ) -> dict[str, np.ndarray]:
        """Return the features of the rows at `indices`, without the votes of `excluded_folds`."""
        features = []
        for column in self.columns:
            if column.name not in corpus.side:
                raise InputError("`extra_features` has changed since the model was fitted")
            values = corpus.side[column.name].iloc[indices]
            features += column.compute_features(values, excluded_folds)
        pairs = zip(self.names, features, strict=True)
        return {name: feature.astype(np.float32) for name, feature in pairs}

    def append_features(
        self,
        matrix: np.ndarray,
        corpus: Corpus,
        excluded_folds: np.ndarray | int,
        indices: np.ndarray | slice = slice(None),
    ) -> np.ndarray:
        """Return `matrix` followed by the columns of `compute_features`."""
        features = self.compute_features(corpus, excluded_folds, indices)
        return np.hstack([matrix, stack_columns(features, self.names, len(matrix))])

    def validate_state(self) -> None:
        check_type("columns", self.columns, list)
        for column in self.columns:
            check_type("each of columns", column, (NumericColumn, CategoryColumn))
        check_names("the feature names of columns", self.names)


def _fit_column(name: str, column: pd.Series, context: Table) -> NumericColumn | CategoryColumn:
    """Return the encoding for the kind of `column`. A categorical dtype is always a category."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        for is_date in (False, True):
            values, value_count = _parse_numbers(column, is_date)
            if (~np.isnan(values)).sum() >= max(_MIN_PARSED_SHARE * value_count, 1):
                return NumericColumn.fit(name, values, is_date)
    return CategoryColumn.fit(name, column, context)


def _encode_labels(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each row's index into the labels, and the labels, which may repeat.

    A value has one label in any dtype: True, 1.0 and " Yes" are all "1". Missing values are "".
    """
    try:
        codes, values = pd.factorize(column)
    except TypeError, NotImplementedError:
        raise InputError(
            f"the column {str(column.name).removeprefix(FEATURE_PREFIX)!r} must hold numbers, "
            "booleans, text or dates; got lists or records"
        ) from None
    labels = pd.Series([*map(str, values), ""], dtype="str").str.strip().str.lower()
    labels = labels.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True).replace(_BOOLEAN_LABELS)
    return codes % len(labels), labels.mask(labels.isin(_MISSING_LABELS), "")


def _parse_numbers(column: pd.Series, is_date: bool) -> tuple[np.ndarray, int]:
    """Return `column` as floats, with NaN where it does not parse, and its non-missing count."""
    if column.dtype.kind in ("M" if is_date else "biufm"):
        codes, value_count = np.arange(len(column)), int(column.count())
    else:
        codes, column = _encode_labels(column)
        value_count = int((column != "").to_numpy()[codes].sum())
        column = column.replace(_BOOLEAN_INITIALS)
        if is_date:
            column = column.where(column.str.match(r"\d{4}-\d\d")).str.upper()
    if is_date:
        dates = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
        column = dates - pd.Timestamp(0, unit="s", tz="UTC")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds() / 86_400
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return np.where(np.abs(values) < 1e300, values, np.nan)[codes], value_count
