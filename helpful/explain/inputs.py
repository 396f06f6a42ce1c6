"""Input preparation for the diagnostics: encoding, the target, and bounded sampling."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from helpful.corpus.encoding import Corpus
from helpful.corpus.votes import VotedCorpus, encode_for_model
from helpful.errors import InputError
from helpful.models.base import ReviewRegressor
from helpful.runtime.hashing import combine_hashes, sample_by_hash


def encode_with_target(model: ReviewRegressor, X: Any, y: Any = None) -> VotedCorpus:
    """Encode `X` for a fitted `model`. If `y` is None, the vote columns of `X` give the target."""
    check_is_fitted(model)
    voted = encode_for_model(model, X)
    if y is None and voted.votes:
        voted.votes.check_kind(model.target_)
        y = voted.votes.compute_target(model.min_votes_)[0]
    return replace(voted, corpus=model.encode_fitted(voted.corpus).with_target(y))


def require_voted_mask(corpus: Corpus) -> np.ndarray:
    """Return the mask of the rows that have a target; raise `InputError` if there is none."""
    if not corpus.table.voted.any():
        raise InputError("no review has enough votes; pass `y`, or `X` with its vote columns")
    return corpus.table.voted


def sample_reviews(corpus: Corpus, max_rows: int, mask: np.ndarray | None = None) -> Corpus:
    """Return at most `max_rows` of the rows where `mask` is true, independently of row order."""
    return select_rows(
        corpus, sample_by_hash(combine_hashes(corpus.table.key), max_rows, mask=mask)
    )


def select_rows(corpus: Corpus, indices: np.ndarray) -> Corpus:
    """Return the reviews at `indices`, in the order of `corpus`."""
    mask = np.zeros(len(corpus), bool)
    mask[indices] = True
    return corpus.select(mask)
