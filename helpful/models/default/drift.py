"""The bias that a model has shown on the votes that it received after its fit."""

from dataclasses import dataclass, field

import numpy as np

from helpful.corpus.table import Table, fill_missing_dates
from helpful.features.aggregates import INCLUDED_FOLDS
from helpful.persistence.validation import check_array, check_sorted
from helpful.runtime.hashing import find_indices

MAX_ROWS = 3000
_MIN_ROWS = 100
_NOISE_DEVIATIONS = 2.5  # A mean residual within this many standard errors is no drift.


@dataclass(frozen=True, eq=False)
class DriftSample:
    """The newest reviews whose first votes came in an update, and their scores at that time.

    Their votes are read from the context, so later changes and withdrawals take effect.
    """

    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # Sorted.
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # Out of fold.

    def extend(self, keys: np.ndarray, scores: np.ndarray, context: Table) -> DriftSample:
        """Return the sample with these reviews, limited to the newest that `context` holds."""
        keys, first = np.unique(np.append(self.keys, keys), return_index=True)
        indices = find_indices(context.key, keys)
        rows = np.flatnonzero(indices >= 0)
        rows = np.sort(rows[select_newest(context.take(indices[rows]))])
        return DriftSample(keys[rows], np.append(self.scores, scores)[first[rows]])

    def compute_corrections(self, context: Table) -> np.ndarray:
        """Return what to add to a score, for each mask of excluded folds."""
        rows = context.take(find_indices(context.key, self.keys))
        if rows.voted.sum() < _MIN_ROWS:
            return np.zeros(len(INCLUDED_FOLDS))
        residuals = np.nan_to_num(rows.y - self.scores)
        weights = INCLUDED_FOLDS[:, rows.fold] * rows.weight.astype(float)
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        means = (weights * residuals).sum(axis=1)
        variances = np.square(weights * (residuals - means[:, None])).sum(axis=1)
        noise_share = _NOISE_DEVIATIONS**2 * variances / np.maximum(means**2, 1e-30)
        return means * np.maximum(1 - noise_share, 0)

    def validate_state(self) -> None:
        check_sorted("keys", check_array("keys", self.keys, np.uint64, (None,)))
        check_array("scores", self.scores, np.float64, self.keys.shape)


def select_newest(rows: Table) -> np.ndarray:
    """Return the indices of the MAX_ROWS newest of `rows`."""
    return np.lexsort([rows.key, fill_missing_dates(rows.time)])[-MAX_ROWS:]
