"""One iteration of the latent model against the paper's equations in plain NumPy."""

import numpy as np
import pytest
from scipy import special

import helpful
from helpful.corpus.encoding import encode_reviews
from helpful.models.hmm_lda._sweeps import score_assignments
from helpful.models.hmm_lda.chains import Transitions
from helpful.models.hmm_lda.level_training import count_paper_transitions
from helpful.models.hmm_lda.paper_variant import compute_paper_shares
from helpful.models.hmm_lda.sample import MIN_REVIEW_COST, Sample
from helpful.models.hmm_lda.training import (
    CONCENTRATION,
    SHARING,
    WORD_PRIOR,
    LatentTrainer,
    SweepState,
)
from helpful.topics import sampler

N_LEVELS, N_FACETS = 3, 4
REVIEWS = helpful.datasets.make_reviews(150, n_users=12, mean_words=15)
REVIEWS.loc[5, ["title", "text"]] = ""
CORPUS = encode_reviews(REVIEWS).with_target(helpful.helpfulness(REVIEWS))
SAMPLE = Sample(CORPUS, CORPUS.table.y - 0.5, 10**6, 0)
PAPER_TRAINER = LatentTrainer(SAMPLE, N_LEVELS, N_FACETS, 0, True, None)
DOCUMENTS, VOTED = PAPER_TRAINER.texts.documents, SAMPLE.table.voted
WORD = DOCUMENTS.words
REVIEW = np.repeat(np.arange(150), np.diff(DOCUMENTS.offsets))

RNG = np.random.default_rng(0)
FACET = RNG.integers(0, N_FACETS, len(WORD)).astype(np.uint16)
FLAT_PRIORS = SAMPLE.build_priors(
    Transitions(np.ones((N_LEVELS, 2), int), 1.0, 1.0, None, N_LEVELS)
)
LEVEL = SAMPLE.chains.decode(RNG.normal(size=(150, N_LEVELS)), FLAT_PRIORS, greedy=True)
PSI = 2 * RNG.normal(size=(N_LEVELS, N_FACETS))
THETA = special.softmax(PSI, axis=1)


def count_tokens(levels, facets=FACET):
    counts = np.zeros((N_LEVELS, SAMPLE.n_words, N_FACETS), np.int32)
    np.add.at(counts, (levels[REVIEW], WORD, facets), 1)
    return counts


def compute_phi(levels):
    """Equation 5.9."""
    counts = count_tokens(levels)
    return (counts + WORD_PRIOR) / (counts.sum(axis=1, keepdims=True) + SAMPLE.n_words * WORD_PRIOR)


def sum_by_review(values):
    return np.column_stack([np.bincount(REVIEW, column, 150) for column in values.T])


def compute_scores(theta):
    """The product in equation 5.8, with each review's own tokens removed from the counts."""
    scores = np.zeros((150, N_LEVELS))
    for review in range(150):
        counts, is_own = count_tokens(LEVEL), review == REVIEW
        np.subtract.at(counts[LEVEL[review]], (WORD[is_own], FACET[is_own]), 1)
        phi = (counts + WORD_PRIOR) / (counts + WORD_PRIOR).sum(axis=1, keepdims=True)
        scores[review] = np.log(theta[:, None] * phi)[:, WORD[is_own], FACET[is_own]].sum(axis=1)
    return scores


def compute_xi():
    """Equation 5.10. A review without words has equal shares."""
    sums = sum_by_review(compute_phi(LEVEL)[LEVEL[REVIEW], WORD]) + 1e-30
    return sums / sums.sum(axis=1, keepdims=True)


def run_iteration(paper):
    """Return the state after one iteration, and the regression's arguments."""
    arguments = []

    def build_psi_estimator(rows):
        return lambda shares, levels: arguments.extend([rows, shares, levels]) or PSI

    trainer = LatentTrainer(SAMPLE, N_LEVELS, N_FACETS, 0, paper, build_psi_estimator)
    trainer.texts, trainer.shape = PAPER_TRAINER.texts, PAPER_TRAINER.shape  # Keep every word.
    state = SweepState(FACET, LEVEL, np.full_like(THETA, 1 / N_FACETS), None, [-1.0])
    return trainer.run_iteration(state), *arguments


def test_equations_5_8_to_5_10():
    model = PAPER_TRAINER.build_sweep_model(count_tokens(LEVEL), THETA)
    np.testing.assert_allclose(model.phi, compute_phi(LEVEL), rtol=1e-5)
    counts = count_tokens(LEVEL)
    totals = counts.sum(axis=1, dtype=float)
    scores = score_assignments(DOCUMENTS, FACET, LEVEL, counts, totals, THETA, WORD_PRIOR)
    np.testing.assert_allclose(scores, compute_scores(THETA), rtol=1e-5)
    np.testing.assert_allclose(
        compute_paper_shares(DOCUMENTS, LEVEL, model), compute_xi(), rtol=1e-5
    )


def test_equation_5_5():
    model, counts = PAPER_TRAINER.build_sweep_model(count_tokens(LEVEL), THETA), count_tokens(LEVEL)
    level, own = LEVEL[REVIEW], np.eye(N_FACETS)[FACET]
    totals = counts.sum(axis=1)[level] - own + SAMPLE.n_words * WORD_PRIOR
    odds = THETA[level] * (counts[level, WORD] - own + WORD_PRIOR) / totals
    draws = np.array([sampler.run_sweep(DOCUMENTS, FACET, LEVEL, model, 0, n) for n in range(2000)])
    frequencies = np.column_stack([(draws == facet).mean(axis=0) for facet in range(N_FACETS)])
    assert np.abs(frequencies - odds / odds.sum(axis=1, keepdims=True)).max() < 5 * 0.5 / np.sqrt(
        2000
    )


def test_an_iteration_of_the_paper_variant_composes_the_equations():
    state, rows, shares, levels = run_iteration(paper=True)
    np.testing.assert_array_equal(CORPUS.table.key[rows], SAMPLE.table.key[VOTED])
    np.testing.assert_array_equal(levels, LEVEL[VOTED])
    np.testing.assert_allclose(shares, compute_xi()[VOTED], rtol=1e-5)
    np.testing.assert_allclose(state.theta, THETA, rtol=1e-3)  # Equation 5.4.

    priors = SAMPLE.build_priors(count_paper_transitions(SAMPLE, LEVEL, N_LEVELS))
    expected = SAMPLE.chains.decode(compute_scores(state.theta), priors, greedy=True)
    assert (expected != LEVEL).any()
    np.testing.assert_array_equal(state.levels, expected)
    assert state.levels[SAMPLE.chains.offsets[:-1]].max() == 1 < state.levels.max()

    model = PAPER_TRAINER.build_sweep_model(count_tokens(expected), state.theta)
    np.testing.assert_array_equal(
        state.facets, sampler.run_sweep(DOCUMENTS, FACET, expected, model, 0, 1)
    )
    likelihood = np.log(compute_phi(expected)[expected[REVIEW], WORD, FACET]).sum()
    assert state.log_likelihoods[-1] == pytest.approx(likelihood, rel=1e-6)


def test_the_improved_variant_regresses_on_each_reviews_own_mixture():
    state, _, shares, _ = run_iteration(paper=False)
    mixtures = sum_by_review(np.eye(N_FACETS)[FACET])[VOTED] + CONCENTRATION / N_FACETS
    np.testing.assert_allclose(shares, mixtures / mixtures.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(state.theta, THETA, rtol=1e-3)

    counts = count_tokens(state.levels)
    smoothed = counts + SHARING * (counts.sum(axis=0) - counts) + WORD_PRIOR
    phi = smoothed / smoothed.sum(axis=1, keepdims=True)
    assert state.log_likelihoods[-1] == pytest.approx((counts * np.log(phi)).sum(), rel=1e-6)


def test_a_sample_respects_max_tokens_and_holds_whole_histories():
    reviews = helpful.datasets.make_reviews(2000, n_users=1000, mean_words=15)
    corpus = encode_reviews(reviews).with_target(helpful.helpfulness(reviews))
    table, sample = corpus.table, Sample(corpus, np.zeros(2000), 40_000, 0)
    assert 36_000 < np.maximum(sample.table.length, MIN_REVIEW_COST).sum() < 40_000
    short = reviews.groupby("user").user.transform("size").to_numpy() < 50
    is_sampled = np.isin(np.arange(2000), sample.corpus_rows)
    np.testing.assert_array_equal(is_sampled[short], np.isin(table.user, sample.table.user)[short])
    assert sample.table.voted.mean() > table.voted.mean()


def test_masked_sample_equals_the_sample_of_the_selected_rows():
    mask, residuals = np.arange(len(CORPUS)) % 3 > 0, CORPUS.table.y - 0.5
    actual = Sample(CORPUS, residuals, 4000, 0, mask)
    expected = Sample(CORPUS.select(mask), residuals[mask], 4000, 0)
    assert 0 < len(actual) < mask.sum()
    np.testing.assert_array_equal(actual.corpus_rows, np.flatnonzero(mask)[expected.corpus_rows])
    for name in ("residuals", "author_review_counts", "words", "mean_reviews"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))
