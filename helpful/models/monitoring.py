"""What a model holds, how it does on newer votes, and when it needs a refit."""

import copy
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from helpful.corpus.frames import get_extra_features
from helpful.corpus.ratings import find_rating_scale
from helpful.corpus.updates import find_vote_only_rows, merge_votes
from helpful.corpus.votes import encode_for_model
from helpful.models.base import ReviewRegressor
from helpful.models.summary import compute_error, count_voted_reviews, find_date_range
from helpful.models.votes import compute_update_target
from helpful.runtime.hashing import find_indices, sample_by_hash
from helpful.schema import FEATURE_PREFIX

_MAX_SCORED_REVIEWS = 20_000
_MAX_GROWTH = 2
# A bias counts as drift beyond this share of the fit's root mean squared error. With this many
# reviews, that is over three standard errors.
_MAX_RELATIVE_BIAS, _MIN_DRIFT_REVIEWS = 0.25, 200


@dataclass(frozen=True)
class VoteError:
    """The weighted error of scores that have not seen these votes. Counts are on `log1p` scale."""

    reviews: int
    mse: float
    bias: float  # The mean of score minus target.


def measure_error(model: ReviewRegressor, reviews: Any) -> VoteError | None:
    """Return the error on the votes in `reviews` that `model` has not stored, or else on all.

    At most 20,000 reviews are scored, and `model` is not modified. The result is None if no review
    has both votes and text.
    """
    voted = encode_for_model(model, reviews)
    y, weight = compute_update_target(model, voted)
    has_text = ~find_vote_only_rows(voted.corpus, model.columns_)
    if y is None or not has_text.any():
        return None
    corpus = voted.corpus.with_target(np.log1p(y) if model.target_ == "count" else y, weight)
    corpus, context = model.encode_fitted(corpus.select(has_text)), model.context_
    rows, indices = merge_votes(corpus, context).table, find_indices(context.key, corpus.table.key)
    is_voted = rows.voted & corpus.table.voted
    is_new = is_voted & ((indices < 0) | (rows.y != context.y[indices]))
    if not (can_hide_votes := model.cross_fit):
        is_voted = is_new = is_new & ((indices < 0) | ~context.voted[indices])
    sample = sample_by_hash(
        rows.key, _MAX_SCORED_REVIEWS, mask=is_new if is_new.any() else is_voted
    )
    if not len(sample):
        return None
    if (indices < 0).any():  # As in `helpful predict`, new reviews are each other's context.
        model = copy.deepcopy(model).partial_fit(corpus.select(indices < 0))
    is_sampled = np.zeros(len(corpus), bool)
    is_sampled[sample] = True
    corpus = replace(corpus, table=rows).select(is_sampled)
    scores = model.predict_out_of_fold(corpus) if can_hide_votes else model.predict(corpus)
    error = compute_error(scores, corpus.table, model.target_)
    return error and VoteError(len(sample), *error)


def list_refit_reasons(model: ReviewRegressor, error: VoteError | None = None) -> list[str]:
    """Return why `model` should be refitted; no reasons if it need not be."""
    summary, reasons = model.fit_summary_, []
    voted_count = count_voted_reviews(model.context_, model.target_)
    if getattr(model, "is_prior_only_", False) and voted_count > summary.voted_count:
        reasons.append(f"its scores come from the prior, and {voted_count:,} reviews have votes")
    elif model.n_reviews_ >= _MAX_GROWTH * summary.review_count:
        reasons.append(
            f"it has grown from {summary.review_count:,} to {model.n_reviews_:,} reviews"
        )
    elif voted_count >= _MAX_GROWTH * max(summary.voted_count, 1):
        reasons.append(
            f"it has grown from {summary.voted_count:,} to {voted_count:,} voted reviews"
        )
    if (
        error
        and summary.mse is not None
        and error.reviews >= _MIN_DRIFT_REVIEWS
        and abs(error.bias) > _MAX_RELATIVE_BIAS * summary.mse**0.5
    ):
        direction = "high" if error.bias > 0 else "low"
        reasons.append(f"its scores are {abs(error.bias):.3f} too {direction} on the new votes")
    return reasons


def inspect_model(model: ReviewRegressor, reviews: Any = None) -> dict[str, Any]:
    """Return what ``helpful inspect --json`` prints. With `reviews`, add the error on them."""
    summary, context = model.fit_summary_, model.context_
    error = None if reviews is None else measure_error(model, reviews)
    first_day, last_day = find_date_range(context)
    has_ratings = not np.isnan(context.rating).all()
    return {
        "estimator": type(model).__name__,
        "target": model.target_,
        "columns": [name for name in model.columns_ if not name.startswith(FEATURE_PREFIX)],
        "features": list(get_extra_features(model)),
        "rating_scale": list(find_rating_scale(context.rating)) if has_ratings else None,
        "min_votes": model.min_votes_,
        "as_of": _format_day(context.get_snapshot_day(model.get_params().get("as_of"))),
        "fitted": {
            "reviews": summary.review_count,
            "voted_reviews": summary.voted_count,
            "first_date": _format_day(summary.first_day),
            "last_date": _format_day(summary.last_day),
            "mse": summary.mse,
            "bias": summary.bias,
        },
        "current": {
            "reviews": model.n_reviews_,
            "voted_reviews": count_voted_reviews(context, model.target_),
            "first_date": _format_day(first_day),
            "last_date": _format_day(last_day),
        },
        "updates": summary.update_count,
        "new_votes": error and asdict(error),
        "refit_reasons": list_refit_reasons(model, error),
    }


def _format_day(day: float | None) -> str | None:
    return None if day is None or np.isnan(day) else str(np.array(day // 1, int).astype("M8[D]"))
