"""From a table's vote columns to a fit: the target, the weights, and which rows count."""

from typing import Any
lazy from pathlib import Path

import numpy as np

from helpful.corpus.table import convert_as_of
from helpful.corpus.votes import VotedCorpus, encode_for_model
from helpful.errors import InputError
from helpful.schema import MIN_VOTES
lazy from helpful.models.base import ReviewRegressor
lazy from helpful.models.fingerprint import checkpoint_fit


def fit_votes(
    model: ReviewRegressor,
    reviews: Any,
    checkpoint: str | Path | None = None,
    *,
    min_votes: int = MIN_VOTES,
) -> ReviewRegressor:
    """Fit `model` on a table's own votes, as ``helpful fit`` does.

    The target is a ratio if the table has totals and a count if it has not. A ratio of ``n`` votes
    weighs ``n / (n + 4)``.

    Parameters
    ----------
    model : regressor
        One of this library's regressors. It is fitted in place.
    reviews : DataFrame or iterator of DataFrames
        Reviews with ``helpful_votes`` and, optionally, ``total_votes``.
    checkpoint : path, optional
        A directory that keeps each finished stage, so that the same fit resumes after a kill.
    min_votes : int, default=1
        Shares of fewer votes are not learned from. 5 gives the papers' task.
    """
    voted = encode_for_model(model, reviews)
    if voted.votes is None and model.requires_votes:
        raise InputError(
            "the table has no votes to learn from: it needs a helpful_votes column "
            '(name yours with `columns={"helpful_votes": "NAME"}`)'
        )
    y, weight = np.full(len(voted.corpus), np.nan), None
    if voted.votes:
        voted.votes.check_kind(model.target)
        y, weight = voted.votes.compute_target(min_votes)
        if model.requires_votes and voted.votes.kind == "count" and not (y > 0).any():
            raise InputError(f"none of the {len(y):,} reviews has a vote to learn from")
        model.set_params(target=voted.votes.kind)
    with checkpoint_fit(checkpoint, model, voted.corpus, y, weight):
        model.fit(voted.corpus, y, weight)
    model.min_votes_ = int(min_votes)
    return model


def update_votes(model: ReviewRegressor, reviews: Any, *, as_of: Any = None) -> ReviewRegressor:
    """Add new reviews, and new votes on old ones, to `model`, as ``helpful update`` does.

    Votes that the table states replace the stored ones, even if they are 0 of 0 or fewer than the
    fit's `min_votes`; a blank never does. A table of ``review_id`` and votes needs no other column.

    `as_of` replaces the model's. Without it, the model's own expires once a review is dated later.
    """
    voted = encode_for_model(model, reviews)
    if as_of is not None:
        convert_as_of(as_of)  # Rejects an invalid date before the model changes.
        model.set_params(as_of=as_of)
    previous_day = model.context_.get_snapshot_day()
    model.partial_fit(voted.corpus, *compute_update_target(model, voted))
    if as_of is None and (stored_as_of := model.get_params().get("as_of")) is not None:
        expiry_day = convert_as_of(stored_as_of) + 1
        if previous_day < expiry_day <= model.context_.get_snapshot_day():
            model.set_params(as_of=None)
    return model


def compute_update_target(
    model: ReviewRegressor, voted: VotedCorpus
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """Return the `y` and `sample_weight` with which `partial_fit` stores the votes of `voted`."""
    if voted.votes is None:
        return None, None
    if getattr(model, "is_prior_only_", False) and voted.votes.kind != model.target_:
        raise InputError("the model was fitted without this kind of votes; refit it to learn them")
    voted.votes.check_kind(model.target_)
    y, weight = voted.votes.compute_target(model.min_votes_)
    return y, np.where(np.isnan(y) & ~np.isnan(voted.votes.helpful), 0, weight)
