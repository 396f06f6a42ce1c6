"""The rating scale of a table, and which ratings are critical or positive on it."""

import numpy as np

CRITICAL, NEUTRAL, POSITIVE = range(3)
_MAX_CRITICAL, _MIN_POSITIVE = 0.35, 0.65  # On the scale from 0 to 1.
_STARS = (1.0, 5.0)


def find_rating_scale(ratings: np.ndarray) -> tuple[float, float]:
    """Return the lowest and the highest rating. A thousandth at each end counts as outliers."""
    ratings = ratings[~np.isnan(ratings)]
    if not len(ratings):
        return 0.0, 0.0
    lowest, highest = np.quantile(ratings, [0.001, 0.999], method="nearest").tolist()
    # A small shop may have no low ratings at all; its four stars are not critical.
    if 1 < lowest <= highest <= _STARS[1] and highest > 3:
        return _STARS
    return (1.0, 10.0) if 1 < lowest <= highest <= 10 and highest > 7 else (lowest, highest)


def scale_ratings(ratings: np.ndarray, lowest: float, highest: float) -> np.ndarray:
    """Return `ratings` mapped to [0, 1]."""
    return ((ratings - lowest) / (highest - lowest or 1)).clip(0, 1)


def classify_ratings(scaled_ratings: np.ndarray) -> np.ndarray:
    """Return CRITICAL, NEUTRAL or POSITIVE for each rating in [0, 1]. NaN is NEUTRAL."""
    is_critical, is_positive = scaled_ratings <= _MAX_CRITICAL, scaled_ratings >= _MIN_POSITIVE
    return (NEUTRAL + is_positive.astype(np.int8) - is_critical).astype(np.uint8)
