import multiprocessing
import pickle

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array, csr_array
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpful import GibbsLDA, InputError


def make_planted_corpus(n_documents=600, n_topics=8, n_words=400, length=80):
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(n_words, 0.05), n_topics)
    shares = rng.dirichlet(np.full(n_topics, 0.15), n_documents)
    return rng.multinomial(length, shares @ topics), topics, shares


X, TOPICS, SHARES = make_planted_corpus()


def fit_lda(counts=X, n_components=8, **parameters):
    parameters = {"max_iter": 20, "random_state": 0, **parameters}
    return GibbsLDA(n_components, **parameters).fit(counts)


@parametrize_with_checks([GibbsLDA(3, max_iter=5)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_planted_topics_and_shares_are_recovered():
    # Any one chain can end in a local optimum, with two topics merged.
    chains = [fit_lda(max_iter=100, random_state=seed) for seed in range(3)]
    model = max(chains, key=lambda chain: chain.score(X))
    estimated = model.components_ / model.components_.sum(axis=1, keepdims=True)
    distances = abs(TOPICS[:, None] - estimated).sum(axis=2) / 2
    rows, match = linear_sum_assignment(distances)
    assert distances[rows, match].max() < 0.1
    assert abs(model.transform(X)[:, match] - SHARES).mean() < 0.025


def test_components_are_counts_plus_the_prior():
    model = fit_lda(topic_word_prior=0.5)
    np.testing.assert_allclose((model.components_ - 0.5).sum(axis=0), X.sum(axis=0), atol=1e-9)


def test_held_out_perplexity_is_lowest_near_the_planted_number_of_topics():
    too_few, planted, too_many = (
        fit_lda(X[:300], n, max_iter=60).perplexity(X[300:]) for n in (2, 8, 100)
    )
    assert planted < min(too_few, too_many)


def test_one_topic_has_the_perplexity_of_word_frequencies():
    model = fit_lda(n_components=1, topic_word_prior=0.5)
    totals = X.sum(axis=0)
    expected = totals @ np.log((totals + 0.5) / (totals + 0.5).sum())
    assert model.score(X) == pytest.approx(expected, rel=1e-6)
    assert model.perplexity(X) == pytest.approx(np.exp(-expected / X.sum()), rel=1e-5)


@pytest.mark.parametrize("n_jobs", [2, 5])
@pytest.mark.parametrize(("n_topics", "prior"), [(8, None), (8, "auto"), (300, "auto")])
def test_threads_do_not_change_the_result(monkeypatch, n_jobs, n_topics, prior):
    monkeypatch.setattr("helpful.topics.lda._MIN_WORK_PER_THREAD", 1)
    serial, parallel = (
        fit_lda(X, n_topics, doc_topic_prior=prior, n_jobs=count, max_iter=8)
        for count in (1, n_jobs)
    )
    assert np.array_equal(serial.components_, parallel.components_)
    assert np.array_equal(serial.transform(X[:50]), parallel.transform(X[:50]))
    assert serial.score(X[:50]) == parallel.score(X[:50])


def test_sparse_and_dense_sweeps_reach_the_same_perplexity(monkeypatch):
    def compute_perplexity():
        return fit_lda(X[:400], 32, max_iter=60).perplexity(X[400:])

    dense_perplexity = compute_perplexity()
    monkeypatch.setattr("helpful.topics.sampler.MIN_SPARSE_TOPICS", 1)
    assert compute_perplexity() == pytest.approx(dense_perplexity, rel=0.03)


def test_a_vector_prior_gives_the_shares_of_an_empty_document():
    prior = np.arange(1, 9) / 10
    model = fit_lda(doc_topic_prior=list(prior))
    model.validate_state()
    shares = model.transform(np.zeros((1, X.shape[1])))[0]
    np.testing.assert_allclose(shares, prior / prior.sum(), rtol=1e-6)


def test_auto_prior_recovers_a_planted_asymmetric_prior():
    rng = np.random.default_rng(0)
    prior, topics = np.array([0.1, 0.3, 0.9]), rng.dirichlet(np.full(200, 0.05), 3)
    counts = rng.multinomial(60, rng.dirichlet(prior, 1500) @ topics)
    model = fit_lda(counts, 3, doc_topic_prior="auto", topic_word_prior=0.05, max_iter=100)
    np.testing.assert_allclose(np.sort(model.doc_topic_prior_), prior, rtol=0.15)


def test_planted_topics_are_more_coherent_than_those_of_shuffled_counts():
    shuffled = np.random.default_rng(0).permuted(X, axis=0)
    coherence = fit_lda(max_iter=60).coherence(X)
    assert coherence.shape == (8,)
    assert coherence.mean() > 0.3 > 0.1 > fit_lda(shuffled).coherence(shuffled).mean()


def test_the_seed_changes_the_result():
    assert not np.array_equal(fit_lda().components_, fit_lda(random_state=1).components_)


def test_a_forked_child_can_fit_after_its_parent(monkeypatch):
    monkeypatch.setattr("helpful.topics.lda._MIN_WORK_PER_THREAD", 1)
    expected = fit_lda(n_jobs=2).components_
    with multiprocessing.get_context("fork").Pool(1) as pool:
        child = pool.apply_async(GibbsLDA(8, max_iter=20, n_jobs=2, random_state=0).fit, (X,))
        assert np.array_equal(child.get(timeout=60).components_, expected)


def test_rows_are_transformed_independently():
    model = pickle.loads(pickle.dumps(fit_lda()))
    for counts in (X[:30], X[:30] * 0.37):
        assert np.array_equal(model.transform(counts)[7:8], model.transform(counts[7:8]))
    assert np.allclose(model.transform(np.zeros((1, X.shape[1]))), 1 / 8)


def test_refitting_replaces_the_topics():
    model = fit_lda()
    model.transform(X)
    assert np.array_equal(model.fit(X[:50]).transform(X), fit_lda(X[:50]).transform(X))


def test_unsorted_and_duplicate_entries_match_canonical_csr():
    canonical = csr_array(X)
    doubled = coo_array(np.hstack([X[:, ::-1] // 2, X - X // 2])).tocsr()
    columns = np.r_[np.arange(X.shape[1])[::-1], np.arange(X.shape[1])][doubled.indices]
    duplicated = csr_array((doubled.data.astype(float), columns, doubled.indptr), X.shape)
    assert np.array_equal(fit_lda(duplicated).components_, fit_lda(canonical).components_)
    assert duplicated.nnz == doubled.nnz


def test_fractional_counts_keep_their_weight():
    weights = np.random.default_rng(0).random(X.shape) * 0.4
    model = fit_lda(weights, max_iter=1)
    total = (model.components_ - model.topic_word_prior_).sum()
    assert total == pytest.approx(weights.sum(), rel=0.02)


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_components": 0},
        {"n_components": 4097},
        {"max_iter": 0},
        {"doc_topic_prior": 0},
        {"doc_topic_prior": [0.1, 0.2]},
        {"doc_topic_prior": "learned"},
        {"topic_word_prior": "auto"},
        {"n_jobs": 0},
        {"topic_word_prior": np.nan},
    ],
)
def test_invalid_parameters_are_named_in_the_error(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        fit_lda(**parameters)


def test_too_many_tokens_raise():
    with pytest.raises(InputError, match="the limit is 2,147,483,647"):
        fit_lda([[1e12, 1]])
