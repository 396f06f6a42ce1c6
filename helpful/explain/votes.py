"""Diagnostics of the votes: their distribution, and the lift and calibration of the scores."""

from typing import Any

import numpy as np
import pandas as pd

from helpful.corpus.votes import VotedCorpus
from helpful.errors import InputError
from helpful.evaluation.metrics import select_voted_rows
from helpful.explain.inputs import encode_with_target, require_voted_mask
from helpful.models.base import ReviewRegressor
from helpful.runtime.hashing import find_indices

_BIN_COUNT = 10
_VOTE_BIN_EDGES = np.array([0, 1, 2, 3, 5, 10, 20, 50, 100, 1000])


def lift_by_decile(model: ReviewRegressor, X: Any, y: Any = None) -> pd.DataFrame:
    """Return the mean target in each decile of the out-of-fold scores, from the highest decile.

    The columns are ``reviews``, ``observed``, and ``lift``: that mean over the overall mean.
    """
    return compute_lift(*_predict_voted_rows(model, X, y))


def compute_lift(y_true: Any, y_pred: Any) -> pd.DataFrame:
    """Return the frame of `lift_by_decile` from precomputed scores."""
    _, (y, score) = select_voted_rows(y_true, y_pred)
    frame = pd.Series(y).groupby(_assign_deciles(-score) + 1).agg(reviews="size", observed="mean")
    return frame.assign(lift=frame["observed"] / y.mean()).rename_axis("decile")


def calibration(model: ReviewRegressor, X: Any, y: Any = None) -> pd.DataFrame:
    """Return the mean out-of-fold score and the mean target, in ten bins of increasing score.

    The columns are ``reviews``, ``predicted`` and ``observed``. Counts are averaged as ``log1p``,
    the scale on which they are fitted.
    """
    return compute_calibration(*_predict_voted_rows(model, X, y), log=model.target_ == "count")


def compute_calibration(y_true: Any, y_pred: Any, log: bool = False) -> pd.DataFrame:
    """Return the frame of `calibration` from precomputed scores."""
    _, (y, score) = select_voted_rows(y_true, y_pred)
    values = pd.DataFrame({"predicted": score, "observed": y})
    bins = (np.log1p(values) if log else values).groupby(_assign_deciles(score))
    frame = np.expm1(bins.mean()) if log else bins.mean()
    frame.insert(0, "reviews", bins.size())
    return frame.rename_axis("bin")


def vote_distribution(model: ReviewRegressor, X: Any) -> pd.DataFrame:
    """Return a histogram of the reviews' helpful votes, in bins of increasing width.

    The columns are ``reviews``, and ``learned_from``: those that are voted in the model's context.
    """
    voted = encode_with_target(model, X)
    helpful = _get_helpful_votes(voted)
    is_known = ~np.isnan(helpful)
    indices = find_indices(model.context_.key, voted.corpus.table.key[is_known])
    bins, labels = bin_vote_counts(helpful[is_known], _VOTE_BIN_EDGES)
    training_counts = np.bincount(bins, (indices >= 0) & model.context_.voted[indices]).astype(int)
    index = pd.Index(labels[: len(training_counts)], name="helpful_votes")
    return pd.DataFrame({"reviews": np.bincount(bins), "learned_from": training_counts}, index)


def bin_vote_counts(counts: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Return each count's bin and each bin's label, given the bins' ascending lower `edges`."""
    bounds = zip(edges, edges[1:] - 1, strict=False)
    labels = [f"{low}" if low == high else f"{low}–{high}" for low, high in bounds]
    return np.searchsorted(edges, counts, "right") - 1, [*labels, f"{edges[-1]}+"]


def votes_by_age(model: ReviewRegressor, X: Any) -> pd.DataFrame:
    """Return the helpful votes in each decile of the reviews' ages, from the newest.

    The columns are ``reviews``, their mean ``age`` in days, and the ``mean`` and ``median`` votes.
    """
    voted = encode_with_target(model, X)
    snapshot_day = model.context_.get_snapshot_day(model.get_params()["as_of"])
    age = voted.corpus.table.compute_age(snapshot_day)
    rows = pd.DataFrame({"age": age, "votes": _get_helpful_votes(voted)}).dropna()
    if not len(rows):
        raise InputError("votes by age need dates, and no review with votes has one")
    bins = rows.groupby(_assign_deciles(rows["age"].to_numpy()))
    votes = bins["votes"].agg(["mean", "median"])
    return bins["age"].agg(reviews="size", age="mean").join(votes).rename_axis("bin")


def _predict_voted_rows(model: ReviewRegressor, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the target and the out-of-fold score of each voted row."""
    corpus = encode_with_target(model, X, y).corpus
    voted = corpus.select(require_voted_mask(corpus))
    return voted.table.y, model.predict_out_of_fold(voted)


def _get_helpful_votes(voted: VotedCorpus) -> np.ndarray:
    if voted.votes is None or np.isnan(voted.votes.helpful).all():
        raise InputError("the reviews have no votes: `X` needs a helpful_votes column")
    return voted.votes.helpful


def _assign_deciles(values: np.ndarray) -> np.ndarray:
    """Return each value's decile, from 0. Ties share one, so row order has no effect."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (_BIN_COUNT * (np.cumsum(counts) - counts / 2) / len(values)).astype(int)[codes]
