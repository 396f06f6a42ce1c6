"""The review table's columns, and the target that its votes give."""

from typing import Any

import numpy as np
import pandas as pd

from helpful.errors import InputError

COLUMNS = ("review_id", "user", "item", "rating", "title", "text", "time")
VOTE_COLUMNS = ("helpful_votes", "total_votes")
# True where the reader replaced blank votes by zeros. Such a zero never replaces stored votes.
IMPUTED_VOTES_COLUMN = "votes_imputed"
# Columns joined from side tables carry these prefixes: `user__fans`, `item__categories`.
SIDE_PREFIXES = ("user__", "item__")
# A column of `extra_features` has this prefix in `Corpus.side`: `feature__has_photo`.
FEATURE_PREFIX = "feature__"
# The votes that a user's or an item's profile may total: `user__helpful_votes`.
PROFILE_VOTES = (*VOTE_COLUMNS, "funny", "cool")
MIN_VOTES = 1
# A share of n votes weighs n / (n + HALF_WEIGHT_VOTES).
HALF_WEIGHT_VOTES = 4


def is_valid_vote(helpful: np.ndarray, total: np.ndarray | None = None) -> np.ndarray:
    """Return where the votes are valid: finite, with `0 <= helpful <= total`."""
    is_valid = np.isfinite(helpful) & (helpful >= 0)
    return is_valid if total is None else is_valid & np.isfinite(total) & (helpful <= total)


def extract_votes(reviews: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a frame's helpful votes and, if it has them, its totals; NaN where not valid."""
    if "helpful_votes" not in reviews.columns:
        raise InputError("the table has no votes to learn from: it needs a helpful_votes column")

    def read_column(name: str) -> np.ndarray:
        column = pd.Series(np.asarray(reviews[name])).astype("Float64")
        return column.to_numpy(float, na_value=np.nan)

    helpful = read_column("helpful_votes")
    total = read_column("total_votes") if "total_votes" in reviews.columns else None
    is_valid = is_valid_vote(helpful, total)
    helpful = np.where(is_valid, helpful, np.nan)
    return helpful, None if total is None else np.where(is_valid, total, np.nan)


def compute_target(helpful: np.ndarray, total: np.ndarray | None, min_votes: int) -> np.ndarray:
    """Return `helpful / total`, NaN below `min_votes` votes; without totals, `helpful`."""
    if total is None:
        return helpful
    return helpful / np.where(total >= max(min_votes, 1), total, np.nan)


def compute_weights(helpful: np.ndarray, total: np.ndarray | None) -> np.ndarray:
    """Return `n / (n + 4)` for a share of `n` votes; 1 for a count, and for unknown votes."""
    if total is None:
        return np.ones(len(helpful))
    return np.nan_to_num(total / (total + HALF_WEIGHT_VOTES), nan=1.0)


def helpfulness(reviews: Any, min_votes: int = MIN_VOTES) -> pd.Series:
    """Return each review's share of helpful votes, or their count in a table without totals.

    The result's ``attrs["target"]`` is "ratio" or "count", which `fit` reads.

    Parameters
    ----------
    reviews : DataFrame
        A pandas or polars frame with ``helpful_votes`` and, optionally, ``total_votes``.
    min_votes : int, default=1
        A share of fewer votes than this is NaN. Counts are not affected.

    Examples
    --------
    >>> import pandas as pd
    >>> helpfulness(pd.DataFrame({"helpful_votes": [6, 0], "total_votes": [8, 0]})).tolist()
    [0.75, nan]
    """
    if hasattr(reviews, "map_partitions"):  # A Dask frame: stay lazy, to keep its row order.
        return reviews.map_partitions(helpfulness, min_votes, meta=("helpfulness", float))
    helpful, total = extract_votes(reviews)
    y = _build_series(compute_target(helpful, total, min_votes), reviews, "helpfulness")
    y.attrs["target"] = "count" if total is None else "ratio"
    return y


def compute_vote_weights(reviews: Any) -> pd.Series:
    """Return the ``sample_weight`` that the commands fit with.

    A share of ``n`` votes weighs ``n / (n + 4)``. A count weighs 1, and so do blank votes, whose
    `helpfulness` is NaN. The weight 0 of an explicit 0 of 0 withdraws stored votes in
    ``partial_fit``.

    Examples
    --------
    >>> import pandas as pd
    >>> votes = pd.DataFrame({"helpful_votes": [3, 0], "total_votes": [4, 0]})
    >>> compute_vote_weights(votes).tolist()
    [0.5, 0.0]
    """
    if hasattr(reviews, "map_partitions"):
        return reviews.map_partitions(compute_vote_weights, meta=("weight", float))
    weights = compute_weights(*extract_votes(reviews))
    if IMPUTED_VOTES_COLUMN in reviews.columns:
        is_imputed = pd.Series(np.asarray(reviews[IMPUTED_VOTES_COLUMN])).isin([True]).to_numpy()
        weights[is_imputed & (weights == 0)] = 1
    return _build_series(weights, reviews, "weight")


def get_target_kind(y: Any) -> str | None:
    """Return "count" if `y` is a count from `helpfulness`, whose values may all be 0 or 1."""
    return "count" if getattr(y, "attrs", {}).get("target") == "count" else None


def _build_series(values: np.ndarray, reviews: Any, name: str) -> pd.Series:
    return pd.Series(
        values, reviews.index if isinstance(reviews, pd.DataFrame) else None, name=name
    )
