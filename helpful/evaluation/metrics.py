"""Both papers' metrics and two within-item metrics, as functions and as scikit-learn scorers.

Each skips the rows whose `y_true` is NaN or whose `sample_weight` is 0, and returns NaN where it is
undefined. A weight counts as a row's multiplicity, except in `ndcg`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from helpful.errors import InputError
from helpful.evaluation.resamples import ResampledMetrics, RowGroups, ScoredRows
from helpful.ranking.order import PAGE_SIZE

ERROR_METRICS = ("mse", "rmsle")  # Lower is better.
# These depend on the scores' values, so they are undefined for an order such as newest first.
VALUE_METRICS = (*ERROR_METRICS, "squared_correlation")
ITEM_METRICS = ("within_item_spearman", "ndcg")
ORDER_METRICS = ("spearman", "kendall", "decile_lift", "normalised_gini", *ITEM_METRICS)
METRICS = (*VALUE_METRICS, *ORDER_METRICS)


def mse(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the mean squared error."""
    return _compute_metric("mse", y_true, y_pred, sample_weight)


def rmsle(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the root mean squared error of ``log1p``. A negative prediction is clipped to 0."""
    return _compute_metric("rmsle", y_true, y_pred, sample_weight)


def squared_correlation(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the square of Pearson's correlation, which Mukherjee and others call R².

    Unlike scikit-learn's ``r2_score``, it is invariant to the shift, scale and sign of `y_pred`.
    """
    return _compute_metric("squared_correlation", y_true, y_pred, sample_weight)


def spearman(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return Spearman's rank correlation."""
    return _compute_metric("spearman", y_true, y_pred, sample_weight)


def kendall(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return Kendall's tau-b."""
    return _compute_metric("kendall", y_true, y_pred, sample_weight)


def decile_lift(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the mean of `y_true` in the top decile of `y_pred`, over its overall mean.

    Rows that tie at the decile's boundary are included fractionally, so a constant gets 1.
    """
    return _compute_metric("decile_lift", y_true, y_pred, sample_weight)


def normalised_gini(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the Gini coefficient of the predicted order, over that of the ideal order.

    Ties are averaged, so a constant gets 0. For a binary `y_true` this is ``2 * AUC - 1``.
    """
    return _compute_metric("normalised_gini", y_true, y_pred, sample_weight)


def within_item_spearman(
    y_true: Any, y_pred: Any, items: Any, *, sample_weight: Any = None
) -> float:
    """Return the mean of each item's Spearman correlation, weighted by its row count minus one.

    Items with a constant `y_true` are skipped. An item with a constant `y_pred` gets 0.
    """
    return _compute_metric("within_item_spearman", y_true, y_pred, sample_weight, items)


def ndcg(
    y_true: Any, y_pred: Any, items: Any, k: int = PAGE_SIZE, *, sample_weight: Any = None
) -> float:
    """Return the mean NDCG of each item's first `k` reviews, with `y_true` as the gain.

    Items with a constant `y_true` are skipped, and ties in `y_pred` are averaged. A weight below 1
    shrinks the row's gain toward its item's mean; weights above 1 are first divided by the largest.
    """
    return _compute_metric("ndcg", y_true, y_pred, sample_weight, items, k)


@dataclass(frozen=True)
class Scorer:
    """A metric as the `scoring` of a scikit-learn search. It skips unvoted rows.

    Parameters
    ----------
    metric : str
        One of `METRICS`. A search maximises its score, so "mse" and "rmsle" are negated.
        The within-item metrics read the ``item`` column of `X`.
    k : int, default=5
        The depth of "ndcg".
    """

    metric: str
    k: int = PAGE_SIZE

    def __post_init__(self) -> None:
        check_metric_name(self.metric)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        needs_items = self.metric in ITEM_METRICS
        if needs_items and "item" not in getattr(X, "columns", ()):
            raise InputError(f"{self.metric} needs an 'item' column in `X`")
        items = X["item"] if needs_items else None
        value = _compute_metric(self.metric, y, estimator.predict(X), sample_weight, items, self.k)
        return -value if self.metric in ERROR_METRICS else value


def check_metric_name(metric: str) -> None:
    if metric not in METRICS:
        raise ValueError(f"`metric` must be one of {', '.join(METRICS)}; got {metric!r}")


def select_voted_rows(y_true: Any, *predictions: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the mask of the rows with a target, and those rows of each argument."""
    y, *scores = (_to_floats(values) for values in (y_true, *predictions))
    is_voted = ~np.isnan(y)
    for score in scores:
        if len(score) != len(y):
            raise InputError(f"there are {len(score):,} predictions for {len(y):,} reviews")
        if not np.isfinite(score[is_voted]).all():
            raise InputError("a prediction for a voted review is NaN or infinite")
    return is_voted, [values[is_voted] for values in (y, *scores)]


def build_scored_rows(
    y_true: Any,
    predictions: Mapping[str, Any],
    items: Any = None,
    sample_weight: Any = None,
    k: int = PAGE_SIZE,
    log: bool = False,
) -> dict[str, ScoredRows]:
    """Validate the arguments of a metric, and return each prediction's voted rows."""
    check_scalar(k, "k", Integral, min_val=1)
    y = _to_floats(y_true)
    weight = np.ones(len(y)) if sample_weight is None else _to_floats(sample_weight)
    if len(weight) != len(y):
        raise InputError(f"`sample_weight` has {len(weight):,} values for {len(y):,} reviews")
    if not (np.isnan(y) | (np.isfinite(weight) & (weight >= 0))).all():
        raise InputError("`sample_weight` must be finite and non-negative for every voted review")
    y[weight == 0] = np.nan
    is_voted, (y, *scores) = select_voted_rows(y, *predictions.values())
    item_codes = _encode_items(items, len(is_voted))
    groups = RowGroups(item_codes[is_voted])
    return {
        name: ScoredRows(y, score, weight[is_voted], groups, k, log)
        for name, score in zip(predictions, scores, strict=True)
    }


def encode_item_hashes(item_hashes: np.ndarray) -> np.ndarray:
    """Return an integer for each of `Table.item`, independent of row order if all have an item.

    A row without an item gets a code of its own, unless no row has one: then, as in
    `rank_reviews`, the whole table is one item.
    """
    codes = np.unique(item_hashes, return_inverse=True)[1]
    return _isolate_missing(codes, (item_hashes == 0) & item_hashes.any())


def _encode_items(items: Any, row_count: int) -> np.ndarray:
    codes = np.full(row_count, -1) if items is None else pd.factorize(pd.Series(items))[0]
    if len(codes) != row_count:
        raise InputError(f"there are {len(codes):,} items for {row_count:,} reviews")
    return _isolate_missing(codes, codes < 0)


def _isolate_missing(codes: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    return np.where(is_missing, -1 - np.arange(len(codes)), codes)


def _to_floats(values: Any) -> np.ndarray:
    array = np.asarray(values).ravel()
    return np.where(pd.isna(array), np.nan, array).astype(float)


def _compute_metric(
    metric: str, y_true: Any, y_pred: Any, sample_weight: Any, items: Any = None, k: int = PAGE_SIZE
) -> float:
    (rows,) = build_scored_rows(y_true, {metric: y_pred}, items, sample_weight, k).values()
    return float(ResampledMetrics(rows).compute_metric(metric)[0]) if len(rows.y) else np.nan
