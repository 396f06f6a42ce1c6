"""Products and ratios of review and reviewer features, and k-means clusters of reviewers."""

import re
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_scalar
lazy from scipy.cluster.vq import kmeans2

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table
from helpful.features import reasons
from helpful.features.aggregates import compute_nanmean, fill_missing, stack_columns
from helpful.features.base import ReviewTransformer
from helpful.features.meta import MEASURES, MetaFeatures
from helpful.features.validation import check_fill_values, check_names
from helpful.persistence.validation import check_array, check_type
from helpful.runtime.hashing import draw_seed, sample_by_hash

# Each product or ratio, and the group that explanations report it under.
COMBINATIONS = {
    "length*age": reasons.STRUCTURE,
    "length*user_categories": reasons.STRUCTURE,
    "length/user_length_mean": reasons.STRUCTURE,
    "length/item_length_mean": reasons.STRUCTURE,
    "age/user_age_mean": reasons.TIMING,
    "age/item_age_mean": reasons.TIMING,
    "stars/item_stars_mean": reasons.AGREEMENT,
    "user__helpful_votes*age": reasons.RECORD,
    "user__helpful_votes_per_review*age": reasons.RECORD,
    "user__helpful_votes_per_review*length": reasons.RECORD,
    "user_helpfulness*age": reasons.RECORD,
}
# The two dimensions of the clustering. Each uses the first of its features that is available.
_CLUSTER_FEATURES = (
    ("user__review_count", "user_reviews"),
    ("user__helpful_votes_per_review", "user_length_mean"),
)
_CLUSTER_SAMPLE_ROWS = 20_000
_KMEANS_ITERATIONS = 20
_MIN_SCALE = 1e-9
_FLOAT32_MAX = np.finfo(np.float32).max


class InteractionFeatures(ReviewTransformer):
    """Products, ratios and k-means clusters of reviewers (Kumar and Upadhyay, 5.1.4).

    A column's name is its formula, in terms of the review's ``length`` in words, ``age`` in days
    and ``stars``, and of `MetaFeatures`: ``length*age``, ``length/item_length_mean``. A column is
    omitted if the table lacks one of its inputs. Denominators are clipped to at least 1.

    ``cluster0``, ``cluster1``, ... indicate the reviewer's cluster, by the logarithms of the
    profile's review count and useful votes per review. Without profiles, the reviewer's review
    count in the table and mean review length are used. k-means is fitted on the reviewers of a
    sample of at most 20,000 reviews.

    Parameters
    ----------
    n_clusters : int, default=10
        The number of clusters, or of distinct points if that is smaller.
    meta : MetaFeatures, optional
        Supplies the aggregates and ``as_of``. It is cloned.
    n_jobs : int, optional
        The number of threads for tokenising. By default, all cores.
    random_state : int, optional
        Seeds k-means.

    Attributes
    ----------
    meta_ : MetaFeatures
    cluster_centers_ : ndarray of shape (n_clusters, 2)
        On the logarithmic scale, sorted by the second coordinate.

    Examples
    --------
    >>> import pandas as pd
    >>> reviews = pd.DataFrame({"text": ["Not bad", "Fine"], "time": ["2024-01-01", "2024-01-31"]})
    >>> InteractionFeatures().set_output(transform="pandas").fit_transform(reviews).to_dict("list")
    {'length*age': [60.0, 0.0]}
    """

    meta_: MetaFeatures
    fill_values_: dict[str, float]  # The replacement for NaN in each measure.
    combinations_: list[str]
    cluster_features_: list[str]
    scale_: np.ndarray  # The standard deviation of each clustering dimension.
    cluster_centers_: np.ndarray

    def __init__(
        self,
        n_clusters: int = 10,
        *,
        meta: MetaFeatures | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.meta = meta
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def context_(self) -> Table:
        return self.meta_.context_

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn. ``meta__as_of`` takes effect without a refit."""
        super().set_params(**params)
        if "meta__as_of" in params and self.__sklearn_is_fitted__():
            self.meta_.set_params(as_of=params["meta__as_of"])
        return self

    def transform_corpus(self, corpus: Corpus, excluded_folds: np.ndarray | int) -> np.ndarray:
        operands = {operand for name in self.combinations_ for operand in _parse_operands(name)}
        input_names = [*(operands - self.fill_values_.keys()), *self.cluster_features_]
        meta_columns = self.meta_.compute_columns(corpus, excluded_folds, input_names)
        columns = self.compute_columns(corpus.table, meta_columns)
        return stack_columns(columns, self.list_feature_names(), len(corpus))

    def list_feature_names(self) -> list[str]:
        clusters = [f"cluster{index}" for index in range(len(self.cluster_centers_))]
        return [*self.combinations_, *clusters]

    def compute_columns(
        self, rows: Table, meta_columns: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Return the features of `rows` by name, given their `meta_.compute_columns`."""
        measures = self.meta_.compute_measures(rows)
        operands = meta_columns | {
            name: fill_missing(measures[name], value) for name, value in self.fill_values_.items()
        }
        columns = {}
        for name in self.combinations_:
            left, right = (
                np.asarray(operands[operand], float) for operand in _parse_operands(name)
            )
            values = left * right if "*" in name else left / right.clip(1)
            columns[name] = values.clip(-_FLOAT32_MAX, _FLOAT32_MAX)
        if len(centers := self.cluster_centers_ / self.scale_):
            points = self._compute_points(meta_columns, len(rows)) / self.scale_
            labels = _find_nearest_centers(points, centers)
            columns |= {f"cluster{index}": labels == index for index in range(len(centers))}
        return columns

    def validate_state(self) -> None:
        super().validate_state()
        check_type("meta_", self.meta_, MetaFeatures)
        check_fill_values(self.fill_values_, MEASURES)
        check_names("combinations_", self.combinations_, self._list_available_combinations())
        check_names("cluster_features_", self.cluster_features_, self.meta_.list_feature_names())
        dimension_count = len(self.cluster_features_)
        check_array("scale_", self.scale_, np.float64, (dimension_count,), low=_MIN_SCALE)
        shape = (None if dimension_count else 0), dimension_count
        check_array("cluster_centers_", self.cluster_centers_, np.float64, shape)

    def _fit(self, corpus: Corpus) -> None:
        check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        table = corpus.table
        self.meta_ = clone(self.meta or MetaFeatures()).fit(corpus, table.y, table.weight)
        measures = self.meta_.compute_measures(self.meta_.context_)
        self.fill_values_ = {
            name: float(compute_nanmean(measures[name])) for name in self.meta_.list_measures()
        }
        self.combinations_ = self._list_available_combinations()
        self._fit_clusters(corpus)

    def _fit_clusters(self, corpus: Corpus) -> None:
        available, keys = self.meta_.list_feature_names(), self.meta_.context_.key
        candidates = ([name for name in names if name in available] for names in _CLUSTER_FEATURES)
        self.cluster_features_ = [names[0] for names in candidates if names]
        max_key = keys[sample_by_hash(keys, _CLUSTER_SAMPLE_ROWS)[-1]]
        sample = corpus.select(corpus.table.key <= max_key)
        columns = self.meta_.compute_columns(sample, 0, self.cluster_features_)
        # One point per user, and one per anonymous review.
        authors = np.where(sample.table.user != 0, sample.table.user, sample.table.key)
        points = self._compute_points(columns, len(sample))[
            np.unique(authors, return_index=True)[1]
        ]
        deviations = points.std(axis=0)
        self.scale_ = np.where(deviations > _MIN_SCALE, deviations, 1)
        centers = _fit_kmeans(points / self.scale_, self.n_clusters, draw_seed(self.random_state))
        self.cluster_centers_ = centers * self.scale_

    def _update(self, corpus: Corpus) -> None:
        self.meta_.partial_fit(corpus, corpus.table.y, corpus.table.weight)

    def _list_available_combinations(self) -> list[str]:
        operands = {*self.fill_values_, *self.meta_.list_feature_names()}
        return [name for name in COMBINATIONS if operands.issuperset(_parse_operands(name))]

    def _compute_points(self, meta_columns: dict[str, np.ndarray], row_count: int) -> np.ndarray:
        points = stack_columns(meta_columns, self.cluster_features_, row_count)
        return np.log1p(points.clip(0), dtype=float)


def _parse_operands(combination: str) -> list[str]:
    return re.split("[*/]", combination)


def _fit_kmeans(points: np.ndarray, max_clusters: int, seed: int) -> np.ndarray:
    """Return the sorted cluster centers; none if `points` has no columns."""
    if not points.size:
        return points[:0]
    cluster_count = min(max_clusters, len(np.unique(points, axis=0)))
    with warnings.catch_warnings(action="ignore"):  # An empty cluster keeps its previous center.
        centers, _ = kmeans2(points, cluster_count, _KMEANS_ITERATIONS, minit="++", seed=seed)
    return centers[np.lexsort(centers.T)]


def _find_nearest_centers(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the index of each point's nearest center, the lowest in a tie."""
    labels, min_distances = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    for index, center in enumerate(centers):
        distances = ((points - center) ** 2).sum(axis=1)
        labels[distances < min_distances] = index
        np.minimum(min_distances, distances, out=min_distances)
    return labels
