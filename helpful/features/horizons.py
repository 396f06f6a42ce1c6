"""Forecast horizons: training reviews that see only the votes that a new review would see."""

import numpy as np

from helpful.corpus.table import Table, fill_missing_dates
from helpful.runtime.hashing import hash_to_uniform

_FORECAST_SHARE, _NEW_ITEM_SHARE = 0.3, 0.15


def draw_horizons(rows: Table, seed: int) -> np.ndarray:
    """Return, for each training review, the date from which its item's other votes are excluded.

    A new review has votes on earlier reviews only. _FORECAST_SHARE of the training reviews are
    given that condition, so that the trees do not depend on later neighbours. _NEW_ITEM_SHARE see
    none of the item's votes.
    """
    time = fill_missing_dates(rows.time)
    dates = rows.time[~np.isnan(rows.time)]
    max_lag = np.ptp(np.quantile(dates, [0.7, 0.999])) if len(dates) else 0.0
    draw = (hash_to_uniform(rows.duplicate_key, seed) - _NEW_ITEM_SHARE) / _FORECAST_SHARE
    return np.select([draw < 0, draw < 1], [-np.inf, time - draw * max_lag], np.inf)
