"""The mean, and the four baselines of Mukherjee, Popat and Weikum's section 6.1.

Each has the feature types that the section lists for it. As in the paper, features that a table of
reviews cannot supply (social networks, genres, lists of product features) are omitted.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import FOLD_COUNT, Table
from helpful.errors import InputError
from helpful.evaluation.tuning import Blend, cross_fit_terms
from helpful.features.aggregates import (
    INCLUDED_FOLDS,
    apply_by_group,
    compute_fold_means,
    stack_columns,
)
from helpful.features.consistency import ConsistencyIndex
from helpful.features.lexical import LexicalFeatures
from helpful.features.structural import STATISTICS, compute_text_statistics
from helpful.features.validation import check_names
from helpful.models.base import ReviewRegressor
from helpful.persistence.validation import check_array, check_equal, check_type
from helpful.runtime.hashing import combine_hashes, sample_by_hash
from helpful.runtime.threads import get_thread_count

MAX_TRAINING_ROWS = 500_000  # With more voted reviews, a baseline is fitted on a sample.

_LENGTH_FEATURES = ("words", "characters", "sentences", "title_words")
# Each part-of-speech share, and the count that it divides by the word count.
_SPEECH_SHARES = {
    "noun_share": "nouns",
    "verb_share": "verbs",
    "adjective_share": "adjectives",
    "adverb_share": "adverbs",
}
_SYNTAX_FEATURES = (
    *_SPEECH_SHARES,
    *("name_share", "comparative_share", "first_person_share", "numbers"),
)
_SENTIMENT_FEATURES = ("polarity", "subjectivity", "positive_share", "negative_share")


class MeanBaseline(ReviewRegressor):
    """Predict the mean of the training target for every review; for counts, that of ``log1p``.

    Parameters
    ----------
    target : {"auto", "ratio", "count"}, default="auto"
    """

    def __init__(self, *, target: str = "auto") -> None:
        self.target = target

    def validate_state(self) -> None:
        super().validate_state()
        check_array("fold_means_", self.fold_means_, np.float64, (len(INCLUDED_FOLDS),))

    def _fit(self, corpus: Corpus) -> None:
        self.fold_means_ = compute_fold_means(corpus.table)
        self.context_ = corpus.table.to_context()

    def _predict(self, corpus: Corpus, out_of_fold: bool, age: float | None) -> np.ndarray:
        return self.fold_means_[corpus.table.fold_mask * out_of_fold]


class FeatureBaseline(ReviewRegressor):
    """A tuned blend of ridge regression and boosted trees, on the class's `features`.

    Parameters
    ----------
    target : {"auto", "ratio", "count"}, default="auto"
    cross_fit : bool, default=True
        Also fit a blend without each of five folds, for ``oof_prediction_``. With False,
        `predict` returns the same values and `fit` does a fifth of the work.
    n_jobs : int, optional
        The number of threads. By default, all cores.
    """

    features: tuple[str, ...]
    uses_terms = False  # Whether the score of a ridge regression on tf-idf is the last feature.

    def __init__(
        self, *, target: str = "auto", cross_fit: bool = True, n_jobs: int | None = None
    ) -> None:
        self.target = target
        self.cross_fit = cross_fit
        self.n_jobs = n_jobs

    def validate_state(self) -> None:
        super().validate_state()
        check_names("feature_names_", self.feature_names_, self.features)
        check_type("blends_", self.blends_, list)
        if len(self.blends_) != 1:
            check_equal("len(blends_)", len(self.blends_), FOLD_COUNT + 1)
        feature_count = len(self.feature_names_) + self.uses_terms
        for blend in self.blends_:
            check_type("each of blends_", blend, Blend)
            check_equal("feature_count of each of blends_", blend.feature_count, feature_count)
        if self.uses_terms:
            check_type("lexical_", self.lexical_, LexicalFeatures)
            shape = len(self.blends_), len(self.lexical_.list_feature_names())
            check_array("term_coefficients_", self.term_coefficients_, np.floating, shape)

    def _fit(self, corpus: Corpus) -> None:
        table = corpus.table
        self.context_ = table.to_context()
        self.feature_names_ = list(self.features)
        indices = sample_by_hash(combine_hashes(0, table.key), MAX_TRAINING_ROWS, mask=table.voted)
        is_sampled = np.zeros(len(table), bool)
        is_sampled[indices] = True
        sample = corpus.select(is_sampled)
        text_columns, thread_count = _compute_text_columns(sample), get_thread_count(self.n_jobs)
        if self.uses_terms:
            self.lexical_ = LexicalFeatures(
                min_df=3, max_features=50_000, sublinear_tf=True, n_jobs=self.n_jobs
            )
            terms = self.lexical_.fit(sample).transform_corpus(sample, 0)

        # The blend fitted on all votes, then the one fitted without each fold.
        self.blends_: list[Blend] = []
        term_coefficients = []
        for excluded_folds in [0, *(1 << fold for fold in range(FOLD_COUNT) if self.cross_fit)]:
            rows = sample.table
            is_training = rows.fold_mask != excluded_folds
            if not is_training.any():  # Every row is in the excluded fold: predict 0.
                is_training = ~is_training
                rows = replace(rows, y=np.zeros(len(rows)), weight=np.ones_like(rows.weight))
            X = self._build_matrix(rows, text_columns, rows.fold_mask | excluded_folds)[is_training]
            rows = rows.take(is_training)
            if self.uses_terms:
                coefficients, scores = cross_fit_terms(
                    terms[is_training], rows.y, rows.weight, rows.fold
                )
                term_coefficients.append(coefficients)
                X = np.column_stack([X, scores])
            is_validation = rows.fold == rows.fold.min()
            self.blends_.append(Blend.fit(X, rows.y, rows.weight, is_validation, thread_count))
        if self.uses_terms:
            self.term_coefficients_ = np.array(term_coefficients)

    def _update(self, corpus: Corpus) -> None:
        self.context_ = self.context_.upsert(corpus.table)

    def _predict(self, corpus: Corpus, out_of_fold: bool, age: float | None) -> np.ndarray:
        if out_of_fold and len(self.blends_) == 1:
            raise InputError("out-of-fold scores and ranking need a model with `cross_fit=True`")
        if not len(corpus):
            return np.empty(0)
        rows = corpus.table
        X = self._build_matrix(rows, _compute_text_columns(corpus), rows.fold_mask * out_of_fold)
        blend_indices = (rows.fold + 1) * out_of_fold
        if self.uses_terms:
            scores = self.lexical_.transform_corpus(corpus, 0) @ self.term_coefficients_.T
            X = np.column_stack([X, scores[np.arange(len(rows)), blend_indices]])
        thread_count = get_thread_count(self.n_jobs)
        return apply_by_group(
            blend_indices,
            lambda index, indices: self.blends_[index].predict(X[indices], thread_count),
        )

    def _build_matrix(
        self, rows: Table, text_columns: dict[str, np.ndarray], excluded_folds: np.ndarray
    ) -> np.ndarray:
        columns = text_columns | compute_history_columns(self._index, rows, excluded_folds)
        return stack_columns(columns, self.feature_names_, len(rows), float)

    @cached_property
    def _index(self) -> ConsistencyIndex:
        return ConsistencyIndex(self.context_, min_user_reviews=1, smoothing=1.0)


class OMahonyBaseline(FeatureBaseline):
    """O'Mahony and Smyth (2009): reputation, ratings as sentiment, length, case and review counts.

    Reputation is the mean helpfulness of the user's other reviews, cross-fitted.
    The parameters are those of `FeatureBaseline`.
    """

    features = (
        *("user_reputation", "user_vote_weight"),
        *("rating", "user_rating", "user_rating_spread", "user_rating_deviation"),
        *("item_rating", "item_rating_spread", "item_rating_deviation"),
        *(*_LENGTH_FEATURES, "capital_share", "all_caps_words", "punctuation_share"),
        *("user_reviews", "item_reviews"),
    )


class LuBaseline(FeatureBaseline):
    """Lu and others (2010): parts of speech, sentiment, length, and the reviewer's ratings.

    The parameters are those of `FeatureBaseline`.
    """

    features = (
        *(*_SYNTAX_FEATURES, "punctuation_share", *_SENTIMENT_FEATURES),
        *(*_LENGTH_FEATURES, "sentence_length", "distinct_share"),
        *("rating", "user_rating", "user_rating_spread", "user_reviews"),
    )


class KimBaseline(FeatureBaseline):
    """Kim and others (2006): structure, tf-idf, parts of speech, sentiment and stars.

    The tf-idf of words enters as the score of a tuned, cross-fitted ridge regression.
    The parameters are those of `FeatureBaseline`.
    """

    features = (
        *(*_LENGTH_FEATURES, "sentence_length", "questions", "exclamations", "lines"),
        *(*_SYNTAX_FEATURES, *_SENTIMENT_FEATURES, "rating", "item_rating_deviation"),
    )
    uses_terms = True


class LiuBaseline(FeatureBaseline):
    """Liu and others (2008): the reviewer's expertise, parts of speech and timeliness.

    Without genres, expertise is the mean helpfulness of the user's other reviews, cross-fitted,
    and their number. The parameters are those of `FeatureBaseline`.
    """

    features = (
        *("user_reputation", "user_vote_weight", "user_reviews"),
        *(*_SYNTAX_FEATURES, "nouns", "verbs", "adjectives", "adverbs"),
        *("timeliness", "days_since_first", "date"),
    )


def compute_history_columns(
    index: ConsistencyIndex, rows: Table, excluded_folds: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the features of each row's user and item, computed from their other reviews."""
    user, item = lookups = index.locate_rows(rows)
    columns = index.compute_signed_columns(
        rows, lookups, excluded_folds, index.get_time_scale(None)
    )
    columns |= {
        "user_vote_weight": index.users.sum_votes(user.codes, excluded_folds)[1],
        "rating": rows.rating,
        "days_since_first": index.compute_delays(rows, item),
        "date": rows.time,
    }
    for owner, lookup, groups, ratings in (
        ("user", user, index.users, index.user_ratings),
        ("item", item, index.items, index.item_ratings),
    ):
        mean, deviation = ratings.compute_statistics(lookup)
        columns[f"{owner}_rating"], columns[f"{owner}_rating_spread"] = mean, deviation
        columns[f"{owner}_reviews"] = groups.sizes[lookup.codes] - lookup.is_member
    return columns


def _compute_text_columns(corpus: Corpus) -> dict[str, np.ndarray]:
    statistics = corpus.map_rows(compute_text_statistics, STATISTICS)
    columns = dict(zip(STATISTICS, statistics.T, strict=True))
    word_count = np.maximum(columns["words"], 1)
    return columns | {name: columns[count] / word_count for name, count in _SPEECH_SHARES.items()}
