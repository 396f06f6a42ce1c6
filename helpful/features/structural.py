"""Text statistics of each review: counts, parts of speech, readability and sentiment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import convert_as_of, find_latest_day
from helpful.features.aggregates import fill_missing
from helpful.features.base import ReviewTransformer
from helpful.features.validation import check_names, check_real
from helpful.persistence.validation import check_type
from helpful.text import COUNTS, Tokens
from helpful.text.lexicon import iter_word_profiles

# The lexicon roles that each part-of-speech count, and each share of the words, sums.
_ROLE_COUNTS = {
    "adjectives": ("adjective", "comparative"),
    "nouns": ("noun", "name"),
    "verbs": ("verb", "participle", "auxiliary", "i'm", "isn't"),
    "adverbs": ("adverb",),
}
_ROLE_SHARES = {
    "name_share": ("name",),
    "comparative_share": ("comparative",),
    "first_person_share": ("i", "i'm", "me", "my"),
    "second_person_share": ("you",),
    "negation_share": ("not", "isn't"),
}
SENTIMENT_FEATURES = ("polarity", "subjectivity", "positive_share", "negative_share")
STATISTICS = (
    "words",
    "title_words",
    *COUNTS,
    *_ROLE_COUNTS,
    *_ROLE_SHARES,
    "distinct_share",
    "capital_share",
    "punctuation_share",
    "word_length",
    "sentence_length",
    "flesch_reading_ease",
    "flesch_kincaid_grade",
    "gunning_fog",
    "smog",
    "coleman_liau",
    "automated_readability",
    *SENTIMENT_FEATURES,
)
# The features that are read from the table, not the text. They follow the statistics.
_TABLE_FEATURES = ("stars", "age")
# The input column that a feature requires, if it is not "text".
_REQUIRED_COLUMNS = {
    "title_words": "title",
    "title_characters": "title",
    "stars": "rating",
    "age": "time",
}


def compute_text_statistics(
    tokens: Tokens, names: Sequence[str] = STATISTICS, extra_column_count: int = 0
) -> np.ndarray:
    """Return a float32 row per review: the statistics in `names`, then uninitialised columns.

    All statistics are finite, and 0 for an empty text.
    """
    columns = np.empty((len(names) + extra_column_count, len(tokens)), np.float32)
    word_counts = np.diff(tokens.offsets) - tokens.title_lengths
    for rows, word_sums in iter_word_profiles(tokens):
        counts = dict(zip(COUNTS, tokens.counts[rows].T.astype(np.float32, "C"), strict=True))
        counts["title_words"] = tokens.title_lengths[rows]
        counts["words"] = word_counts[rows].astype(np.float32)
        statistics = counts | _derive_statistics(counts, word_sums)
        for column, name in zip(columns, names, strict=False):
            column[rows] = statistics[name]
    return columns.T


def _derive_statistics(counts: dict[str, Any], word_sums: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return the statistics that derive from the scanner's `counts` and the lexicon's sums."""
    words, sentences = np.maximum(counts["words"], 1), np.maximum(counts["sentences"], 1)
    sentiment_words = np.maximum(word_sums["rated"], 1)
    sentence_length, word_length = counts["words"] / sentences, counts["letters"] / words
    syllables_per_word, polysyllables = word_sums["syllables"] / words, word_sums["polysyllables"]
    readability = {
        "flesch_reading_ease": 206.835 - 1.015 * sentence_length - 84.6 * syllables_per_word,
        "flesch_kincaid_grade": 0.39 * sentence_length + 11.8 * syllables_per_word - 15.59,
        "gunning_fog": 0.4 * (sentence_length + 100 * polysyllables / words),
        "smog": 1.043 * np.sqrt(30 * polysyllables / sentences) + 3.1291,
        "coleman_liau": 5.88 * word_length - 29.6 * sentences / words - 15.8,
        "automated_readability": (
            4.71 * (word_length + counts["digits"] / words) + 0.5 * sentence_length - 21.43
        ),
    }

    def count_roles(roles: tuple[str, ...]) -> Any:
        return sum(word_sums[role] for role in roles)

    return {
        **{name: np.where(counts["words"], values, 0) for name, values in readability.items()},
        **{name: count_roles(roles) for name, roles in _ROLE_COUNTS.items()},
        **{name: count_roles(roles) / words for name, roles in _ROLE_SHARES.items()},
        "distinct_share": word_sums["distinct"] / words,
        "capital_share": counts["capitals"] / np.maximum(counts["letters"], 1),
        "punctuation_share": counts["punctuation"] / np.maximum(counts["characters"], 1),
        "word_length": word_length,
        "sentence_length": sentence_length,
        "polarity": word_sums["polarity"] / sentiment_words,
        "subjectivity": word_sums["subjectivity"] / sentiment_words,
        "positive_share": word_sums["positive"] / words,
        "negative_share": word_sums["negative"] / words,
    }


class StructuralFeatures(ReviewTransformer):
    """Counts, parts of speech, readability, sentiment, stars and age (Kumar and Upadhyay, 5.1.1).

    Counts are valid for any language. Parts of speech, readability and sentiment assume English.
    The title's columns, ``stars`` and ``age`` are omitted if the table lacks their input column.
    A missing rating or date takes the training median. No votes are used.

    Parameters
    ----------
    as_of : date or str, optional
        The day on which ages are computed. By default, the latest date passed to ``fit`` or
        ``partial_fit``. Setting it on a fitted transformer takes effect without a refit.
    n_jobs : int, optional
        The number of threads. By default, all cores.

    Attributes
    ----------
    snapshot_ : float
        The day on which ages are computed, in days since 1970.
    median_rating_, median_time_ : float
        The replacements for a missing rating and a missing date.

    Examples
    --------
    >>> import pandas as pd
    >>> reviews = pd.DataFrame({"text": ["A great lamp. I love it!"], "rating": [5]})
    >>> features = StructuralFeatures().set_output(transform="pandas").fit_transform(reviews)
    >>> features.loc[0, ["words", "sentences", "adjectives", "stars"]].tolist()
    [6.0, 2.0, 1.0, 5.0]
    """

    input_roles = ("rating", "title", "time")

    def __init__(self, as_of: Any = None, n_jobs: int | None = None) -> None:
        self.as_of = as_of
        self.n_jobs = n_jobs

    @property
    def snapshot_(self) -> float:
        latest_time = self.latest_time_  # Raises `AttributeError` before `fit`.
        return latest_time if self.as_of is None else convert_as_of(self.as_of)

    def transform_corpus(self, corpus: Corpus, excluded_folds: np.ndarray | int) -> np.ndarray:
        table, snapshot_day = corpus.table, self.snapshot_
        median_age = np.fmax(snapshot_day - self.median_time_, 0)
        table_columns = {
            "stars": fill_missing(table.rating, self.median_rating_),
            "age": fill_missing(table.compute_age(snapshot_day), median_age),
        }
        statistics, table_features = self._split_feature_names()
        blocks = corpus.tokens.map(
            compute_text_statistics, statistics, len(table_features)
        ).gather()
        # A block from a remote worker may be read-only.
        matrix = np.concatenate(blocks) if len(blocks) > 1 else np.require(blocks[0], None, "W")
        for index, name in enumerate(table_features, start=len(statistics)):
            matrix[:, index] = table_columns[name]
        return matrix

    def list_feature_names(self) -> list[str]:
        return self.feature_names_

    def validate_state(self) -> None:
        super().validate_state()
        check_names("feature_names_", self.feature_names_)
        statistics, table_features = self._split_feature_names()
        check_names("feature_names_", statistics, STATISTICS)
        check_names("feature_names_", table_features, _TABLE_FEATURES)
        check_type("latest_time_", self.latest_time_, float)
        check_type("snapshot_", self.snapshot_, float)
        check_real("median_rating_", self.median_rating_)
        check_real("median_time_", self.median_time_)

    def _fit(self, corpus: Corpus) -> None:
        corpus.table.get_snapshot_day(self.as_of)  # Rejects an invalid `as_of`.
        self.feature_names_ = [
            name
            for name in (*STATISTICS, *_TABLE_FEATURES)
            if _REQUIRED_COLUMNS.get(name, "text") in corpus.columns
        ]
        self.latest_time_ = corpus.table.get_snapshot_day()
        self.median_rating_ = _compute_nanmedian(corpus.table.rating)
        self.median_time_ = _compute_nanmedian(corpus.table.time)

    def _update(self, corpus: Corpus) -> None:
        latest_day = find_latest_day(np.append(corpus.table.time, self.latest_time_))
        self.latest_time_ = float(np.fmax(self.latest_time_, latest_day))

    def _split_feature_names(self) -> tuple[list[str], list[str]]:
        """Return the leading text statistics and the trailing table features."""
        statistic_count = sum(name not in _TABLE_FEATURES for name in self.feature_names_)
        return self.feature_names_[:statistic_count], self.feature_names_[statistic_count:]


def _compute_nanmedian(values: np.ndarray) -> float:
    """Return the median, skipping NaN; 0 if all values are NaN."""
    present = values[~np.isnan(values)]
    return float(np.median(present)) if len(present) else 0.0
