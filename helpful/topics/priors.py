"""Estimation of an asymmetric Dirichlet prior over topics, by Minka's fixed-point iteration."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

from helpful.topics.sampler import Documents, count_pairs

_MIN_ESTIMATE = 1e-4  # An unused topic's estimate is 0, from which it could not recover.
_MAX_ESTIMATE = 1e4


def compute_count_histogram(
    documents: Documents, topics: np.ndarray, n_topics: int, max_length: int
) -> csr_array:
    """Return, at [n, k], the number of documents with exactly n > 0 tokens of topic k."""
    document_ids = np.repeat(np.arange(len(documents), dtype=np.int32), np.diff(documents.offsets))
    counts = count_pairs(document_ids, topics, (len(documents), n_topics))
    return count_pairs(counts.data, counts.indices.astype(np.uint16), (max_length + 1, n_topics))


def estimate_topic_prior(
    prior: np.ndarray, histogram: csr_array, lengths: np.ndarray, n_iter: int = 10
) -> np.ndarray:
    """Improve `prior` towards the maximum of the Dirichlet-multinomial likelihood.

    `histogram` is the sum of `compute_count_histogram` over the documents, whose token counts are
    `lengths`. The update is from Minka, "Estimating a Dirichlet distribution" (2000).
    """
    if not histogram.nnz:
        return prior
    entries = histogram.tocoo()
    counts, topics = entries.coords
    lengths, length_frequencies = np.unique(lengths, return_counts=True)
    for _ in range(n_iter):
        terms = entries.data * (digamma(counts + prior[topics]) - digamma(prior)[topics])
        total = prior.sum()
        denominator = (length_frequencies * (digamma(lengths + total) - digamma(total))).sum()
        prior = prior * np.bincount(topics, terms, len(prior)) / denominator
        prior = prior.clip(_MIN_ESTIMATE, _MAX_ESTIMATE)
    # Rounding keeps the last bits of the platform's `log` from changing later draws.
    return prior.astype(np.float32).astype(float)
