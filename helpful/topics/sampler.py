"""Gibbs sampling of topics (the HMM-LDA's facets), as pure functions of one partition.

Document d has a level e. Its topic mixture is drawn from Dirichlet(concentration * theta[e]), and
each word from phi[e, :, k] for a topic k drawn from that mixture. Infinite concentration gives the
model of Mukherjee, Popat and Weikum; one level with a flat theta gives plain LDA.

The word counts stay fixed during a sweep, so documents are independent. Each draw is a hash of
the seed, the sweep, the document's key and the token's position, so the result does not depend on
how documents are ordered or partitioned. A fit repeats::

    counts = documents.map(count_topics_for_sweep, topics, levels, shape).sum()
    model = build_sweep_model(counts, word_prior, theta, concentration)
    topics = documents.map(run_sweep, topics, levels, model, seed, sweep_index)

`topics` holds a topic for each token and `levels` a level for each document; None means level 0.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, issparse, kron, safely_cast_index_arrays
from sklearn.utils import check_scalar

from helpful import _gibbs, _gibbs_sparse
from helpful.persistence.validation import check_array
from helpful.runtime.hashing import combine_hashes

MAX_TOPICS = 4096
MIN_SPARSE_TOPICS = 256  # About where the sparse sweep becomes faster than the dense one.
MIN_PRIOR = 1e-9  # Products of smaller priors would underflow in single precision.
_WARMUP_PRIOR_RATIO = 0.2  # The initial warm-up prior's total mass, per token.


@dataclass(frozen=True)
class Documents:
    """Bags of words: document d is `words[offsets[d]:offsets[d + 1]]`, in ascending order."""

    offsets: np.ndarray  # int64, from 0.
    words: np.ndarray  # int32.
    keys: np.ndarray  # uint64. A document's key seeds its random numbers.

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def from_words(cls, offsets: np.ndarray, words: np.ndarray, keys: np.ndarray) -> Documents:
        """Sort each document's words, and drop the negative ones."""
        document_tags = np.arange(len(keys) + 1, dtype=np.int64) << 32
        words = words[offsets[0] : offsets[-1]]
        tagged = (np.repeat(document_tags[:-1], np.diff(offsets)) + words)[words >= 0]
        tagged.sort()
        offsets = tagged.searchsorted(document_tags).astype(np.int64, copy=False)
        return cls(offsets, tagged.astype(np.int32), np.ascontiguousarray(keys, np.uint64))

    @classmethod
    def concatenate(cls, partitions: Sequence[Documents]) -> Documents:
        """Return the documents of all partitions, in order."""
        if len(partitions) == 1:
            return partitions[0]
        lengths = np.concatenate([[0], *(np.diff(partition.offsets) for partition in partitions)])
        words = np.concatenate([partition.words for partition in partitions])
        return cls(
            lengths.cumsum(), words, np.concatenate([partition.keys for partition in partitions])
        )

    def split(self, count: int) -> list[Documents]:
        """Return at most `count` contiguous partitions with similar token counts."""
        cuts = self.offsets.searchsorted(np.arange(1, count) * len(self.words) // count)
        inner = sorted(set(cuts.tolist()) - {0, len(self)})
        bounds: list[int] = [0, *inner, len(self)]
        offsets = self.offsets
        return [
            Documents(
                offsets[start : stop + 1] - offsets[start],
                self.words[offsets[start] : offsets[stop]],
                self.keys[start:stop],
            )
            for start, stop in pairwise(bounds)
        ]

    @cached_property
    def n_words(self) -> int:
        """The size of the smallest vocabulary that contains these words."""
        return int(self.words.max(initial=-1)) + 1

    @cached_property
    def max_length(self) -> int:
        return int(np.diff(self.offsets).max(initial=0))


@dataclass(frozen=True)
class SweepModel:
    """Each level's word distributions and topic preferences, as `run_sweep` reads them."""

    weights: Any  # The smoothed counts. Each subclass has its own layout.
    totals: np.ndarray  # Their sums by level and topic.
    n_words: int
    word_prior: float
    theta: np.ndarray
    concentration: float

    def __post_init__(self) -> None:
        check_scalar(self.shape[2], "n_topics", int, min_val=1, max_val=MAX_TOPICS)
        if not (self.word_prior >= MIN_PRIOR and self.concentration >= MIN_PRIOR):
            raise ValueError(
                f"`word_prior` and `concentration` must be at least {MIN_PRIOR:g}; "
                f"got {self.word_prior} and {self.concentration}"
            )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of levels, words and topics."""
        return len(self.totals), self.n_words, self.totals.shape[1]

    @cached_property
    def padded_theta(self) -> np.ndarray:
        return self._pad_rows(np.maximum(self.theta, MIN_PRIOR))

    @cached_property
    def scale(self) -> np.ndarray:
        return self._pad_rows(1 / np.maximum(self.totals, self.word_prior))

    @cached_property
    def own_scale(self) -> np.ndarray:
        """`scale`, with one token removed from each topic."""
        min_total = self.word_prior * max(self.n_words, 1)
        return self._pad_rows(1 / np.maximum(self.totals - 1, min_total))

    def _pad_rows(self, values: np.ndarray) -> np.ndarray:
        n_levels, _, n_topics = self.shape
        padded = np.zeros((n_levels, _round_to_blocks(n_topics)), np.float32)
        padded[:, :n_topics] = values
        return padded


class SparseModel(SweepModel):
    """`weights` is CSR, with a row for each level and word. Omitted weights are `word_prior`."""

    @classmethod
    def from_counts(
        cls,
        counts: csr_array,
        word_prior: float,
        theta: np.ndarray,
        concentration: float,
        sharing: float = 0.0,
    ) -> SparseModel:
        """As `TopicModel.from_counts`, for `counts` of shape (n_levels * n_words, n_topics)."""
        n_levels, n_topics = len(theta), counts.shape[1]
        n_words = counts.shape[0] // n_levels
        if sharing and n_levels > 1:
            mixing = np.where(np.eye(n_levels, dtype=bool), 1, sharing)
            counts = kron(mixing, eye_array(n_words), "csr") @ counts
        counts.sum_duplicates()  # Also sorts the indices, whose order affects the draws.
        indices, indptr = safely_cast_index_arrays(counts, np.int32)
        bounds = indptr[np.arange(n_levels + 1) * n_words]
        totals = [
            np.bincount(indices[start:stop], counts.data[start:stop], n_topics)
            for start, stop in pairwise(bounds)
        ]
        smoothed = counts.data.astype(np.float32) + np.float32(word_prior)
        weights = csr_array((smoothed, indices, indptr), counts.shape)
        smoothed_totals = np.array(totals) + n_words * word_prior
        return cls(weights, smoothed_totals, n_words, word_prior, theta, concentration)


class TopicModel(SweepModel):
    """`weights` is a dense array by level, word and topic, zero-padded to whole blocks."""

    @classmethod
    def from_counts(
        cls,
        counts: np.ndarray,
        word_prior: float,
        theta: np.ndarray,
        concentration: float,
        sharing: float = 0.0,
    ) -> TopicModel:
        """Smooth counts by level, word and topic into word distributions.

        A level's `phi` is proportional to its own counts, plus `sharing` times the other levels'
        counts, plus `word_prior`.
        """
        n_levels, n_words, n_topics = counts.shape
        padded_shape = n_levels, n_words, _round_to_blocks(n_topics)
        weights = _gibbs.allocate_aligned(math.prod(padded_shape)).reshape(padded_shape)
        totals = np.zeros((n_levels, n_topics))
        counts = np.ascontiguousarray(counts, np.int32 if counts.dtype == np.int32 else np.float32)
        _gibbs.smooth_counts(counts, word_prior, sharing, weights, totals)
        return cls(weights, totals, n_words, word_prior, theta, concentration)

    @cached_property
    def phi(self) -> np.ndarray:
        """The probability of a word, given level and topic, as `phi[level, word, topic]`."""
        n_topics = self.shape[2]
        return self.weights[:, :, :n_topics] * self.scale[:, None, :n_topics]

    @cached_property
    def sparse(self) -> SparseModel:
        """The same model in the layout of the sparse sweep."""
        n_levels, n_words, stride = self.weights.shape
        cells = np.flatnonzero(self.weights > np.float32(self.word_prior))
        indptr = cells.searchsorted(np.arange(n_levels * n_words + 1) * stride).astype(np.int32)
        arrays = self.weights.take(cells), (cells % stride).astype(np.int32), indptr
        weights = csr_array(arrays, (n_levels * n_words, self.shape[2]))
        return SparseModel(
            weights, self.totals, n_words, self.word_prior, self.theta, self.concentration
        )


def build_sweep_model(counts: Any, *arguments: Any) -> SweepModel:
    """Call `from_counts` of the class that matches the result of `count_topics_for_sweep`."""
    return (SparseModel if issparse(counts) else TopicModel).from_counts(counts, *arguments)


def initialize_topics(documents: Documents, n_topics: int, seed: int) -> np.ndarray:
    """Return a random topic for each token."""
    topics = np.empty(len(documents.words), np.uint16)
    _gibbs.initialize_topics(documents, n_topics, int(combine_hashes(seed)[0]), topics)
    return topics


def count_topics(
    documents: Documents, topics: np.ndarray, levels: np.ndarray | None, shape: tuple[int, int, int]
) -> np.ndarray:
    """Return the number of tokens by level, word and topic."""
    counts = np.zeros(shape, np.int32)
    _check_topics(documents, topics, shape[2])
    _gibbs.count_topics(documents, topics, _validate_levels(documents, levels, shape), counts)
    return counts


def count_topics_for_sweep(
    documents: Documents, topics: np.ndarray, levels: np.ndarray | None, shape: tuple[int, int, int]
) -> np.ndarray | csr_array:
    """Return `count_topics` in the layout that makes `build_sweep_model` and `run_sweep` fastest.

    From MIN_SPARSE_TOPICS topics, that is a CSR array of shape (n_levels * n_words, n_topics).
    """
    if shape[2] < MIN_SPARSE_TOPICS:
        return count_topics(documents, topics, levels, shape)
    token_rows = _compute_token_rows(documents, _validate_levels(documents, levels, shape), shape)
    return count_pairs(token_rows, topics, (shape[0] * shape[1], shape[2]))


def count_pairs(rows: np.ndarray, topics: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Return the number of occurrences of each pair (`rows[i]`, `topics[i]`)."""
    check_scalar(shape[1], "n_topics", Integral, min_val=1, max_val=MAX_TOPICS)
    check_array("rows", rows, np.int32, (None,), low=0, high=shape[0] - 1)
    check_array("topics", topics, np.uint16, rows.shape, high=shape[1] - 1)
    return csr_array(_gibbs_sparse.count_pairs(rows, topics, *shape), shape)


def count_document_topics(documents: Documents, topics: np.ndarray, n_topics: int) -> np.ndarray:
    """Return the number of tokens by document and topic."""
    counts = np.zeros((len(documents), n_topics), np.int32)
    _check_topics(documents, topics, n_topics)
    _gibbs.count_document_topics(documents, topics, counts)
    return counts


def run_sweep(
    documents: Documents,
    topics: np.ndarray,
    levels: np.ndarray | None,
    model: SweepModel,
    seed: int,
    sweep_index: int,
    counted: bool = True,
) -> np.ndarray:
    """Resample each token's topic given the document's other tokens, and return the new topics.

    `counted` means that `model` was built from the counts of these topics and levels. A token's own
    count is then excluded from its draw, as in collapsed Gibbs sampling.
    """
    new_topics = np.empty_like(topics)
    _check_topics(documents, topics, model.shape[2])
    levels = _validate_levels(documents, levels, model.shape)
    options = counted, int(combine_hashes(seed, sweep_index)[0]), new_topics
    if isinstance(model, TopicModel) and model.shape[2] >= MIN_SPARSE_TOPICS:
        model = model.sparse
    if isinstance(model, SparseModel):
        token_rows = _compute_token_rows(documents, levels, model.shape)
        _gibbs_sparse.run_sparse_sweep(documents, topics, token_rows, model, *options)
    else:
        _gibbs.run_dense_sweep(documents, topics, levels, model, *options)
    return new_topics


def compute_count_log_likelihood(counts: Any, model: SweepModel) -> float:
    """Return log P(words | topics, levels) of the tokens that `model` was built from."""
    _, n_words, n_topics = model.shape
    if issparse(counts):
        entries, weights = counts.tocoo(), model.weights
        (rows, topics), values = entries.coords, entries.data
    else:
        cells = np.flatnonzero(counts != 0)
        (rows, topics), values = np.divmod(cells, n_topics), counts.take(cells)
        weights = model.weights.reshape(-1, model.weights.shape[2])
    if not len(values):
        return 0.0
    phi = weights[rows, topics] * model.scale[rows // n_words, topics]
    return float((values * np.log(phi, dtype=float)).sum())


def compute_warmup_prior(
    n_tokens: int, shape: tuple[int, int, int], sweep_index: int, warmup_sweeps: int
) -> float:
    """Return the annealing term that is added to the word prior during the first `warmup_sweeps`.

    Under a small prior a rare word rarely leaves its initial topic. A large one improves mixing
    while the topics form, which halves the number of sweeps that a fit needs.
    """
    if sweep_index >= warmup_sweeps:
        return 0.0
    return (
        _WARMUP_PRIOR_RATIO
        * n_tokens
        / max(math.prod(shape), 1)
        * (1 - sweep_index / warmup_sweeps)
    )


def infer_shares(
    documents: Documents, levels: np.ndarray | None, model: TopicModel, n_iter: int = 8
) -> np.ndarray:
    """Return each document's topic shares, from `n_iter` steps of expectation-maximisation.

    They are the prior plus the expected topic counts, scaled to sum to 1. At infinite
    concentration, where that would always be `theta`, they are the expected counts alone.
    """
    shares = np.empty((len(documents), model.shape[2]), np.float32)
    _gibbs.infer_shares(
        documents, _validate_levels(documents, levels, model.shape), model, max(n_iter, 1), shares
    )
    return shares


def compute_log_likelihoods(
    documents: Documents, levels: np.ndarray | None, shares: np.ndarray, model: TopicModel
) -> np.ndarray:
    """Return log P(words | level, topic shares) for each document."""
    if shares.shape != (expected_shape := (len(documents), model.shape[2])):
        raise ValueError(f"shares must have shape {expected_shape}; got {shares.shape}")
    log_likelihoods = np.empty(len(documents))
    levels = _validate_levels(documents, levels, model.shape)
    _gibbs.compute_log_likelihoods(
        documents, levels, np.ascontiguousarray(shares, np.float32), model, log_likelihoods
    )
    return log_likelihoods


def _round_to_blocks(n_topics: int) -> int:
    return -(-n_topics // _gibbs.LANES) * _gibbs.LANES


def _compute_token_rows(
    documents: Documents, levels: np.ndarray, shape: tuple[int, int, int]
) -> np.ndarray:
    """Return each token's row in a sparse table: `level * n_words + word`."""
    check_scalar(shape[0] * shape[1], "n_levels * n_words", Integral, max_val=2**31 - 2)
    if shape[0] == 1:
        return documents.words
    return documents.words + np.repeat(levels * np.int32(shape[1]), np.diff(documents.offsets))


# The kernels do not check bounds, so every function validates their indices first.


def _validate_levels(
    documents: Documents, levels: np.ndarray | None, shape: tuple[int, int, int]
) -> np.ndarray:
    _check_words(documents, shape[1])
    if levels is None:
        return np.zeros(len(documents), np.int32)
    check_array("levels", levels, np.integer, (len(documents),), low=0, high=shape[0] - 1)
    return np.ascontiguousarray(levels, np.int32)


def _check_words(documents: Documents, n_words: int) -> None:
    if documents.n_words > n_words:
        raise ValueError(f"word ids must be less than {n_words}; got {documents.n_words - 1}")


def _check_topics(documents: Documents, topics: np.ndarray, n_topics: int) -> None:
    check_array("topics", topics, np.uint16, documents.words.shape, high=n_topics - 1)
