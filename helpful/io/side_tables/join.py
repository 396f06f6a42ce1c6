"""Join tables of users, items and check-ins to reviews, as `user__` and `item__` columns."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpful.errors import InputError, InputWarning
from helpful.io.arrays import (
    Column,
    arrow_to_frame,
    column_to_arrow,
    combine_chunks,
    compose_accents,
    frame_to_arrow,
    is_number,
    is_string,
    normalize_ids,
)
from helpful.io.column_names import get_role_score, normalize_name
from helpful.io.inference.numbers import cast_to_floats, parse_vote_column
from helpful.io.side_tables.checkins import summarize_checkins
from helpful.io.side_tables.columns import normalize_columns
from helpful.schema import is_valid_vote

type _Columns = dict[str, pa.Array]

# These patterns apply to the results of `normalize_name`.
_FILLER = "(?:user|all|lifetime|n|num|number|of|sum|total|votes?|count|received)*"
_VOTE_TOTAL_NAMES = {
    "helpful_votes": f"{_FILLER}(?:helpful|useful|upvotes?|thumbsup|likes?){_FILLER}",
    "funny": f"{_FILLER}funny{_FILLER}",
    "cool": f"{_FILLER}cool{_FILLER}",
    "total_votes": f"{_FILLER}vote{_FILLER}s?{_FILLER}",
}
_VOTE_RELATED_NAME = "helpful|useful|(?<!de)vote|thumbs|dislike"
# Subtracting votes that a total never included would leak them too. A few totals may be stale.
_MAX_STALE_COUNT, _MAX_STALE_SHARE = 20, 0.05
_MIN_KEY_SCORE = 67


def join_side_tables(
    reviews: pd.DataFrame,
    users: Any = None,
    items: Any = None,
    checkins: Any = None,
    subtract_own_votes: bool = True,
) -> pd.DataFrame:
    """Return `reviews` with the columns of each side table, prefixed by `user__` or `item__`.

    Parameters
    ----------
    reviews : DataFrame
        As ``read_reviews`` returns it.
    users, items : DataFrame, optional
        One row per user or item. The last row of a duplicate key is used.
    checkins : DataFrame, optional
        Check-ins by item, which become their mean, maximum and sum over the hours of the week.
    subtract_own_votes : bool, default=True
        Subtract the votes of all of a user's or an item's reviews from its vote totals, which
        would otherwise include the target. Every review of one user then has the same totals.
    """
    joined: _Columns = {}
    for frame, role, label in (
        (users, "user", "users"),
        (items, "item", "items"),
        (checkins, "item", "check-ins"),
    ):
        if frame is None:
            continue
        if role not in reviews:
            raise InputError(f"the {label} cannot be joined: the reviews have no {role} column")
        review_keys, table = _normalize_keys(column_to_arrow(reviews[role])), frame_to_arrow(frame)
        all_names = table.column_names
        keys, table = _split_key(table, role, label, review_keys)
        if label == "check-ins":
            keys, table = summarize_checkins(keys, table)
        # Each column is processed once per user or item, and only then expanded to the reviews.
        reversed_indices = pc.index_in(review_keys, keys[::-1], skip_nulls=True)
        if review_keys.null_count < len(review_keys) == reversed_indices.null_count:
            _warn(f"no {role} of the reviews is in the table of {label}")
        matches = pc.subtract(len(keys) - 1, reversed_indices).dictionary_encode()
        columns = normalize_columns(table.take(matches.dictionary), all_names)
        row_indices = matches.indices.fill_null(-1).to_numpy()
        columns = _convert_vote_totals(columns, reviews, row_indices, label, subtract_own_votes)
        for name, column in columns.items():
            joined[f"{role}__{name}"] = column.take(matches.indices)
    if not joined:
        return reviews
    frame = arrow_to_frame(pa.table(joined)).set_axis(reviews.index)
    return reviews.assign(**{name: frame[name] for name in joined})


def _normalize_keys(column: Column) -> pa.Array:
    return combine_chunks(compose_accents(pc.utf8_trim_whitespace(normalize_ids(column))))


def _split_key(
    table: pa.Table, role: str, label: str, review_keys: pa.Array
) -> tuple[pa.Array, pa.Table]:
    """Remove the columns that name a `role`, and return the one that most reviews match."""
    scores = {name: get_role_score(name, role) for name in table.column_names}
    names = [n for n in scores if scores[n] >= _MIN_KEY_SCORE or normalize_name(n) in ("id", "key")]
    if not names:
        raise InputError(f"the table of {label} needs a column named {role}, {role}_id or id")
    candidates = {name: _normalize_keys(table[name]) for name in names}

    def rank_key(name: str) -> tuple[int, float]:
        return pc.is_in(review_keys, candidates[name], skip_nulls=True).true_count, scores[name]

    key_name = max(names, key=rank_key) if len(names) > 1 else names[0]
    return candidates[key_name], table.drop_columns(names)


def _parse_counts(column: pa.Array) -> np.ndarray | None:
    """Return a column's numbers, with NaN for unparsable ones, or None if it has no numbers."""
    if is_number(column.type):
        return cast_to_floats(column)
    counts = parse_vote_column(column)[0] if is_string(column.type) else np.empty(0)
    return np.where(np.isinf(counts), np.nan, counts) if np.isfinite(counts).any() else None


def _convert_vote_totals(
    columns: _Columns, reviews: pd.DataFrame, row_indices: np.ndarray, label: str, subtract: bool
) -> _Columns:
    """Give vote totals the names of the reviews' vote columns, and add their means per review.

    `row_indices` has each review's row in `columns`, or -1.
    """
    subtract &= "helpful_votes" in reviews and bool(reviews["helpful_votes"].notna().any())
    review_counts = _parse_counts(columns["review_count"]) if "review_count" in columns else None
    converted: _Columns = {}
    for name, column in columns.items():
        key = normalize_name(name)
        vote_name = next((n for n, p in _VOTE_TOTAL_NAMES.items() if re.fullmatch(p, key)), None)
        totals = _parse_counts(column) if vote_name else None
        if not vote_name or totals is None or vote_name in converted or (totals % 1 > 0).any():
            if subtract and (vote_name or re.search(_VOTE_RELATED_NAME, key)):
                _warn(f"the {label}' column {name!r} is dropped: it may include the target votes")
            else:
                converted[name] = column
            continue
        totals, own_counts = np.where(is_valid_vote(totals), totals, np.nan), np.zeros(len(totals))
        if subtract:
            lacks_totals = vote_name == "total_votes" and vote_name not in reviews
            source_name = "helpful_votes" if lacks_totals else vote_name
            if source_name not in reviews:
                _warn(f"the {label}' column {name!r} is dropped: the reviews lack those votes")
                continue
            own_votes, own_counts = _sum_own_votes(reviews, source_name, row_indices, len(totals))
            max_stale_count = max(_MAX_STALE_COUNT, _MAX_STALE_SHARE * (own_votes > 0).sum())
            if (own_votes > totals).sum() > max_stale_count:
                _warn(
                    f"the {label}' column {name!r} is dropped: many of its totals are below the "
                    "votes of these reviews, so it is unknown which of them it includes"
                )
                continue
            totals = np.maximum(totals - own_votes, 0)
        converted[vote_name] = pa.array(totals, from_pandas=True)
        if review_counts is not None:
            other_counts = np.where(review_counts > own_counts, review_counts - own_counts, np.nan)
            converted[f"{vote_name}_per_review"] = pa.array(totals / other_counts, from_pandas=True)
    return converted


def _sum_own_votes(
    reviews: pd.DataFrame, name: str, row_indices: np.ndarray, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each side row's votes in `reviews`, and its voted reviews. Duplicates count once."""
    votes = parse_vote_column(column_to_arrow(reviews[name]))[0]
    indices = np.flatnonzero((row_indices >= 0) & is_valid_vote(votes))
    key_names = [key for key in ("review_id", "user", "item", "time") if key in reviews]
    if "review_id" in key_names or len(key_names) == 3:
        keys = reviews[key_names].iloc[indices]
        has_key = keys["review_id"].notna() if "review_id" in keys else keys.notna().all(axis=1)
        indices = indices[~(keys.duplicated(keep="last") & has_key).to_numpy()]
    owners = row_indices[indices]
    return np.bincount(owners, votes[indices], row_count), np.bincount(owners, minlength=row_count)


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)
