"""The report's verdict: the held-out-votes protocol of `evaluate`, with plain names."""

import warnings
from typing import Any

import numpy as np

from helpful.corpus.votes import VotedCorpus
from helpful.errors import InputError, InputWarning
from helpful.evaluation.held_out_votes import RankingComparison, VoteSplit, compare_rankings
from helpful.evaluation.verdict import format_verdict
from helpful.models.base import ReviewRegressor

_MODEL_NAME = "this ranking"
_ORDER_LABELS = {
    "most-votes": "most votes first",
    "wilson": "Wilson's bound",
    "bayesian-mean": "the Bayesian mean",
    "newest-first": "newest first",
    "longest-first": "longest first",
}


def compare_with_orders(
    model: ReviewRegressor, voted: VotedCorpus, split: VoteSplit
) -> RankingComparison | None:
    """Return the comparison for a clone of `model`, or None if there are too few votes for one."""
    n_jobs = getattr(model, "n_jobs", None)
    try:
        # The clone's warnings would describe the kept votes, and not the user's table.
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            return compare_rankings(
                voted, {_MODEL_NAME: model}, split, random_state=split.random_state, n_jobs=n_jobs
            )
    except InputError:
        return None


def format_headline(comparison: RankingComparison | None, has_votes: bool) -> str:
    """Return the verdict as one sentence."""
    if comparison is None:
        return (
            f"Nothing could be tested: these reviews have {'too few' if has_votes else 'no'} votes."
        )
    outcomes = {_ORDER_LABELS[name]: outcome for name, outcome in comparison.outcomes.items()}
    return format_verdict("On held-out votes", _MODEL_NAME, outcomes)


def list_order_results(comparison: RankingComparison) -> list[dict[str, Any]]:
    """Return a table row for the model, and then for each order."""
    convert_top5: Any = np.expm1 if comparison.target == "count" else float
    return [
        {
            "label": _ORDER_LABELS.get(name, name),
            "gini": metrics["gini"],
            "interval": comparison.intervals[name]["gini"],
            "top5": convert_top5(metrics["top5"]),
            "outcome": comparison.outcomes.get(name),
        }
        for name, metrics in comparison.metrics.items()
    ]
