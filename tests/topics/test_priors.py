import numpy as np
from scipy.optimize import minimize
from scipy.stats import dirichlet_multinomial

from helpful.topics.priors import compute_count_histogram, estimate_topic_prior
from helpful.topics.sampler import Documents


def test_estimate_matches_scipy_maximum_likelihood():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 40, 300)
    counts = rng.multinomial(lengths, rng.dirichlet([0.2, 0.5, 1.5], len(lengths)))
    topics = np.repeat(np.tile(np.arange(3, dtype=np.uint16), len(counts)), counts.ravel())
    offsets = np.append(0, lengths.cumsum())
    documents = Documents.from_words(offsets, np.zeros(len(topics), int), np.arange(len(counts)))
    histogram = compute_count_histogram(documents, topics, 3, documents.max_length)

    def compute_loss(log_prior):
        return -dirichlet_multinomial.logpmf(counts, np.exp(log_prior), lengths).sum()

    expected = np.exp(minimize(compute_loss, np.zeros(3)).x)
    actual = estimate_topic_prior(np.ones(3), histogram, lengths, n_iter=500)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)
