from dataclasses import replace
from itertools import pairwise, product
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln
from scipy.stats import chisquare

from helpful import _gibbs
from helpful.topics import sampler
from helpful.topics.sampler import Documents, TopicModel

WORD_PRIOR = 0.05
TOPIC_COUNTS = [1, 3, 16, 17, 40, 50, 131]  # One for each shape of loop, with and without padding.


@pytest.fixture(params=_gibbs.TARGETS)
def target(request):
    _gibbs.use_target(request.param)
    yield
    _gibbs.use_target(_gibbs.TARGETS[-1])


@pytest.fixture(params=["dense", "sparse"])
def kernel(request, monkeypatch):
    if request.param == "sparse":
        monkeypatch.setattr(sampler, "MIN_SPARSE_TOPICS", 1)


def make_documents(word_lists, keys=None):
    offsets = np.cumsum([0, *map(len, word_lists)])
    words = np.concatenate([*word_lists, []]).astype(int)
    return Documents.from_words(
        offsets, words, np.arange(len(word_lists)) if keys is None else keys
    )


def repeat_document(document, n):
    return Documents.from_words(
        np.arange(n + 1) * len(document), np.tile(document, n), np.arange(n)
    )


def get_slices(documents):
    return [slice(a, b) for a, b in pairwise(documents.offsets)]


def make_state(n_topics, concentration=3.0, sharing=0.0, n_documents=40, seed=0):
    """Return random documents on three levels, some empty, and the model of their counts."""
    rng = np.random.default_rng(seed)
    lengths = rng.choice([0, 1, 5, 16, 17, 300], n_documents)
    documents = make_documents([rng.integers(30, size=length) for length in lengths])
    levels = rng.integers(3, size=n_documents)
    topics = sampler.initialize_topics(documents, n_topics, seed)
    counts = sampler.count_topics(documents, topics, levels, (3, 30, n_topics))
    theta = rng.dirichlet(np.full(n_topics, 3), 3)
    return (
        documents,
        topics,
        levels,
        counts,
        TopicModel.from_counts(counts, WORD_PRIOR, theta, concentration, sharing),
    )


def compute_reference_phi(counts, sharing=0.0, word_prior=WORD_PRIOR):
    weights = counts + sharing * (counts.sum(axis=0) - counts) + word_prior
    return weights / weights.sum(axis=1, keepdims=True)


def remove_tokens(counts, level, words, topics):
    counts = counts.copy()
    np.subtract.at(counts, (level, words, topics), 1)
    return counts


def compute_log_prior(topics, theta, concentration):
    """The probability of a sequence of topics: multinomial, or Dirichlet-multinomial."""
    n = np.bincount(topics, minlength=len(theta))
    if np.isinf(concentration):
        return n @ np.log(theta)
    alpha = concentration * theta
    log_normalizer = gammaln(concentration) - gammaln(concentration + n.sum())
    return log_normalizer + (gammaln(alpha + n) - gammaln(alpha)).sum()


def assert_drawn_from(draws, weights):
    observed = np.bincount(draws, minlength=len(weights))
    assert chisquare(observed, weights / weights.sum() * len(draws)).pvalue > 1e-3


@pytest.mark.parametrize("concentration", [1.5, np.inf])
def test_draws_match_exact_enumeration(kernel, concentration):
    rng = np.random.default_rng(0)
    document, counts = [0, 1, 1, 2], rng.integers(2, 9, (2, 3, 3))
    counts[:, [0, 1], [1, 2]] = 0  # These weights come from the prior alone.
    counts[:, 2] = [[0, 0, 1], [1, 0, 0]]
    theta = np.array([[0.6, 0.2, 0.2], [0.2, 0.3, 0.5]])
    model = TopicModel.from_counts(counts, 1.0, theta, concentration)
    documents = repeat_document(document, 40_000)
    levels = np.arange(len(documents)) % 2
    topics = sampler.initialize_topics(documents, 3, 0)
    for sweep_index in range(25):
        topics = sampler.run_sweep(documents, topics, levels, model, 0, sweep_index, counted=False)
    outcomes = topics.reshape(-1, 4) @ [27, 9, 3, 1]
    for level, phi in enumerate(compute_reference_phi(counts, word_prior=1.0)):
        exact = [
            phi[document, z].prod() * np.exp(compute_log_prior(z, theta[level], concentration))
            for z in product(range(3), repeat=4)
        ]
        assert_drawn_from(outcomes[levels == level], np.array(exact))


@pytest.mark.parametrize("n_topics", TOPIC_COUNTS[1:])
def test_a_counted_token_is_drawn_as_in_collapsed_gibbs(kernel, n_topics):
    rng = np.random.default_rng(n_topics)
    counts, theta = rng.integers(1, 4, (1, 3, n_topics)), rng.dirichlet(np.full(n_topics, 9), 1)
    documents, old = repeat_document([1, 2], 60_000), np.array([n_topics - 1, 1], np.uint16)
    model = TopicModel.from_counts(counts, WORD_PRIOR, theta, 4.0)
    first = sampler.run_sweep(documents, np.tile(old, len(documents)), None, model, 0, 0)[::2]
    phi = compute_reference_phi(remove_tokens(counts, 0, 1, old[0]))[0, 1]
    assert_drawn_from(first, phi * (4 * theta[0] + (np.arange(n_topics) == old[1])))


def test_initial_topics_are_uniform_and_draws_are_independent(kernel):
    documents = repeat_document([0, 0], 50_000)
    model = TopicModel.from_counts(np.ones((1, 1, 4)), WORD_PRIOR, np.full((1, 4), 0.25), np.inf)
    draws = [sampler.initialize_topics(documents, 4, 0)]
    for seed, sweep_index in [(0, 0), (0, 1), (1, 0)]:
        draws.append(
            sampler.run_sweep(documents, draws[0], None, model, seed, sweep_index, counted=False)
        )
    columns = np.column_stack([draw.reshape(-1, 2) for draw in draws])
    for a, b in [(0, 1), (2, 3), (0, 2), (2, 4), (2, 6), (4, 6), (3, 4)]:
        assert_drawn_from(columns[:, a] * 4 + columns[:, b], np.ones(16))
    assert_drawn_from(columns[::2, 2] * 4 + columns[1::2, 2], np.ones(16))


@pytest.mark.parametrize("word_prior", [1e-9, 0.05])
def test_a_singleton_word_follows_the_collapsed_conditional(kernel, word_prior):
    """Without the token's own count, only the word prior remains of its word's weights."""
    counts = np.array([[[0, 1, 0], [3, 6, 2]]])
    theta = np.array([[0.2, 0.3, 0.5]])
    documents, old_topics = repeat_document([0, 1], 20_000), np.array([1, 2], np.uint16)
    model = TopicModel.from_counts(counts, word_prior, theta, 2.0)
    draws = sampler.run_sweep(documents, np.tile(old_topics, len(documents)), None, model, 0, 0)
    phi = compute_reference_phi(remove_tokens(counts, 0, 0, 1), word_prior=word_prior)[0, 0]
    assert_drawn_from(draws[::2], phi * (2 * theta[0] + [0, 0, 1]))


def test_a_long_document_follows_the_collapsed_conditional(kernel):
    """Its 40 topics span several blocks of entries."""
    rng = np.random.default_rng(0)
    counts, theta = rng.integers(1, 5, (1, 2, 40)), rng.dirichlet(np.full(40, 9), 1)
    documents = repeat_document([0] + [1] * 99, 10_000)
    old_topics = rng.integers(40, size=100).astype(np.uint16)
    model = TopicModel.from_counts(counts, WORD_PRIOR, theta, 20.0)
    draws = sampler.run_sweep(documents, np.tile(old_topics, len(documents)), None, model, 0, 0)
    phi = compute_reference_phi(remove_tokens(counts, 0, 0, old_topics[0]))[0, 0]
    topic_counts = np.bincount(old_topics[1:], minlength=40)
    assert_drawn_from(draws[::100], phi * (20 * theta[0] + topic_counts))


def test_topic_counts_beyond_16_bits_keep_their_proportions(kernel):
    documents = make_documents([np.zeros(200_000)])
    topics = np.repeat(np.array([0, 1], np.uint16), [140_000, 60_000])
    np.random.default_rng(0).shuffle(topics)
    model = TopicModel.from_counts(np.ones((1, 1, 2)), WORD_PRIOR, np.full((1, 2), 0.5), 1.0)
    draws = sampler.run_sweep(documents, topics, None, model, 0, 0, counted=False)
    assert draws.mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("sharing", [0, 0.5])
@pytest.mark.parametrize("n_topics", [sampler.MIN_SPARSE_TOPICS, sampler.MAX_TOPICS])
def test_sparse_counts_and_model_match_the_dense_ones(n_topics, sharing):
    documents, topics, levels, counts, dense = make_state(n_topics, sharing=sharing)
    sparse_counts = sampler.count_topics_for_sweep(documents, topics, levels, counts.shape)
    assert np.array_equal(sparse_counts.toarray().reshape(counts.shape), counts)
    model = sampler.build_sweep_model(sparse_counts, WORD_PRIOR, dense.theta, 3.0, sharing)
    np.testing.assert_allclose(model.totals, dense.totals, rtol=1e-6)
    for name in ("data", "indices", "indptr"):
        assert np.array_equal(getattr(model.weights, name), getattr(dense.sparse.weights, name))
    expected = (counts * np.log(compute_reference_phi(counts, sharing))).sum()
    for arguments in ((sparse_counts, model), (counts, dense)):
        assert sampler.compute_count_log_likelihood(*arguments) == pytest.approx(expected)


def test_counts_match_numpy():
    documents, topics, levels, counts, _ = make_state(7)
    document = np.repeat(np.arange(len(documents)), np.diff(documents.offsets))
    expected = np.zeros((len(documents), 30, 7), int)
    np.add.at(expected, (document, documents.words, topics), 1)
    assert np.array_equal(counts, [expected[levels == level].sum(axis=0) for level in range(3)])
    assert np.array_equal(sampler.count_document_topics(documents, topics, 7), expected.sum(axis=1))


@pytest.mark.parametrize("sharing", [0, 0.3, 1])
def test_phi_matches_numpy(sharing):
    *_, counts, model = make_state(18, sharing=sharing)
    np.testing.assert_allclose(model.phi, compute_reference_phi(counts, sharing), rtol=1e-5)


@pytest.mark.parametrize("concentration", [3.0, np.inf])
@pytest.mark.parametrize("n_topics", TOPIC_COUNTS)
def test_inference_matches_numpy(n_topics, concentration):
    documents, _, levels, counts, model = make_state(n_topics, concentration)
    shares = sampler.infer_shares(documents, levels, model, n_iter=5)
    for actual, level, span in zip(shares, levels, get_slices(documents), strict=True):
        rows = compute_reference_phi(counts)[level, documents.words[span]]
        expected = theta = model.theta[level]
        for _ in range(5 if len(rows) else 0):
            joint = rows * (theta if np.isinf(concentration) else expected)
            expected = (joint / joint.sum(axis=1, keepdims=True)).sum(axis=0)
            expected += 0 if np.isinf(concentration) else concentration * theta
        np.testing.assert_allclose(actual, expected / expected.sum(), rtol=1e-4)


@pytest.mark.parametrize("n_topics", TOPIC_COUNTS)
def test_likelihoods_match_numpy(n_topics):
    documents, _, levels, counts, model = make_state(n_topics)
    shares, phi = sampler.infer_shares(documents, levels, model), compute_reference_phi(counts)
    expected = [
        np.log(phi[level, documents.words[span]] @ mixture).sum()
        for level, span, mixture in zip(levels, get_slices(documents), shares, strict=True)
    ]
    actual = sampler.compute_log_likelihoods(documents, levels, shares, model)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def run_all_kernels(n_topics):
    documents, topics, levels, _, model = make_state(n_topics, n_documents=100)
    for sweep_index in range(3):
        topics = sampler.run_sweep(documents, topics, levels, model, 0, sweep_index)
    shares = sampler.infer_shares(documents, levels, model)
    return topics, shares, sampler.compute_log_likelihoods(documents, levels, shares, model)


@pytest.mark.parametrize("n_topics", TOPIC_COUNTS)
def test_every_instruction_set_gives_the_same_bits(target, n_topics):
    actual = run_all_kernels(n_topics)
    _gibbs.use_target("baseline")
    assert all(map(np.array_equal, actual, run_all_kernels(n_topics), strict=False))


@given(
    st.sampled_from([*TOPIC_COUNTS, 256, 300, 700]),
    st.integers(0, 50),
    st.integers(1, 9),
    st.integers(0, 99),
)
def test_results_are_independent_of_order_and_partitioning(
    n_topics, n_documents, n_partitions, seed
):
    documents, topics, levels, counts, model = make_state(
        n_topics, n_documents=n_documents, seed=seed
    )
    before = topics.copy()
    expected_topics = sampler.run_sweep(documents, topics, levels, model, seed, 0)
    shares = sampler.infer_shares(documents, levels, model)
    assert np.array_equal(topics, before)

    order = np.random.default_rng(seed).permutation(n_documents)
    shuffled = make_documents(
        [documents.words[get_slices(documents)[d]][::-1] for d in order], documents.keys[order]
    )
    partitions = shuffled.split(n_partitions)
    assert np.array_equal(Documents.concatenate(partitions).offsets, shuffled.offsets)
    for partition in partitions:
        rows = partition.keys.astype(int)
        start = sampler.initialize_topics(partition, n_topics, seed)
        counts -= sampler.count_topics(partition, start, levels[rows], counts.shape)
        drawn = sampler.run_sweep(partition, start, levels[rows], model, seed, 0)
        assert drawn.tolist() == [
            k for d in rows for k in expected_topics[get_slices(documents)[d]]
        ]
        assert np.array_equal(sampler.infer_shares(partition, levels[rows], model), shares[rows])
    assert not counts.any()


def test_documents_drop_negative_words_and_sort_the_rest():
    documents = Documents.from_words(
        np.array([1, 4, 5, 5, 7]), np.array([9, 3, -1, 2, -1, 1, 0]), np.arange(4)
    )
    assert documents.offsets.tolist() == [0, 2, 2, 2, 4]
    assert documents.words.tolist() == [2, 3, 0, 1]


def test_an_empty_vocabulary_gives_the_prior(kernel):
    documents, theta = make_documents([[], []]), np.array([[0.25, 0.75]])
    topics = sampler.initialize_topics(documents, 2, 0)
    model = TopicModel.from_counts(
        sampler.count_topics(documents, topics, None, (1, 0, 2)), WORD_PRIOR, theta, 2.0
    )
    assert len(sampler.run_sweep(documents, topics, None, model, 0, 0)) == 0
    assert np.array_equal(sampler.infer_shares(documents, None, model), [theta[0], theta[0]])
    assert not sampler.compute_log_likelihoods(documents, None, theta[[0, 0]], model).any()


def test_extreme_priors_stay_finite(kernel):
    documents, topics, levels, counts, _ = make_state(50)
    theta = np.eye(3, 50)
    for concentration in (sampler.MIN_PRIOR, np.inf):
        model = TopicModel.from_counts(counts, sampler.MIN_PRIOR, theta, concentration)
        assert sampler.run_sweep(documents, topics, levels, model, 0, 0).max() < 50
        shares = sampler.infer_shares(documents, levels, model)
        np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-4)
        assert np.isfinite(sampler.compute_log_likelihoods(documents, levels, shares, model)).all()


def test_out_of_range_indices_raise():
    documents, topics, levels, _, model = make_state(5)
    with pytest.raises(ValueError, match="topics must be in"):
        sampler.run_sweep(documents, topics + 1, levels, model, 0, 0)
    with pytest.raises(ValueError, match="levels must be in"):
        sampler.infer_shares(documents, levels + 1, model)
    with pytest.raises(ValueError, match="shares must have shape"):
        sampler.compute_log_likelihoods(documents, levels, np.ones((len(documents), 17)), model)
    with pytest.raises(ValueError, match="word ids must be less than 30"):
        sampler.infer_shares(replace(documents, words=documents.words + 1), levels, model)


@pytest.mark.parametrize(
    ("n_topics", "checksums"), [(50, (3279579475, 3973839657)), (300, (3545269186, 4006089710))]
)
def test_draws_match_recorded_checksums(n_topics, checksums):
    documents = make_documents([np.arange(length) ** 2 % 97 for length in range(120)])
    topics = sampler.initialize_topics(documents, n_topics, 0)
    theta = np.full((1, n_topics), 1 / n_topics)
    for sweep_index in range(20):
        counts = sampler.count_topics(documents, topics, None, (1, 97, n_topics))
        model = TopicModel.from_counts(counts, WORD_PRIOR, theta, 5.0)
        topics = sampler.run_sweep(documents, topics, None, model, 0, sweep_index)
    # Recorded on x86-64. A change here changes every seeded model.
    assert (crc32(topics), crc32(sampler.infer_shares(documents, None, model))) == checksums
