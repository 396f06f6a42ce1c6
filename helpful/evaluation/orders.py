"""The sort orders that sites use. Their scores rank reviews, and predict no value."""

from typing import Any

import numpy as np
import pandas as pd

from helpful.corpus.encoding import Corpus
from helpful.corpus.votes import Votes
from helpful.errors import InputError
from helpful.features.base import ReviewEstimator
from helpful.schema import HALF_WEIGHT_VOTES

_WILSON_Z = 1.96  # The normal quantile of a 95% interval.


class Order(ReviewEstimator):
    """An estimator without fitted state. A review with a higher score comes first."""

    def _fit(self, corpus: Corpus) -> None:
        pass


class NewestFirst(Order):
    """Score each review by its date, in days since 1970. Undated reviews come last."""

    def predict(self, X: Any) -> np.ndarray:
        """Return the scores."""
        return _fill_missing_scores(self._encode(X).table.time)


class LongestFirst(Order):
    """Score each review by its word count, including the title."""

    def predict(self, X: Any) -> np.ndarray:
        """Return the scores."""
        return self._encode(X).table.length.astype(float)


def compute_vote_orders(votes: Votes) -> dict[str, np.ndarray]:
    """Return the scores of the orders that sort by votes. Counts have only "most-votes"."""
    helpful = np.nan_to_num(votes.helpful)
    if votes.total is None:
        return {"most-votes": helpful}
    total = np.nan_to_num(votes.total)
    prior_mean = (helpful.sum() + 1) / (total.sum() + 2)
    return {
        "most-votes": helpful,
        "wilson": _compute_wilson_lower_bound(helpful, total),
        "bayesian-mean": (helpful + HALF_WEIGHT_VOTES * prior_mean) / (total + HALF_WEIGHT_VOTES),
    }


def convert_scores(name: str, values: Any, row_count: int) -> np.ndarray:
    """Return a caller's order as finite floats, with missing values last."""
    if np.shape(values) != (row_count,):
        raise InputError(
            f"{name} must be an estimator, or a score for each of the {row_count:,} reviews; "
            f"got shape {np.shape(values)}"
        )
    try:
        scores = pd.to_numeric(pd.Series(np.asarray(values))).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    return _fill_missing_scores(scores)


def _compute_wilson_lower_bound(helpful: np.ndarray, total: np.ndarray) -> np.ndarray:
    variance = helpful * (total - helpful) / np.maximum(total, 1)
    margin = _WILSON_Z * np.sqrt(variance + _WILSON_Z**2 / 4)
    # Exactly 0 without a helpful vote, so that rounding breaks no tie.
    return np.where(helpful > 0, (helpful + _WILSON_Z**2 / 2 - margin) / (total + _WILSON_Z**2), 0)


def _fill_missing_scores(scores: np.ndarray) -> np.ndarray:
    """Return finite scores in the same order, with NaN below every other value."""
    limit = float(np.finfo(np.float32).max)
    return np.nan_to_num(scores, nan=-limit, posinf=limit, neginf=-limit)
