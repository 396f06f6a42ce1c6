"""The scores that a page starts from. None has seen its review's own votes."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from helpful.corpus.votes import VotedCorpus
from helpful.errors import InputWarning
from helpful.features.profile_leaks import find_profile_leaks
from helpful.models.votes import fit_votes
from helpful.runtime.hashing import find_indices
lazy from helpful.models.base import ReviewRegressor
lazy from helpful.models.default.regressor import PRIOR_NOTICE


def compute_scores(
    model: ReviewRegressor, voted: VotedCorpus, checkpoint: str | Path | None, min_votes: int
) -> np.ndarray:
    """Fit `model` or, if it is fitted, add the reviews to its context; then score them."""
    if not model.__sklearn_is_fitted__():
        return fit_votes(model, voted, checkpoint, min_votes=min_votes).oof_prediction_
    if getattr(model, "is_prior_only_", False):
        warnings.warn(PRIOR_NOTICE, InputWarning, stacklevel=2)
    if voted.votes:
        voted.votes.check_kind(model.target_)
    corpus = model.encode_fitted(voted.corpus)
    if leaks := find_profile_leaks(voted):
        corpus = replace(corpus, side=corpus.side.assign(**dict.fromkeys(leaks, np.nan)))
    is_new = find_indices(model.context_.key, corpus.table.key) < 0
    if is_new.any():
        model.partial_fit(corpus.select(is_new))
    return model.predict_out_of_fold(corpus)
