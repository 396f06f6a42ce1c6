"""A seeded corpus of synthetic reviews, with planted facets, levels and votes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpful.datasets import phrases
from helpful.runtime.hashing import combine_hashes, hash_to_uniform

_BLOCK_ROWS = 100_000
_START_TIME, _DAY_COUNT = np.datetime64("2015-01-01", "s"), 3650
_LEVEL_COUNT, _FACET_COUNT = len(phrases.STYLES), len(phrases.FACETS)
_FACET_EFFECTS = np.array([0.9, 0.5, 0.2, 0.0, -0.1, -1.5])  # In log-odds of a helpful vote.
_WORDS_PER_SENTENCE = 8.7
_TRUTH_COLUMNS = ["true_level", "true_facet", "true_helpfulness"]


def make_reviews(
    n_reviews: int = 2000, *, random_state: int | None = 0, **shape: Any
) -> pd.DataFrame:
    """Return synthetic reviews of headphones, oldest first.

    A review is more helpful when its author has a high level or a good record, when it discusses
    sound and not on delivery, and when it is long, early and close to the item's usual rating.
    A author's level never falls, and it shows in the wording alone, not in the choice of facets.

    Parameters
    ----------
    n_reviews : int, default=2000
    random_state : int or None, default=0
    **shape
        The other parameters of `review_blocks`.

    Examples
    --------
    >>> list(make_reviews(100, target="count"))
    ['user', 'item', 'rating', 'title', 'text', 'time', 'helpful_votes']
    """
    return pa.concat_tables(
        review_blocks(n_reviews, random_state=random_state, **shape)
    ).to_pandas()


def review_blocks(
    n_reviews: int = 2000,
    *,
    random_state: int | None = 0,
    n_users: int | None = None,
    n_items: int | None = None,
    mean_words: float = 60,
    vocabulary_size: int = 500,
    voted_share: float = 0.4,
    target: str = "ratio",
    truth: bool = False,
) -> Iterator[pa.Table]:
    """Return the rows of `make_reviews` as Arrow tables of up to 100,000, made one at a time.

    Parameters
    ----------
    n_reviews : int, default=2000
    random_state : int or None, default=0
    n_users, n_items : int, optional
        How many to draw from: by default a fifth and a fifteenth of `n_reviews`.
    mean_words : float, default=60
        The average length of a text. The shortest has one sentence of about nine words.
    vocabulary_size : int, default=500
        Roughly how many words to draw from. All but 250 are fictional product names.
    voted_share : float, default=0.4
        The share of reviews with five or more votes.
    target : {"ratio", "count"}, default="ratio"
        With "count" there is no ``total_votes``, and older reviews have had more readers.
    truth : bool, default=False
        Add ``true_level`` (0 to 2), ``true_facet`` (the main one) and ``true_helpfulness``.
    """
    n_users = max(n_reviews // 5, 1) if n_users is None else n_users
    n_items = max(n_reviews // 15, 1) if n_items is None else n_items
    counts = {"n_reviews": n_reviews, "n_users": n_users, "n_items": n_items}
    for name, value in (
        counts | {"mean_words": mean_words, "vocabulary_size": vocabulary_size}
    ).items():
        if value < 1:
            raise ValueError(f"{name} must be at least 1; got {value!r}")
    if not 0 <= voted_share <= 1:
        raise ValueError(f"voted_share must be between 0 and 1; got {voted_share!r}")
    if target not in ("ratio", "count"):
        raise ValueError(f"target must be 'ratio' or 'count'; got {target!r}")
    seed = int(np.random.default_rng(random_state).integers(2**31))
    name_count = max(vocabulary_size - 250, 1)
    generator = _ReviewGenerator(
        seed, n_reviews, n_users, n_items, mean_words, name_count, voted_share, target
    )
    blocks = map(generator.generate_block, range(0, n_reviews, _BLOCK_ROWS))
    return (block if truth else block.drop_columns(_TRUTH_COLUMNS) for block in blocks)


@dataclass(frozen=True)
class _ReviewGenerator:
    """The traits of users and items are hashes of their indices, so blocks share no state."""

    seed: int
    n_reviews: int
    n_users: int
    n_items: int
    mean_words: float
    name_count: int
    voted_share: float
    target: str

    def generate_block(self, start: int) -> pa.Table:
        rng = np.random.default_rng([self.seed, start])
        size = min(_BLOCK_ROWS, self.n_reviews - start)
        time_fraction = (start + np.arange(size) + rng.random(size)) / self.n_reviews
        user = (self.n_users * rng.random(size) ** 2).astype(int)
        # Items are launched one after another, and the newer ones draw more reviews.
        item = (self.n_items * time_fraction * rng.random(size) ** 0.3).astype(int)
        item_age = time_fraction - item / self.n_items

        initial_level = (self._hash_trait(user, 0) ** 1.3 * _LEVEL_COUNT).astype(int)
        level = np.minimum(
            initial_level + (time_fraction > 3 * self._hash_trait(user, 1)), _LEVEL_COUNT - 1
        )
        item_mean_rating = 2.5 + 2.5 * self._hash_trait(item, 2)
        rating = np.rint(rng.normal(item_mean_rating, 1.0)).clip(1, 5).astype(int)
        facets = rng.integers(_FACET_COUNT, size=(2, size))
        extra_sentences = max(self.mean_words / _WORDS_PER_SENTENCE - 1, 0)
        sentence_counts = 1 + rng.poisson(extra_sentences * rng.gamma(3, 1 / 3, size))

        log_odds = (
            0.7 * level
            + np.array([0.75, 0.25]) @ _FACET_EFFECTS[facets]
            + 0.5 * np.log(sentence_counts / (1 + extra_sentences))
            - 0.5 * np.abs(rating - item_mean_rating)
            + 0.8 * np.exp(-item_age / 0.05)
            + 1.0 * (self._hash_trait(user, 3) - 0.5)
            + 0.8 * (self._hash_trait(item, 4) - 0.5)
        )
        helpfulness = 1 / (1 + np.exp(-log_odds))
        return pa.table(
            {
                "user": _format_labels("user-", user),
                "item": _format_labels("item-", item),
                "rating": rating.astype(float),
                "title": phrases.build_titles().take(3 * (rating - 1) + rng.integers(3, size=size)),
                "text": self._generate_texts(rng, sentence_counts, facets, level, rating),
                "time": (
                    _START_TIME + (time_fraction * _DAY_COUNT * 86_400).astype("m8[s]")
                ).astype("M8[us]"),
                **self._generate_votes(rng, helpfulness, time_fraction),
                "true_level": level,
                "true_facet": pa.array(list(phrases.FACETS)).take(facets[0]),
                "true_helpfulness": helpfulness,
            }
        )

    def _hash_trait(self, indices: np.ndarray, trait_index: int) -> np.ndarray:
        return hash_to_uniform(combine_hashes(trait_index, indices), self.seed)

    @cached_property
    def _sentences(self) -> pa.Array:
        return pa.concat_arrays(
            [phrases.build_sentences(), phrases.build_comparisons(self.name_count)]
        )

    def _generate_texts(
        self,
        rng: np.random.Generator,
        sentence_counts: np.ndarray,
        facets: np.ndarray,
        level: np.ndarray,
        rating: np.ndarray,
    ) -> pa.Array:
        offsets = np.append(0, np.cumsum(sentence_counts))
        review_indices = np.repeat(np.arange(len(sentence_counts)), sentence_counts)
        size = offsets[-1]
        facet = np.where(
            rng.random(size) < 0.75, facets[0][review_indices], facets[1][review_indices]
        )
        style = np.where(
            rng.random(size) < 0.8, level[review_indices], rng.integers(_LEVEL_COUNT, size=size)
        )
        sentiment = (
            np.rint(rng.normal((rating[review_indices] - 1) / 2, 0.35)).clip(0, 2).astype(int)
        )
        group_index = (facet * _LEVEL_COUNT + style) * phrases.SENTIMENT_COUNT + sentiment
        sentence_indices = group_index * phrases.VARIANT_COUNT + rng.integers(
            phrases.VARIANT_COUNT, size=size
        )
        is_comparison = rng.random(size) < 0.1
        is_comparison[offsets[:-1]] = False
        name_indices = (self.name_count * rng.random(is_comparison.sum()) ** 3).astype(int)
        sentence_indices[is_comparison] = len(phrases.build_sentences()) + name_indices
        lists = pa.LargeListArray.from_arrays(offsets, self._sentences.take(sentence_indices))
        return pc.binary_join(lists, pa.scalar(" ", pa.large_string()))

    def _generate_votes(
        self, rng: np.random.Generator, helpfulness: np.ndarray, time_fraction: np.ndarray
    ) -> dict[str, np.ndarray]:
        size = len(helpfulness)
        if self.target == "count":
            exposure = (
                20 * self.voted_share * np.sqrt(1 - time_fraction) * rng.gamma(4, 1 / 4, size)
            )
            return {"helpful_votes": rng.poisson(exposure * helpfulness)}
        high_totals = 4 + rng.geometric(1 / 15, size)
        low_totals = np.minimum(rng.geometric(0.6, size) - 1, 4)
        total = np.where(rng.random(size) < self.voted_share, high_totals, low_totals)
        return {"helpful_votes": rng.binomial(total, helpfulness), "total_votes": total}


def _format_labels(prefix: str, indices: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(indices).cast(pa.string()), "")
