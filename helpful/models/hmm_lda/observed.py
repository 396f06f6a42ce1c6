"""The catalogue of the regression's observed features: those that need no latent variable."""

import numpy as np

from helpful.corpus.table import Table
from helpful.features.aggregates import stack_columns
from helpful.features.consistency import ConsistencyIndex
from helpful.features.reasons import AGREEMENT, ITEM, RECORD, STRUCTURE, TIMING

_PAPER_FEATURES = {
    "user_reputation": RECORD,
    "item_prominence": ITEM,
    "user_rating_deviation": AGREEMENT,
    "item_rating_deviation": AGREEMENT,
    "global_rating_deviation": AGREEMENT,
    "timeliness": TIMING,
}
_COUNT_FEATURES = {"log_age": TIMING}
_IMPROVED_FEATURES = {
    "signed_item_rating_deviation": AGREEMENT,
    "signed_global_rating_deviation": AGREEMENT,
    "rating_item_product": AGREEMENT,
    "log_delay": TIMING,
    "log_length": STRUCTURE,
    "squared_log_length": STRUCTURE,
}
# Each feature's explanation group. A name fixes its formula: saved models store these names.
FEATURE_GROUPS = _PAPER_FEATURES | _COUNT_FEATURES | _IMPROVED_FEATURES


def select_feature_names(paper: bool, target: str) -> list[str]:
    """Return the observed features of a new fit."""
    count_features = _COUNT_FEATURES if target == "count" else {}
    return [*_PAPER_FEATURES, *count_features, *({} if paper else _IMPROVED_FEATURES)]


def select_baseline_names(names: list[str]) -> list[str]:
    """Return those of `names` that describe neither the author's votes nor the text."""
    return [name for name in names if FEATURE_GROUPS[name] not in (RECORD, STRUCTURE)]


def compute_observed_features(
    index: ConsistencyIndex,
    names: list[str],
    rows: Table,
    excluded_folds: np.ndarray | int,
    time_scale: float,
    age: np.ndarray,
) -> np.ndarray:
    """Return the features `names` of `rows`, as float32. `age` is each row's age in days."""
    user, item = index.locate_rows(rows)
    features = index.compute_signed_columns(rows, (user, item), excluded_folds, time_scale)
    # The rating's deviation from the global mean, times the item mean's deviation from it.
    deviation = features["global_rating_deviation"]
    features["rating_item_product"] = deviation * (deviation - features["item_rating_deviation"])
    for name in ("user_rating_deviation", "item_rating_deviation", "global_rating_deviation"):
        features[f"signed_{name}"], features[name] = features[name], np.abs(features[name])
    features["log_age"] = np.log1p(age)
    features["log_delay"] = np.log1p(index.compute_delays(rows, item))
    features["log_length"] = np.log1p(rows.length)
    features["squared_log_length"] = features["log_length"] ** 2
    return stack_columns(features, names, len(rows))
