"""The paper variant's facet shares."""

import numpy as np

from helpful.models.hmm_lda.levels import build_token_matrix
from helpful.topics.sampler import Documents, TopicModel


def compute_paper_shares(documents: Documents, levels: np.ndarray, model: TopicModel) -> np.ndarray:
    """Return equation 5.10: φ summed over each review's words, normalised over the facets."""
    n_levels, n_words, n_facets = model.shape
    lengths = np.diff(documents.offsets)
    columns = documents.words + np.repeat(levels.astype(np.int32) * n_words, lengths)
    weights = model.weights.reshape(n_levels * n_words, model.scale.shape[1])
    sums = build_token_matrix(columns, documents.offsets, len(weights)) @ weights
    sums = (sums * model.scale[levels])[:, :n_facets]
    sums[lengths == 0] = 1
    return sums / sums.sum(axis=1, keepdims=True)
