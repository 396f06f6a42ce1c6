"""Scores from any scikit-learn regressor, cross-fitted so that none has seen its review's votes."""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from helpful.corpus.identity import merge_versions
from helpful.corpus.leakage import find_vote_columns
from helpful.corpus.table import FOLD_COUNT
from helpful.corpus.votes import VotedCorpus, Votes
from helpful.errors import InputError
from helpful.features.base import ReviewEstimator
from helpful.features.profile_leaks import find_profile_leaks
from helpful.models.voted_rows import accepts_unvoted_rows, build_weight_params
from helpful.runtime.progress import report_progress
from helpful.schema import IMPUTED_VOTES_COLUMN, SIDE_PREFIXES, VOTE_COLUMNS

# The columns of an earlier ranking that read each review's own votes.
_RANKING_COLUMNS = ("blended", "blended_lower", "blended_upper", "rank")
_MAX_RATIO_SCORE = 1.5  # In a table without votes, a higher prediction means a model of counts.


def compute_external_scores(
    model: Any, reviews: Any, voted: VotedCorpus, min_votes: int
) -> tuple[np.ndarray, str]:
    """Return each review's score, and the kind of target. `voted` is the encoded `reviews`.

    A clone of `model` is fitted without each fold's votes, and scores that fold. A fitted `model`
    scores the reviews that have no votes itself, and is not modified.
    """
    _check_model(model)
    table, unknown = merge_versions(voted.corpus.table), np.full(len(voted.corpus), np.nan)
    votes = voted.votes or Votes(unknown, None)
    y, weight = votes.compute_target(min_votes)
    frame = _remove_vote_columns(reviews, voted)
    scores, needs_refit = np.empty(len(table)), np.ones(len(table), bool)
    if _is_fitted(model):
        has_votes = ~np.isnan(votes.compute_target(1)[0])
        needs_refit = np.isin(table.duplicate_key, table.duplicate_key[has_votes])
        if not needs_refit.all():
            scores[~needs_refit] = _predict_rows(model, frame, ~needs_refit)
    if needs_refit.any() and len(np.unique(table.fold[~np.isnan(y)])) < 2:
        raise InputError(
            f"the table has {np.count_nonzero(~np.isnan(y))} voted reviews, too few to cross-fit "
            f"a {type(model).__name__}; the default `model` needs none"
        )
    for fold in np.unique(table.fold[needs_refit]).tolist():
        report_progress("Cross-fitting", fold, FOLD_COUNT)
        in_fold = table.fold == fold
        fold_y = np.where(in_fold, np.nan, y)
        fold_model = _fit_clone(model, frame, fold_y, None if votes.total is None else weight)
        scores[in_fold & needs_refit] = _predict_rows(fold_model, frame, in_fold & needs_refit)
    if not np.isfinite(scores).all():
        raise InputError(f"the {type(model).__name__} predicted NaN or infinite values")
    inferred_target = "count" if scores.max() > _MAX_RATIO_SCORE else "ratio"
    target = votes.kind if voted.votes else inferred_target
    return scores.clip(0, 1 if target == "ratio" else None), target


def _check_model(model: Any) -> None:
    """Require a regressor whose clones forget every vote."""
    if not (isinstance(model, BaseEstimator) and is_regressor(model)):
        raise InputError(f"`model` must be a scikit-learn regressor; got {type(model).__name__}")
    for part in (model, *model.get_params().values()):
        if isinstance(part, FrozenEstimator) and (
            is_regressor(part) or isinstance(part.estimator, ReviewEstimator)
        ):
            raise InputError(
                f"`model` holds a frozen {type(part.estimator).__name__}, which cannot be "
                "refitted without a review's own votes"
            )


def _is_fitted(model: Any) -> bool:
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _remove_vote_columns(reviews: Any, voted: VotedCorpus) -> nw.DataFrame:
    """Drop the columns that reveal a review's votes, and set such profile columns to NaN."""
    frame = nw.from_native(reviews, eager_only=True)
    names = [name for name in frame.columns if not str(name).startswith(SIDE_PREFIXES)]
    dropped = {*VOTE_COLUMNS, IMPUTED_VOTES_COLUMN, *_RANKING_COLUMNS}
    dropped.update(find_vote_columns(reviews, names))
    frame = frame.drop([name for name in names if name in dropped])
    leaks = find_profile_leaks(voted)
    return frame.with_columns(**dict.fromkeys(leaks, nw.lit(np.nan))) if leaks else frame


def _fit_clone(model: Any, frame: nw.DataFrame, y: np.ndarray, weight: np.ndarray | None) -> Any:
    """Fit a clone on all rows or, unless it accepts NaN in `y`, on the voted rows."""
    indices = np.flatnonzero(~np.isnan(y) | accepts_unvoted_rows(model))
    params = build_weight_params(model, None if weight is None else weight[indices])
    with config_context(enable_metadata_routing=False):
        return clone(model).fit(frame[indices].to_native(), y[indices], **params)


def _predict_rows(model: Any, frame: nw.DataFrame, mask: np.ndarray) -> np.ndarray:
    return np.ravel(model.predict(frame[np.flatnonzero(mask)].to_native()))
