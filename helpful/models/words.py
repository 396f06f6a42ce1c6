"""The words that explanations name: terms with a significant weight, and each facet's top words."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix
from scipy.special import ndtr

from helpful.corpus.encoding import Corpus
from helpful.text import Terms, Tokens
from helpful.text.selection import hash_stop_words
lazy from helpful.models.hmm_lda.contributions import build_unigram_terms
lazy from helpful.models.hmm_lda.latent import LatentModel

_FALSE_DISCOVERY_RATE = 0.1
_COMMON_TERM_SHARE = 0.25  # Of the documents.
_LARGEST_WEIGHT_COUNT = 5
_QUALIFIERS = ["no not never too very can't didn't doesn't don't isn't wasn't won't"]
_MAX_FACET_VOCABULARY = 4000  # Only the words with the highest document frequency describe facets.
_RELEVANCE_LAMBDA = 0.6  # LDAvis's λ: the weight of a word's frequency against its lift.
_TOP_WORD_COUNT = 100  # Per facet.
_LABEL_WORD_COUNT = 3
# Chinese and Japanese tokens are overlapping character pairs: "不是 是为" stands for "不是为".
_BIGRAM_OVERLAP = re.compile(r"([\u3040-\u9fff]) \1")
_REMOVED_KEY = np.iinfo(np.int64).min


@dataclass(frozen=True, eq=False)
class WordEffects:
    """The significant terms. Column 0 of `weights` is from all votes; the others omit a fold."""

    terms: Terms
    weights: np.ndarray  # float32, shape (len(terms), 1 + FOLD_COUNT).
    names: pa.Array

    @classmethod
    def from_weights(cls, terms: Terms, weights: np.ndarray) -> WordEffects:
        """Keep the significant weights of informative terms: "not sharp", but not "is a" or "3"."""
        word_indices, vocabulary = terms.get_word_indices(), terms.vocabulary
        is_stop_word = np.isin(vocabulary.hashes, hash_stop_words("english"))
        words = pa.array(vocabulary.words, pa.large_string())
        is_stop_word |= pc.utf8_is_digit(words).to_numpy(zero_copy_only=False)
        is_excluded = is_stop_word & ~np.isin(vocabulary.hashes, hash_stop_words(_QUALIFIERS))
        mask = np.append(False, ~is_stop_word)[word_indices].any(axis=1)
        mask &= ~np.append(False, is_excluded)[word_indices].any(axis=1)
        mask[mask] = find_significant_terms(weights[mask, 1:], terms.document_counts[mask])
        # A common term, such as "book" in a bookshop, must also be among the largest weights.
        sizes = abs(weights[:, 1:].mean(axis=1))
        largest = np.sort(sizes[mask])[-_LARGEST_WEIGHT_COUNT:]
        is_large = sizes >= min(largest.min(initial=np.inf), largest.max(initial=0) / 2)
        mask &= is_large | (terms.document_counts <= _COMMON_TERM_SHARE * terms.n_documents)
        phrases = join_names(words, word_indices[mask] - 1, " ").to_pylist()
        names = pa.array([_BIGRAM_OVERLAP.sub(r"\1", each) for each in phrases], pa.large_string())
        return cls(terms.take(mask), np.ascontiguousarray(weights[mask], np.float32), names)

    def find_terms(self, corpus: Corpus, out_of_fold: bool, count: int) -> np.ndarray:
        """Return the terms that raise, and that lower, each score most: shape (n, 2, `count`).

        The values index `names`, and -1 pads them.
        """
        columns = corpus.table.fold + 1 if out_of_fold else np.zeros(len(corpus), np.uint8)
        arguments = corpus.split(columns), self.terms, self.weights, count
        return corpus.map_rows(_find_strongest_terms, *arguments)


def find_significant_terms(fold_weights: np.ndarray, document_counts: np.ndarray) -> np.ndarray:
    """Return the mask of terms whose weight differs from 0, by the Benjamini-Hochberg procedure.

    Each column of `fold_weights` omits one fold, which gives a jackknife variance. That has few
    degrees of freedom, so it is raised to the mean of the terms with a similar document count.
    """
    variance = fold_weights.var(axis=1, dtype=float) * (fold_weights.shape[1] - 1)
    bins = np.log2(document_counts + 1.0).astype(int)
    pooled = np.bincount(bins, variance) / np.bincount(bins, variance > 0).clip(1)
    floored_variance = np.maximum(variance, pooled[bins])
    error = np.sqrt(floored_variance) + 1e-12
    p_values = 2 * ndtr(-np.abs(fold_weights.mean(axis=1)) / error)
    ordered = np.sort(p_values[variance > 0])
    limits = _FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
    return p_values <= ordered[ordered <= limits].max(initial=0)


@dataclass(frozen=True, eq=False)
class FacetWords:
    """Each facet's top words, by LDAvis's relevance (Sievert and Shirley)."""

    top_words: list[list[str]]  # By facet, in descending relevance.
    terms: Terms  # The union of `top_words`.
    names: pa.Array
    facet_shares: np.ndarray  # P(facet | word): shape (len(terms), n_facets).
    priorities: np.ndarray  # The same shape: higher for a more relevant top word, else 0.

    @classmethod
    def from_latent(cls, latent: LatentModel) -> FacetWords:
        words = latent.vocabulary.words[:_MAX_FACET_VOCABULARY]
        counts = latent.counts[:, : len(words)].sum(axis=0)
        counts[np.array([word.isdigit() for word in words], bool)] = 0
        totals = counts.sum(axis=1, keepdims=True) + 1
        relevance = counts / totals ** (1 - _RELEVANCE_LAMBDA)
        order = np.argsort(-relevance, axis=0, kind="stable")[:_TOP_WORD_COUNT]
        priorities = np.zeros(counts.shape, np.float32)
        np.put_along_axis(priorities, order, np.arange(len(order), 0, -1)[:, None], axis=0)
        priorities *= counts > 0
        indices = np.flatnonzero(priorities.any(axis=1))
        return cls(
            [words[top[counts[top, facet] > 0]].tolist() for facet, top in enumerate(order.T)],
            build_unigram_terms(latent.vocabulary).take(indices),
            pa.array(words[indices], pa.large_string()),
            (counts / totals)[indices].astype(np.float32),
            priorities[indices],
        )

    @property
    def labels(self) -> list[str]:
        """Each facet's number and its first few words."""
        return [
            f"facet {facet} ({', '.join(words[:_LABEL_WORD_COUNT])})"
            for facet, words in enumerate(self.top_words)
        ]

    def find_terms(self, corpus: Corpus, count: int) -> np.ndarray:
        """Return each review's most relevant words of the facet that most of its top words share.

        The shape is (n, `count`). The values index `names`, and -1 pads them.
        """
        arguments = self.terms, self.facet_shares, self.priorities, count
        return corpus.map_rows(_find_facet_terms, *arguments)


def join_names(names: Any, indices: np.ndarray, separator: str = ", ") -> pa.Array:
    """Return one string per row of `indices`: the `names` at its non-negative values, joined."""
    is_present = indices >= 0
    offsets = np.append(0, np.cumsum(is_present.sum(axis=1)))
    values = pa.array(names, pa.large_string()).take(indices[is_present])
    lists = pa.LargeListArray.from_arrays(offsets, values)
    return pc.binary_join(lists, pa.scalar(separator, pa.large_string()))


def _find_strongest_terms(
    tokens: Tokens, columns: np.ndarray, terms: Terms, weights: np.ndarray, count: int
) -> np.ndarray:
    matrix = terms.build_matrix(tokens, normalise=False)
    effects = matrix.data * _gather_weights(matrix, weights, columns)
    return np.stack([_select_top_columns(matrix, sign * effects, count) for sign in (1, -1)], 1)


def _find_facet_terms(
    tokens: Tokens, terms: Terms, facet_shares: np.ndarray, priorities: np.ndarray, count: int
) -> np.ndarray:
    matrix = terms.build_matrix(tokens, use_idf=False, normalise=False)
    facets = (matrix @ facet_shares).argmax(axis=1)
    return _select_top_columns(matrix, _gather_weights(matrix, priorities, facets), count)


def _gather_weights(matrix: csr_matrix, weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `weights[term, columns[row]]` for each stored entry of `matrix`."""
    entry_columns = np.repeat(columns.astype(np.int32), np.diff(matrix.indptr))
    return weights.ravel()[matrix.indices * np.int32(weights.shape[1]) + entry_columns]


def _select_top_columns(matrix: csr_matrix, values: np.ndarray, count: int) -> np.ndarray:
    """Return each row's columns with the largest positive float32 `values`, padded with -1."""
    result = np.full((matrix.shape[0], count), -1, np.int32)
    entries = np.flatnonzero(values > 0)
    offsets = np.searchsorted(entries, matrix.indptr)
    rows = np.flatnonzero(np.diff(offsets))
    # Positive floats sort like their bits, so one maximum gives a value and its column.
    keys = values[entries].view(np.int32).astype(np.int64) << 32 | matrix.indices[entries]
    for position in range(count if len(rows) else 0):
        maxima = np.maximum.reduceat(keys, offsets[rows])
        result[rows, position] = np.where(maxima == _REMOVED_KEY, -1, maxima & 0xFFFFFFFF)
        keys[keys == np.repeat(maxima, np.diff(offsets)[rows])] = _REMOVED_KEY
    return result
