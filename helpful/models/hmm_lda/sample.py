"""The training sample of the latent model: whole histories, selected by hash."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from helpful.corpus.encoding import Corpus
from helpful.corpus.table import Table, fill_missing_dates
from helpful.features.consistency import MIN_USER_REVIEWS
from helpful.models.hmm_lda.chains import ChainPriors, Chains, Histories, Transitions, get_authors
from helpful.models.hmm_lda.levels import build_fold_matrix, compute_author_folds
from helpful.models.hmm_lda.word_selection import (
    build_item_membership,
    find_chinese_non_words,
    select_words,
)
from helpful.runtime.hashing import combine_hashes, hash_to_uniform, sample_by_hash
from helpful.runtime.partitions import Partitions
from helpful.runtime.threads import get_thread_count
from helpful.text import Tokens, Vocabulary
from helpful.topics.sampler import Documents

_MAX_VOCABULARY_SIZE = 10_000
MIN_REVIEW_COST = (
    80  # In tokens. Level training costs as much for a short review as for a long one.
)
_GROUP_SIZE = 50  # A longer history is split into random groups of about this many reviews.
# Multiplies a group's inclusion probability if it has votes, and again if its author is regular.
_OVERSAMPLING_FACTOR = 3
_MAX_PARTITION_TOKENS = 2_500_000  # Bounds the latency of Ctrl-C.
_MIN_TOKENS_PER_THREAD = 50_000


class Sample:
    """A subset of a corpus with about `max_tokens` words, sorted by author and date.

    Its words are gathered in the calling process, so no sweep runs on a cluster, and the result is
    independent of the corpus's partitions and row order. With `mask`, the other rows are ignored.
    """

    def __init__(
        self,
        corpus: Corpus,
        residuals: np.ndarray,
        max_tokens: int,
        seed: int,
        mask: np.ndarray | None = None,
    ) -> None:
        mask = np.ones(len(corpus), bool) if mask is None else mask.copy()
        author_codes, _ = pd.factorize(get_authors(corpus.table)[mask])
        review_counts = np.bincount(author_codes).astype(np.int32)
        self.mean_reviews = float(review_counts.mean())
        self.single_review_share = float((review_counts == 1).mean())
        background_reviews = review_counts[review_counts < MIN_USER_REVIEWS].sum(dtype=int)
        self.background_reviews = max(float(background_reviews), 1.0)

        review_counts = review_counts[author_codes]
        del author_codes
        is_selected = _select_rows(corpus.table, mask, review_counts, max_tokens, seed)
        mask[mask] = is_selected
        corpus = corpus.select(mask)
        order = corpus.table.get_context_order()
        order = order[Histories(corpus.table.take(order)).order]
        self.table = corpus.table.take(order)
        self.corpus_rows = np.flatnonzero(mask)[order]
        self.residuals = np.where(self.table.voted, residuals[self.corpus_rows], 0)
        self.author_review_counts = review_counts[is_selected][order].astype(int)
        self.chains = Chains(get_authors(self.table), fill_missing_dates(self.table.time))

        min_df = min(1 + len(order) // 500, 5)
        self.vocabulary = Vocabulary.fit(
            corpus.tokens, min_df, 1.0, _MAX_VOCABULARY_SIZE, "english"
        )
        self.words, self.offsets = _gather_words(corpus, self.vocabulary, order)
        if (is_non_word := find_chinese_non_words(self.vocabulary, self.words)).any():
            self.vocabulary = select_words(self.vocabulary, ~is_non_word)
            self.words, self.offsets = _gather_words(corpus, self.vocabulary, order)
        self.item_membership = build_item_membership(self.table)
        author_folds = compute_author_folds(self.table)
        self.fold_matrix = build_fold_matrix(self.words, self.offsets, author_folds, self.n_words)
        self.n_jobs = corpus.tokens.n_jobs

    def __len__(self) -> int:
        return len(self.table)

    @property
    def n_words(self) -> int:
        return len(self.vocabulary)

    def count_transitions(self, levels: np.ndarray, n_levels: int) -> Transitions:
        counts = self.chains.count_transitions(levels, n_levels)
        return Transitions(counts, self.mean_reviews, self.background_reviews, None, int(n_levels))

    def build_priors(self, transitions: Transitions) -> ChainPriors:
        """Return the priors of `chains`, from their authors' review counts in the whole corpus."""
        return transitions.build_priors(self.author_review_counts[self.chains.offsets[:-1]])


class PartitionedDocuments:
    """The sampler's input, whole and in partitions with equal token counts."""

    def __init__(self, documents: Documents, n_jobs: int | None) -> None:
        self.documents, self.n_jobs = documents, n_jobs
        n_tokens = len(documents.words)
        n_threads = min(get_thread_count(n_jobs), n_tokens // _MIN_TOKENS_PER_THREAD + 1)
        n_rounds = n_tokens // (n_threads * _MAX_PARTITION_TOKENS) + 1
        self.partitions = Partitions(documents.split(n_threads * n_rounds), n_jobs)
        self._boundaries = np.cumsum([len(each) for each in self.partitions.gather()])[:-1]

    def select(self, mask: np.ndarray) -> PartitionedDocuments:
        """Return the reviews where `mask` is true."""
        lengths = np.diff(self.documents.offsets)
        offsets = np.append(0, lengths[mask].cumsum())
        words = self.documents.words[mask.repeat(lengths)]
        documents = Documents(offsets, words, self.documents.keys[mask])
        return PartitionedDocuments(documents, self.n_jobs)

    def split_rows(self, values: np.ndarray) -> Partitions[np.ndarray]:
        """Split an array with one entry per review to match `partitions`."""
        return self.partitions.distribute(np.split(values, self._boundaries))

    def split_tokens(self, values: np.ndarray) -> Partitions[np.ndarray]:
        """Split an array with one entry per token to match `partitions`."""
        token_boundaries = self.documents.offsets[self._boundaries]
        return self.partitions.distribute(np.split(values, token_boundaries))

    def map_concatenate(self, step: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """Call `step(partition, *arguments)` on each partition, and concatenate the results."""
        return np.concatenate(self.partitions.map(step, *arguments).gather())


def _select_rows(
    table: Table, mask: np.ndarray, author_review_counts: np.ndarray, max_tokens: int, seed: int
) -> np.ndarray:
    """Return which rows of `mask` are in a weighted sample of groups of one author's reviews."""
    costs = np.maximum(table.length[mask], MIN_REVIEW_COST)
    if costs.sum() <= max_tokens:
        return np.ones(len(costs), bool)
    subgroups = table.key[mask] % (author_review_counts // _GROUP_SIZE + 1).astype(np.uint32)
    groups, hashes = pd.factorize(combine_hashes(get_authors(table)[mask], subgroups))
    priorities = hash_to_uniform(hashes, seed)
    for is_oversampled in (table.voted[mask], author_review_counts >= MIN_USER_REVIEWS):
        priorities[np.bincount(groups, is_oversampled) > 0] /= _OVERSAMPLING_FACTOR
    selected = sample_by_hash(priorities, costs=np.bincount(groups, costs), max_cost=max_tokens)
    return (priorities <= priorities[selected[-1]])[groups]


def _gather_words(
    corpus: Corpus, vocabulary: Vocabulary, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the word indices and the offsets of the rows `order`, in the calling process."""
    word_lists = pa.concat_arrays(corpus.tokens.map(_encode_word_lists, vocabulary).gather())
    word_lists = word_lists.take(order)
    return word_lists.values.to_numpy(), word_lists.offsets.to_numpy()


def _encode_word_lists(tokens: Tokens, vocabulary: Vocabulary) -> pa.LargeListArray:
    words, offsets = vocabulary.encode(tokens)
    return pa.LargeListArray.from_arrays(offsets, words)
