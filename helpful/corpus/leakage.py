"""Find the columns that reveal a review's own votes, by their names and by their values."""

import re
from typing import Any

import numpy as np
import pandas as pd

from helpful.schema import COLUMNS, SIDE_PREFIXES, extract_votes

_VOTE_WORD = re.compile(
    r"(up|down)?(votes|vote|voting)|(un|not)?(helpful|useful)(ness)?|thumbs?(up|down)?|funny|cool"
    r"|(dis)?likes|(up|down)voted|wilson|reactions?|kudos"
)
_MAX_ROWS = 200_000
_MIN_ROWS = 20
# A column with fewer distinct values can follow the votes closely because it causes them.
_MIN_DISTINCT_VALUES = 6
_MAX_UNEXPLAINED_VARIANCE = 0.01


def find_vote_columns(frame: Any, names: Any = None) -> list[str]:
    """Return those of `names`, by default all of `frame`'s columns, that reveal own votes."""
    names = [name for name in (frame.columns if names is None else names) if name not in COLUMNS]
    frame = frame[:: len(frame) // _MAX_ROWS + 1]
    votes = extract_votes(frame) if "helpful_votes" in frame.columns else None
    return [
        name
        for name in names
        if is_vote_name(str(name)) or (votes and is_derived_from_votes(frame[name], *votes))
    ]


def is_vote_name(name: str) -> bool:
    """Return whether `name` says that a column holds votes on the review, as `Thumbs Down` does."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return not name.startswith(SIDE_PREFIXES) and any(map(_VOTE_WORD.fullmatch, words))


def is_derived_from_votes(column: Any, helpful: np.ndarray, total: np.ndarray | None) -> bool:
    """Return whether `column` equals a vote count, or is a function of the votes."""
    is_known = ~np.isnan(helpful)
    array = np.asarray(column)[is_known]
    if array.dtype.kind in "mM" or len(array) < _MIN_ROWS:
        return False
    if array.dtype.kind not in "biuf":
        array = pd.Series(array).astype("string").str.rstrip("%")
    values = pd.to_numeric(pd.Series(array), errors="coerce").to_numpy(float, na_value=np.nan)
    helpful = helpful[is_known]
    total = helpful if total is None else total[is_known]
    filled = np.nan_to_num(values)
    if any(np.ptp(each) and (filled == each).all() for each in (helpful, total, total - helpful)):
        return True
    if len(np.unique(filled)) < _MIN_DISTINCT_VALUES:
        return False
    return _is_function_of(filled, helpful, total) or _is_empty_without_votes(filled, total > 0)


def is_copy_of_target(column: pd.Series, y: np.ndarray) -> bool:
    """Return whether `column` is `y`, rounded or as a percentage, or the count whose log it is."""
    if not pd.api.types.is_numeric_dtype(column):
        return False
    values = column.to_numpy(float, na_value=np.nan)
    is_known = ~np.isnan(values) & ~np.isnan(y)
    values, y = values[is_known], y[is_known]
    if len(y) < _MIN_ROWS or len(pd.unique(values)) < _MIN_DISTINCT_VALUES:
        return False
    return any(
        np.abs(each - y).max() < 0.006 for each in (values, values / 100, np.log1p(abs(values)))
    )


def _is_function_of(values: np.ndarray, helpful: np.ndarray, total: np.ndarray) -> bool:
    """Return whether reviews with equal votes have equal `values`."""
    ranks = pd.Series(values).rank()
    groups = ranks.groupby([helpful, total])
    degrees_of_freedom = len(ranks) - groups.ngroups
    if degrees_of_freedom < _MIN_ROWS:
        return False
    unexplained = ((ranks - groups.transform("mean")) ** 2).sum() / degrees_of_freedom
    return bool(unexplained < _MAX_UNEXPLAINED_VARIANCE * ranks.var())


def _is_empty_without_votes(values: np.ndarray, has_votes: np.ndarray) -> bool:
    """Return whether `values` is 0 on all unvoted reviews, against odds of a billion to one."""
    if values[~has_votes].any():
        return False
    return bool((~has_votes).sum() * np.mean(values != 0) > 9 * np.log(10))
