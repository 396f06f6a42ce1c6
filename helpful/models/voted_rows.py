"""Use unvoted rows with scikit-learn's regressors and scorers, which refuse NaN in `y`."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import BaseCrossValidator, GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import Tags, _safe_indexing, check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from helpful.corpus.encoding import encode_reviews
from helpful.corpus.identity import merge_versions
from helpful.errors import InputError
from helpful.models.base import ReviewRegressor
from helpful.runtime.hashing import combine_hashes, find_indices

_SEARCHES = GridSearchCV, RandomizedSearchCV


class VotedRowsRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Fit `transformer` on all rows, and `estimator` on those whose ``y`` is not NaN.

    Both get ``sample_weight`` if they accept it, with or without metadata routing. A row of weight
    0 is unvoted.

    Parameters
    ----------
    estimator : regressor
    transformer : transformer, optional
        It must accept NaN in ``y``, as this library's transformers and their unions do.

    Attributes
    ----------
    estimator_, transformer_
        The fitted clones.

    Examples
    --------
    >>> import helpful
    >>> from sklearn.linear_model import Ridge
    >>> reviews = helpful.datasets.make_reviews(200)
    >>> model = VotedRowsRegressor(Ridge(), helpful.StructuralFeatures())
    >>> model.fit(reviews, helpful.helpfulness(reviews)).predict(reviews).shape
    (200,)
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(self, estimator: Any, transformer: Any = None) -> None:
        self.estimator = estimator
        self.transformer = transformer

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit clones of `transformer` and `estimator`."""
        y, weight, voted = _find_voted_rows(X, y, sample_weight)
        self.transformer_ = None if self.transformer is None else clone(self.transformer)
        with config_context(enable_metadata_routing=False):
            if self.transformer_ is not None:
                params = build_weight_params(self.transformer_, weight)
                X = self.transformer_.fit_transform(X, y, **params)
            params = build_weight_params(self.estimator, None if weight is None else weight[voted])
            self.estimator_ = clone(self.estimator).fit(
                _safe_indexing(X, voted), y[voted], **params
            )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a prediction for each row of `X`."""
        check_is_fitted(self)
        features = X if self.transformer_ is None else self.transformer_.transform(X)
        return self.estimator_.predict(features)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination over the voted rows."""
        y, weight, voted = _find_voted_rows(X, y, sample_weight)
        predictions = self.predict(_safe_indexing(X, voted))
        return r2_score(
            y[voted], predictions, sample_weight=None if weight is None else weight[voted]
        )

    @property
    def n_features_in_(self) -> int:
        return (self.estimator_ if self.transformer_ is None else self.transformer_).n_features_in_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = self.transformer is not None
        return tags


class ReviewKFold(BaseCrossValidator):
    """K folds of the voted reviews. Copies share a fold, and unvoted rows are always trained on.

    Parameters
    ----------
    n_splits : int, default=5
    test_unvoted : bool, default=False
        With False, a test set has only voted rows, so any scorer works. With True, each unvoted
        row is in one test set too, as ``cross_val_predict`` and ``StackingRegressor`` require.
    random_state : int, default=0
        Seeds the assignment, which does not depend on the order of the rows.

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(200)
    >>> y = helpful.helpfulness(reviews)
    >>> [bool(y.iloc[test].notna().all()) for _, test in ReviewKFold(2).split(reviews, y)]
    [True, True]
    """

    def __init__(
        self, n_splits: int = 5, *, test_unvoted: bool = False, random_state: int = 0
    ) -> None:
        self.n_splits = check_scalar(n_splits, "n_splits", Integral, min_val=2)
        self.test_unvoted = test_unvoted
        self.random_state = check_scalar(random_state, "random_state", Integral, min_val=0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`."""
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test indices of each fold. `groups` is ignored."""
        _, _, voted = _find_voted_rows(X, y, None)
        table = merge_versions(encode_reviews(X).table)
        keys = combine_hashes(self.random_state, table.duplicate_key)
        voted_keys = np.unique(keys[voted])
        if len(voted_keys) < self.n_splits:
            raise InputError(
                f"{len(voted_keys)} distinct voted reviews are too few for "
                f"`n_splits={self.n_splits}`"
            )
        key_indices = find_indices(voted_keys, keys)
        is_held_out = key_indices >= 0  # A voted review, or a copy of one.
        folds = np.where(is_held_out, key_indices, keys % np.uint64(self.n_splits)) % self.n_splits
        for fold in range(self.n_splits):
            in_fold = folds == fold
            test = np.flatnonzero(in_fold) if self.test_unvoted else voted[in_fold[voted]]
            yield np.flatnonzero(~(in_fold & is_held_out)), test


def accepts_unvoted_rows(estimator: Any) -> bool:
    """Return whether `estimator` is known to fit with NaN in `y`."""
    if isinstance(estimator, Pipeline):
        return accepts_unvoted_rows(estimator[-1])
    if isinstance(estimator, StackingRegressor | VotingRegressor):
        return all(map(accepts_unvoted_rows, _list_members(estimator)))
    if isinstance(estimator, _SEARCHES):
        skips_unvoted = isinstance(estimator.cv, ReviewKFold) and not estimator.cv.test_unvoted
        return skips_unvoted and accepts_unvoted_rows(estimator.estimator)
    return isinstance(estimator, ReviewRegressor | VotedRowsRegressor)


def build_weight_params(estimator: Any, weight: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the fit parameters that pass `weight` on, where possible without metadata routing."""
    if weight is None:
        return {}
    if isinstance(estimator, Pipeline):
        return {
            f"{step_name}__{name}": weight
            for step_name, step in estimator.steps
            for name in build_weight_params(step, weight)
        }
    return {"sample_weight": weight} if _accepts_weights(estimator) else {}


def _accepts_weights(estimator: Any) -> bool:
    """Return whether `estimator.fit` can take `sample_weight` under that name."""
    if isinstance(estimator, StackingRegressor | VotingRegressor | FeatureUnion):
        return all(map(_accepts_weights, _list_members(estimator)))
    if isinstance(estimator, _SEARCHES):
        return _accepts_weights(estimator.estimator)
    return has_fit_parameter(estimator, "sample_weight")


def _list_members(composite: Any) -> list[Any]:
    """Return the estimators that an ensemble or a union fits on its `y`."""
    is_union = isinstance(composite, FeatureUnion)
    pairs = composite.transformer_list if is_union else composite.estimators
    members = [member for _, member in pairs if member != "drop"]
    if isinstance(composite, StackingRegressor):
        members.append(
            RidgeCV() if composite.final_estimator is None else composite.final_estimator
        )
    return members


def _find_voted_rows(
    X: Any, y: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Return `y` and `sample_weight` as float arrays, and the indices of the voted rows."""
    if y is None:
        raise InputError("`y` is None; try helpful.helpfulness(X)")
    check_consistent_length(X, y, sample_weight)
    y = column_or_1d(np.asarray(y))
    y = np.where(pd.isna(y), np.nan, y).astype(float)
    weight = None if sample_weight is None else np.asarray(sample_weight, float)
    if weight is not None:
        y[weight == 0] = np.nan
    voted = np.flatnonzero(~np.isnan(y))
    if not len(voted):
        raise InputError(f"none of the {len(y):,} rows has a `y` to learn from")
    return y, weight, voted
