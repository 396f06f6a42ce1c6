"""For each estimator, an equivalent built from common libraries."""

from itertools import pairwise

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder
from text import count_with_pandas

from helpful import TreeEnsembleRegressor

PATTERNS = (r"\S+", r"[.!?]+", "[A-Z]", "!", r"\?", r"\d+", r"\n|<br")


class Peer:
    """Text counts, rating and date features, user and item means, and 5,000 tf-idf words."""

    def fit(self, reviews, y, context=None, weight=None):
        """Fit on rows with a `y`. The ratings and dates in `context` are also used."""
        by_item = pd.concat([reviews, context]).groupby("item")
        self.item_mean_ratings, self.first_review_times = by_item.rating.mean(), by_item.time.min()
        weight = None if weight is None else weight[y.notna()]
        reviews, y = reviews[y.notna()], y.dropna()
        folds = KFold(5, shuffle=True, random_state=0)
        self.target_encoder = TargetEncoder(target_type="continuous", cv=folds)
        self.vectorizer = TfidfVectorizer(max_features=5000, min_df=3, sublinear_tf=True)
        means = self.target_encoder.fit_transform(_select_ids(reviews), y)
        X = self._build_matrix(
            reviews, means, self.vectorizer.fit_transform(_join_title_and_text(reviews))
        )
        self.trees = LGBMRegressor(
            n_estimators=300, learning_rate=0.03, colsample_bytree=0.5, random_state=0, verbose=-1
        ).fit(X, y, sample_weight=weight)
        return self

    def predict(self, reviews):
        means, words = (
            self.target_encoder.transform(_select_ids(reviews)),
            self.vectorizer.transform(_join_title_and_text(reviews)),
        )
        return self.trees.predict(self._build_matrix(reviews, means, words))

    def _build_matrix(self, reviews, means, words):
        item_mean_rating = reviews.item.map(self.item_mean_ratings)
        numeric_columns = [
            reviews.text.str.len(),
            *map(reviews.text.str.count, PATTERNS),
            reviews.title.str.len(),
            reviews.rating,
            item_mean_rating,
            reviews.rating - item_mean_rating,
            (reviews.time - pd.Timestamp("1990")).dt.days,
            (reviews.time - self.first_review_times.reindex(reviews.item).to_numpy()).dt.days,
        ]
        return sparse.hstack([np.column_stack(numeric_columns).astype(float), means, words], "csr")


class StringCounts:
    def fit(self, reviews, y):
        return self

    def transform(self, reviews):
        return count_with_pandas(reviews.text)


class Tfidf:
    PARAMETERS = frozendict({"ngram_range": (1, 2), "min_df": 3})

    def fit(self, reviews, y):
        self.vectorizer = TfidfVectorizer(**self.PARAMETERS).fit(_join_title_and_text(reviews))
        return self

    def transform(self, reviews):
        return self.vectorizer.transform(_join_title_and_text(reviews))


class GroupMeans:
    """Per-user and per-item statistics from pandas, with scikit-learn's target encoding."""

    def fit(self, reviews, y):
        numeric_columns = self._extract_numeric_columns(reviews)
        statistics = ["mean", "std", "count"]
        self.group_statistics = {
            key: numeric_columns.groupby(reviews[key]).agg(statistics) for key in ("user", "item")
        }
        self.target_encoder = TargetEncoder(target_type="continuous")
        self.target_encoder.fit(_select_ids(reviews[y.notna()]), y.dropna())
        return self

    def transform(self, reviews):
        joined = [table.reindex(reviews[key]) for key, table in self.group_statistics.items()]
        return np.hstack(
            [
                self._extract_numeric_columns(reviews),
                *joined,
                self.target_encoder.transform(_select_ids(reviews)),
            ]
        )

    def _extract_numeric_columns(self, reviews):
        days = (reviews.time - pd.Timestamp("1990")).dt.days
        return pd.concat([reviews.rating, days, reviews.text.str.count(r"\S+")], axis=1)


class Tomotopy:
    """Runs the `max_iter` of `reference`. benchmarks/sampler.py compares at equal quality."""

    def __init__(self, reference):
        self.topic_count, self.sweep_count = reference.n_components, reference.max_iter

    def fit(self, counts, y):
        from tomotopy import LDAModel

        self.model = LDAModel(k=self.topic_count, seed=0)
        for words in self._iter_documents(counts):
            self.model.add_doc(words)
        self.model.train(self.sweep_count)
        return self

    def transform(self, counts):
        documents = [self.model.make_doc(words) for words in self._iter_documents(counts)]
        return self.model.infer(documents, iterations=20)

    def _iter_documents(self, counts):
        terms = np.arange(counts.shape[1]).astype(str).astype(object)
        for start, stop in pairwise(counts.indptr):
            term_counts = counts.data[start:stop].astype(int)
            yield terms[counts.indices[start:stop]].repeat(term_counts).tolist() or ["0"]


class LightGBMAndExtraTrees:
    """The two libraries' estimators, with the default settings of `TreeEnsembleRegressor`."""

    def fit(self, X, y):
        reference = TreeEnsembleRegressor()
        self.booster = LGBMRegressor(
            n_estimators=reference.n_estimators,
            learning_rate=reference.learning_rate,
            num_leaves=reference.max_leaf_nodes,
            subsample=reference.subsample,
            subsample_freq=1,
            colsample_bytree=reference.max_features,
            verbose=-1,
        ).fit(X, y)
        self.extra_trees = ExtraTreesRegressor(
            reference.n_extra_trees,
            min_samples_leaf=reference.extra_min_samples_leaf,
            max_features=reference.extra_max_features,
            n_jobs=-1,
        ).fit(X, y)
        return self

    def predict(self, X):
        return (self.booster.predict(X) + self.extra_trees.predict(X)) / 2


def _select_ids(reviews):
    return reviews[["user", "item"]].fillna("")


def _join_title_and_text(reviews):
    return reviews.title + ". " + reviews.text
