"""The hashes that identify a review and its copies, and the versions of a review in one table.

`compute_keys` depends on one row alone. `merge_versions` and `matching.ReviewMatcher` then give
the same key to rows that differ but are one review.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from helpful.corpus._text_hash import hash_word_sequences
from helpful.corpus.table import Table, fill_missing_dates
from helpful.errors import InputError
from helpful.runtime.hashing import combine_hashes, find_indices
from helpful.text import Tokens

# Different authors write the same shorter text by chance, so it is not evidence of a copy.
MIN_DISTINCTIVE_WORDS = 5
# Changes of text under an id, with no author or date to confirm them, are taken for edits unless
# they exceed both limits.
_MAX_UNCONFIRMED_EDITS, _MAX_UNCONFIRMED_SHARE = 9, 0.2
# Fewer repeated rows in one table are reviews posted twice, each with its own votes.
_MIN_OVERLAP_SHARE = 0.01
_DISTINCTIVE_BIT, _NONZERO_BIT = np.uint64(1), np.uint64(2)
_SECOND = 1 / 86_400


def compute_text_hashes(tokens: Tokens) -> np.ndarray:
    """Return `Table.text_hash`. Its lowest bit says whether the text is distinctive."""
    starts, stops = tokens.offsets[:-1] + tokens.title_lengths, tokens.offsets[1:]
    word_hashes = hash_word_sequences(tokens.ids, starts, stops, tokens.word_hashes)
    hashes = combine_hashes(np.where(stops > starts, word_hashes, tokens.digest))
    return hashes & ~_DISTINCTIVE_BIT | _NONZERO_BIT | (stops - starts >= MIN_DISTINCTIVE_WORDS)


def is_distinctive(text_hash: np.ndarray) -> np.ndarray:
    """Return where a text has at least MIN_DISTINCTIVE_WORDS words."""
    return (text_hash & _DISTINCTIVE_BIT).astype(bool)


def compute_keys(
    review_id: np.ndarray,
    user: np.ndarray,
    item: np.ndarray,
    time: np.ndarray,
    text_hash: np.ndarray,
    tokens: Tokens,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Table.key` and `Table.duplicate_key`."""
    time_bits = time.view(np.uint64)
    key = combine_hashes(user, item, time_bits, tokens.digest)
    if review_id.any():
        # An id may be unique only within an item or a file, so the author or the date qualifies it.
        id_key = combine_hashes(review_id, item, np.where(user != 0, user, time_bits))
        key = np.where(review_id != 0, id_key, key)
    has_words = np.diff(tokens.offsets) > tokens.title_lengths
    scope = np.where(has_words & (user != 0), user, key) * ~is_distinctive(text_hash)
    return key, combine_hashes(scope, text_hash)


def compute_version_keys(table: Table) -> np.ndarray:
    """Return keys for reviews whose `key` also belongs to another review, because ids restart."""
    time_bits = table.time.view(np.uint64)
    return combine_hashes(table.review_id, table.item, table.user, time_bits, table.text_hash)


def is_identified_by_content(table: Table) -> np.ndarray:
    """Return where a second review with this author, item, text and date would be no accident."""
    return is_distinctive(table.text_hash) | ((table.user != 0) & (table.item != 0))


def is_same_day(time: np.ndarray, other_time: np.ndarray, text_hash: np.ndarray) -> np.ndarray:
    """Return where a time zone explains the difference. Two missing dates are the same day.

    A distinctive text may be a whole day apart, as happens to dates without a time.
    """
    distance = np.abs(fill_missing_dates(time) - fill_missing_dates(other_time))
    return distance < np.where(is_distinctive(text_hash), 1 + _SECOND, 1 - _SECOND)


def check_unconfirmed_edits(edit_count: int, row_count: int) -> None:
    """Raise `InputError` if so many ids have a new text that they are probably other reviews."""
    if edit_count > max(_MAX_UNCONFIRMED_EDITS, _MAX_UNCONFIRMED_SHARE * row_count):
        raise InputError(
            f"{edit_count:,} of {row_count:,} rows reuse a review_id for another text, and no user "
            "or time tells them apart; make review_id unique, or add those columns"
        )


def merge_versions(table: Table) -> Table:
    """Return `table` with one key, and one fold, for all the rows of each review."""
    table = _merge_reexports(_split_reused_ids(table))
    rows = _find_repeated_rows(table.key)
    if not len(rows):
        return table
    duplicate_key = table.duplicate_key.copy()
    duplicate_key[rows] = pd.Series(duplicate_key[rows]).groupby(table.key[rows]).transform("last")
    return replace(table, duplicate_key=duplicate_key)


def _split_reused_ids(table: Table) -> Table:
    """If ids restart, separate the reviews that share an id, an item and an author by chance."""
    rows = np.flatnonzero(table.review_id)
    rows = rows[_find_repeated_rows(combine_hashes(table.review_id[rows], table.item[rows]))]
    if not len(rows):
        return table
    repeats = table.take(rows)
    names = "key", "review_id", "item", "user", "time", "text_hash"
    frame = pd.DataFrame({name: getattr(repeats, name) for name in names})
    unconfirmed = frame[(frame.user == 0) & frame.time.isna()].groupby("key").text_hash.nunique()
    check_unconfirmed_edits(int((unconfirmed - 1).sum()), len(table))
    counts = frame[frame.user != 0].groupby(["review_id", "item"])[["user", "text_hash"]].nunique()
    if not (counts > 1).all(axis=1).any():
        return table
    is_shared = frame.groupby("key").time.transform("nunique").to_numpy() > 1
    key = table.key.copy()
    key[rows[is_shared]] = compute_version_keys(repeats)[is_shared]
    return replace(table, key=key)


def _merge_reexports(table: Table) -> Table:
    """Merge overlapping exports: rows with one author, item, text and day, and at most one id."""
    content = combine_hashes(table.user ^ table.text_hash, table.item)
    rows = _find_repeated_rows(content)
    rows = rows[is_identified_by_content(table.take(rows))]
    if not len(rows):
        return table
    rows = rows[np.lexsort((table.time[rows], content[rows]))]
    previous, current = rows[:-1], rows[1:]
    is_continued = (content[previous] == content[current]) & is_same_day(
        table.time[previous], table.time[current], table.text_hash[current]
    )
    runs = np.cumsum(np.append(False, ~is_continued))
    review_ids = table.review_id[rows]
    # The row with the largest id represents its run, so that a row without an id takes that id.
    order = np.lexsort((table.key[rows], review_ids, runs))
    representatives = rows[order[np.searchsorted(runs, runs, "right") - 1]]
    is_merged = (review_ids == 0) | (review_ids == table.review_id[representatives])
    changed_count = (is_merged & (table.key[rows] != table.key[representatives])).sum()
    if changed_count < _MIN_OVERLAP_SHARE * len(table):
        return table
    key, review_id = table.key.copy(), table.review_id.copy()
    for column in (key, review_id):
        column[rows[is_merged]] = column[representatives[is_merged]]
    return replace(table, key=key, review_id=review_id)


def _find_repeated_rows(hashes: np.ndarray) -> np.ndarray:
    """Return the indices of the `hashes` that occur more than once."""
    sorted_hashes = np.sort(hashes)
    later, earlier = sorted_hashes[1:], sorted_hashes[:-1]
    repeated = later[later == earlier]
    return np.flatnonzero(find_indices(repeated, hashes) >= 0)
