"""What a regressor was fitted on, and its error at that time."""

from dataclasses import dataclass
from types import NoneType

import numpy as np

from helpful.corpus.table import Table
from helpful.persistence.validation import check_type


@dataclass(frozen=True)
class FitSummary:
    """Statistics of the fitted table. For format 1, those of the table when it was saved."""

    review_count: int
    voted_count: int  # `count_voted_reviews`.
    first_day: float | None  # In days since 1970.
    last_day: float | None
    mse: float | None  # `compute_error` of the out-of-fold scores; None if it was not recorded.
    bias: float | None
    update_count: (
        int  # The updates since then, or since format 1, that changed a review or its votes.
    )

    @classmethod
    def from_context(
        cls, context: Table, target: str, error: tuple[float, float] | None
    ) -> FitSummary:
        first_day, last_day = find_date_range(context)
        voted_count, (mse, bias) = count_voted_reviews(context, target), error or (None, None)
        return cls(len(context), voted_count, first_day, last_day, mse, bias, update_count=0)

    def validate_state(self) -> None:
        for name in ("review_count", "voted_count", "update_count"):
            check_type(name, getattr(self, name), int)
        for name in ("first_day", "last_day", "mse", "bias"):
            check_type(name, getattr(self, name), (float, NoneType))


def count_voted_reviews(table: Table, target: str) -> int:
    """Return the number of reviews with at least one vote."""
    return int((table.y > 0 if target == "count" else table.voted).sum())


def find_date_range(table: Table) -> tuple[float, float] | tuple[None, None]:
    """Return the first and the last date, in days since 1970."""
    if np.isnan(table.time).all():
        return None, None
    return float(np.nanmin(table.time)), float(np.nanmax(table.time))


def compute_error(scores: np.ndarray, rows: Table, target: str) -> tuple[float, float] | None:
    """Return the weighted mean squared error and mean error of `scores`; None without votes.

    `rows.y` is on the fitted scale, and so is the result: counts are compared as `log1p`.
    """
    if not rows.voted.any():
        return None
    errors = ((np.log1p(scores) if target == "count" else scores) - rows.y)[rows.voted]
    weights = rows.weight[rows.voted].astype(float)
    return float(np.average(errors**2, weights=weights)), float(np.average(errors, weights=weights))
