"""Checks of new reviews against those that an estimator was fitted on."""

import warnings
from collections.abc import Collection, Iterable

import numpy as np

from helpful.corpus.ratings import find_rating_scale
from helpful.errors import InputError, InputWarning
from helpful.schema import SIDE_PREFIXES

_USUAL_MAXIMA = np.array([1, 5, 10, 100, np.inf])
_MIN_FITTED_RATINGS = 20
_MAX_OUTLIER_SHARE = 0.1
_MAX_CHANCE = 1e-9
_MIN_LOW_RATINGS = 50  # Fewer low ratings of 10 may be a selection, and not ratings of 5.
_MAX_GAP_DAYS = 25 * 365.0


def check_columns(expected: Iterable[str], actual: Collection[str]) -> None:
    """Raise `InputError` if one of the `expected` columns is not among the `actual` ones."""
    missing = [name for name in expected if name not in actual]
    if not missing:
        return
    if missing[0] == "text":
        raise InputError(
            "the reviews have no 'text' column; "
            'to use another, read them with `columns={"text": "NAME"}`'
        )
    remedy = "add it"
    if missing[0].startswith(SIDE_PREFIXES):
        remedy = f"join the table of {missing[0].partition('__')[0]}s again"
    others = f" (nor {', '.join(map(repr, missing[1:]))})" if missing[1:] else ""
    raise InputError(
        f"the reviews have no column {missing[0]!r}{others}, which the model was fitted with; "
        f"{remedy}, or pass a column of nulls if the values are unknown"
    )


def check_rating_scale(fitted: np.ndarray, ratings: np.ndarray) -> None:
    """Raise `InputError` if `ratings` are on another scale than the `fitted` ratings.

    A few outliers pass, and so does a small batch that is all high or all low.
    """
    fitted, ratings = fitted[~np.isnan(fitted)], ratings[~np.isnan(ratings)]
    if len(fitted) < _MIN_FITTED_RATINGS or not len(ratings):
        return
    fitted = np.sort(fitted)
    fitted_low, fitted_high = fitted[len(fitted) // 100], fitted[-1 - len(fitted) // 100]
    high = np.sort(ratings)[-1 - len(ratings) // 100]
    fitted_maximum, maximum = _USUAL_MAXIMA[_USUAL_MAXIMA.searchsorted([fitted_high, high])]
    limit = min(fitted_maximum, max(2 * fitted_high, 5))
    is_larger = np.mean(ratings > limit) > _MAX_OUTLIER_SHARE
    low_share = (fitted.searchsorted(high, "right") + 1) / (len(fitted) + 1)
    is_improbable = (
        low_share < 0.8
        and low_share ** len(ratings) < _MAX_CHANCE
        and ratings.min() < high
        and (len(ratings) >= _MIN_LOW_RATINGS or fitted_maximum >= 5 * maximum)
    )
    is_smaller = maximum < fitted_maximum and (is_improbable or 0 < high < fitted_low / 3)
    if is_larger or is_smaller:
        raise InputError(
            "the column 'rating' runs from {:g} to {:g}, but the model was fitted on ratings from "
            "{:g} to {:g}; convert them, or refit".format(
                ratings.min(), ratings.max(), *find_rating_scale(fitted)
            )
        )


def clear_implausible_dates(time: np.ndarray, stored_time: np.ndarray | None = None) -> np.ndarray:
    """Return `time` with NaN for dates that a gap of 25 years separates from the median date."""
    days = time if stored_time is None else np.concatenate([stored_time, time])
    if not len(days) or not np.fmax.reduce(days) - np.fmin.reduce(days) > _MAX_GAP_DAYS:
        return time
    days = np.sort(days[~np.isnan(days)])
    gaps = np.flatnonzero(np.diff(days) > _MAX_GAP_DAYS) + 1
    segment = np.split(days, gaps)[gaps.searchsorted((len(days) - 1) // 2, "right")]
    is_implausible = (time < segment[0]) | (time > segment[-1])
    if not is_implausible.any():
        return time
    warnings.warn(
        f"time is over 25 years from the other reviews' in {is_implausible.sum():,} of "
        f"{len(time):,} rows, first in row {is_implausible.argmax() + 1:,}; it counts as missing",
        InputWarning,
        stacklevel=2,
    )
    return np.where(is_implausible, np.nan, time)
