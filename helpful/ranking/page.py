"""Each item's page: its reviews by the posterior's lower bound, balanced, with copies last."""

import copy
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from helpful.corpus.frames import append_columns
from helpful.corpus.ratings import NEUTRAL, classify_ratings, find_rating_scale, scale_ratings
from helpful.corpus.votes import VotedCorpus, Votes, encode_for_model
from helpful.ranking.duplicates import compute_signature_records, find_copies
from helpful.ranking.order import (
    PAGE_SIZE,
    assign_positions,
    assign_positions_with_exploration,
    enumerate_runs,
    sort_within_groups,
)
from helpful.ranking.posterior import CountCalibration, RatioCalibration
from helpful.ranking.scores import compute_scores
from helpful.runtime.groups import Columns, Shards
from helpful.runtime.hashing import combine_hashes, hash_to_uniform
from helpful.runtime.progress import report_progress
from helpful.schema import MIN_VOTES
lazy from helpful.models.base import ReviewRegressor
lazy from helpful.models.default.regressor import HelpfulnessRegressor
lazy from helpful.ranking.external import compute_external_scores

_INTERVAL = (0.1, 0.9)
_CERTAIN_VOTES = 5  # A review with this many votes is not explored.


@dataclass(frozen=True)
class Page:
    """The ranking of a table, with one entry per review in every array."""

    columns: dict[str, np.ndarray]  # score, blended, blended_lower, blended_upper and rank.
    rating_classes: np.ndarray  # CRITICAL, NEUTRAL or POSITIVE.
    is_copy: np.ndarray  # It is last because it repeats a review that ranks higher.
    is_explored: np.ndarray  # It is among the first five by its posterior draw.
    is_promoted: np.ndarray  # The rating quota put it above its rank by `blended_lower`.


def rank_reviews(
    reviews: Any,
    model: Any = None,
    *,
    balance: bool = True,
    explore: int = 0,
    min_votes: int = MIN_VOTES,
    random_state: int = 0,
) -> Any:
    """Return `reviews`, in their order, with each one's score, posterior and rank.

    ``score`` is what the model expects without the review's own votes. ``blended`` is the posterior
    mean, given those votes and their number, and ``blended_lower`` and ``blended_upper`` bound an
    80% interval. ``rank`` is the position on the item's page, from 1: by ``blended_lower``, with
    ratings in proportion and copies last. Without an ``item`` column the table is one item.

    Parameters
    ----------
    reviews : DataFrame
        A pandas or polars frame, as from `read_reviews`. Votes are optional.
    model : regressor, optional
        A fitted model, which is not modified. A copy of an unfitted one is fitted on the table's
        votes. The default is ``HelpfulnessRegressor(random_state=random_state)``. Of any other
        scikit-learn regressor, a clone is fitted without each of five folds; a fitted one scores
        only the unvoted reviews itself.
    balance : bool, default=True
        Give critical and positive reviews their share of every prefix of the order.
    explore : int, default=0
        How many of the first five positions go to reviews with few votes, by a posterior draw.
    min_votes : int, default=1
        A fit does not learn from shares of fewer votes.
    random_state : int, default=0
        Seeds the draws, and the default model.

    Returns
    -------
    DataFrame
        Of the same kind. An input column with one of the five names gets the prefix ``input_``.
    """
    if model is None:
        model = HelpfulnessRegressor(random_state=random_state)
    elif isinstance(model, ReviewRegressor):
        model = copy.deepcopy(model)
    voted = encode_for_model(model, reviews)
    options: dict[str, Any] = {"balance": balance, "explore": explore, "min_votes": min_votes}
    page = build_page(model, voted, reviews=reviews, random_state=random_state, **options)
    return append_columns(reviews, page.columns)


def compute_rank_columns(
    model: ReviewRegressor, voted: VotedCorpus, checkpoint: str | Path | None = None, **options: Any
) -> dict[str, np.ndarray]:
    """Return the columns of `build_page`."""
    return build_page(model, voted, checkpoint, **options).columns


def build_page(
    model: Any,
    voted: VotedCorpus,
    checkpoint: str | Path | None = None,
    *,
    reviews: Any = None,
    balance: bool = True,
    explore: int = 0,
    min_votes: int = MIN_VOTES,
    random_state: int = 0,
) -> Page:
    """Rank as `rank_reviews` does. `model` is fitted, or its context extended, in place.

    `reviews` is the frame behind `voted`, which a regressor from another library reads.
    """
    check_scalar(explore, "explore", Integral, min_val=0, max_val=PAGE_SIZE)
    if isinstance(model, ReviewRegressor):
        score = compute_scores(model, voted, checkpoint, min_votes)
        target, context = model.target_, model.context_
    else:
        score, target = compute_external_scores(model, reviews, voted, min_votes)
        context = voted.corpus.table
    return arrange_page(
        voted,
        score,
        target,
        rating_scale=find_rating_scale(context.rating),
        snapshot_day=context.get_snapshot_day(model.get_params().get("as_of")),
        balance=balance,
        explore=explore,
        random_state=random_state,
        n_jobs=getattr(model, "n_jobs", None),
    )


def arrange_page(
    voted: VotedCorpus,
    score: np.ndarray,
    target: str,
    *,
    rating_scale: tuple[float, float],
    snapshot_day: float,
    balance: bool,
    explore: int,
    random_state: int,
    n_jobs: int | None,
) -> Page:
    """Return the page for scores of the kind `target`, "ratio" or "count"."""
    report_progress("Ranking")
    corpus, table = voted.corpus, voted.corpus.table
    unknown = np.broadcast_to(np.nan, len(score))
    votes = voted.votes or Votes(unknown, unknown if target == "ratio" else None)
    rows = {"key": table.key, "item": table.item, "user": table.user, "score": score}
    rows |= {"helpful": votes.helpful, "rating": scale_ratings(table.rating, *rating_scale)}
    calibration: RatioCalibration | CountCalibration
    if target == "ratio":
        assert votes.total is not None
        rows["total"] = votes.total
        calibration = RatioCalibration.fit(score, votes, table, rows["rating"])
    else:
        rows["age"] = table.compute_age(snapshot_day)
        calibration = CountCalibration.fit(score, votes, table, rows["age"])
    shards = Shards.balance(corpus.tokens, table.item)
    signatures = shards.shuffle(corpus.tokens.map(compute_signature_records), corpus.sizes)
    options = balance, explore, random_state, n_jobs
    columns = shards.map(rows, _arrange_items, signatures, calibration, *options)
    flags = [columns.pop(name) for name in ("is_copy", "is_explored", "is_promoted")]
    return Page({"score": score, **columns}, classify_ratings(rows["rating"]), *flags)


def _arrange_items(
    rows: Columns,
    signatures: np.ndarray,
    calibration: RatioCalibration | CountCalibration,
    balance: bool,
    explore: int,
    random_state: int,
    n_jobs: int | None,
) -> Columns:
    """Return the posterior, the rank and the flags of `Page`, for all the reviews of some items."""
    score, key, item, ratings = (rows[name] for name in ("score", "key", "item", "rating"))
    votes = Votes(rows["helpful"], rows.get("total"))
    posterior = (
        calibration.compute_posterior(score, votes, item, ratings)
        if isinstance(calibration, RatioCalibration)
        else calibration.compute_posterior(score, votes, rows["age"])
    )
    # A very skewed posterior has its mean outside its central interval.
    lower = np.minimum(posterior.compute_quantiles(_INTERVAL[0], n_jobs), posterior.mean)
    upper = np.maximum(posterior.compute_quantiles(_INTERVAL[1], n_jobs), posterior.mean)

    classes = classify_ratings(ratings)
    order = sort_within_groups(item, [lower, posterior.mean], key)
    is_copy = find_copies(rows, signatures, order, classes, n_jobs)
    originals, copies = order[~is_copy[order]], order[is_copy[order]]
    items = item[originals]
    quota_classes = classes[originals] if balance else np.full(len(items), NEUTRAL, np.uint8)
    rank = np.empty(len(score), np.int64)
    is_explored, is_promoted = np.zeros((2, len(score)), bool)
    if explore:
        vote_count = np.nan_to_num(votes.helpful if votes.total is None else votes.total)
        levels = hash_to_uniform(combine_hashes(key, vote_count), random_state)
        draws = np.where(
            vote_count < _CERTAIN_VOTES, posterior.compute_quantiles(levels, n_jobs), np.nan
        )
        positions, is_explored[originals] = assign_positions_with_exploration(
            items, quota_classes, draws[originals], explore
        )
    else:
        positions = assign_positions(items, quota_classes)
    rank[originals] = positions + 1
    is_promoted[originals] = (
        (positions < enumerate_runs(items)) & (quota_classes != NEUTRAL) & ~is_explored[originals]
    )
    copy_items = item[copies]
    original_counts = items.searchsorted(copy_items, "right") - items.searchsorted(copy_items)
    rank[copies] = original_counts + enumerate_runs(copy_items) + 1
    return {
        "blended": posterior.mean,
        "blended_lower": lower,
        "blended_upper": upper,
        "rank": rank,
        "is_copy": is_copy,
        "is_explored": is_explored,
        "is_promoted": is_promoted,
    }
