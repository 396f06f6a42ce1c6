"""Which votes a review has after an update: those that the update states, or the stored ones."""

import warnings
from dataclasses import replace

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.corpus.matching import ReviewMatcher
from helpful.corpus.table import Table
from helpful.errors import InputError, InputWarning
from helpful.runtime.hashing import find_indices
from helpful.schema import IMPUTED_VOTES_COLUMN

_MAX_UNKNOWN_IDS = 9  # With more, and no known one, the votes are for another model.


def merge_votes(corpus: Corpus, context: Table) -> Corpus:
    """Return `corpus`, whose keys are recognised, with the votes that each review is to have.

    In order of precedence these are: the last votes or withdrawal that `corpus` states, the stored
    votes, and a zero that the reader imputed for a blank.
    """
    rows, is_stated = corpus.table, corpus.table.voted
    if corpus.is_withdrawn is not None:
        is_stated = is_stated | corpus.is_withdrawn
    if IMPUTED_VOTES_COLUMN in corpus.side:
        is_stated = is_stated & ~corpus.side[IMPUTED_VOTES_COLUMN].isin([True]).to_numpy()
    order = np.lexsort((2 * is_stated + (rows.voted & ~is_stated), rows.key))
    sources = np.empty(len(rows), np.intp)
    sources[order] = order[rows.key[order].searchsorted(rows.key[order], "right") - 1]
    indices = find_indices(context.key, rows.key)
    keeps_votes = ~is_stated[sources] & (indices >= 0) & (context.weight[indices] > 0)
    y = np.where(keeps_votes, context.y[indices], rows.y[sources])
    weight = np.where(keeps_votes, context.weight[indices], rows.weight[sources])
    return replace(corpus, table=replace(rows, y=y, weight=weight))


def find_vote_only_rows(corpus: Corpus, fitted_columns: list[str]) -> np.ndarray:
    """Return the mask of the rows that have an id and votes, and do not describe a review."""
    rows = corpus.table
    if "text" not in corpus.columns:
        return np.ones(len(rows), bool)
    # Such rows also occur when a file of votes is read together with a file of reviews.
    is_blank = (rows.length == 0) & (rows.user == 0) & np.isnan(rows.time) & np.isnan(rows.rating)
    has_details = not {"user", "time", "rating"}.isdisjoint(fitted_columns)
    return is_blank & (rows.review_id != 0) & has_details


def select_known_ids(corpus: Corpus, context: Table, matcher: ReviewMatcher) -> Corpus:
    """Return the vote-only rows whose ids `context` holds, under their stored keys."""
    rows = corpus.table
    indices = matcher.find_by_id(rows.review_id, rows.item, rows.user, rows.time)
    is_unknown = indices < 0
    if is_unknown.all() and (len(rows) > _MAX_UNKNOWN_IDS or not context.review_id.any()):
        raise InputError(
            f"the model holds no review with the review_id of any of the {len(rows):,} rows, "
            "and they have no text to add; fit or update it with reviews that have these ids"
        )
    if is_unknown.any():
        warnings.warn(
            f"the model holds no review with the review_id of {is_unknown.sum():,} of "
            f"{len(rows):,} rows without text; their votes are skipped",
            InputWarning,
            stacklevel=2,
        )
    return replace(corpus, table=replace(rows, key=context.key[indices])).select(~is_unknown)
