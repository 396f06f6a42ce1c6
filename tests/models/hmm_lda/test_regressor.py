"""The whole model, on reviews with planted facets, levels and votes."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import helpful
from helpful.corpus.encoding import encode_reviews
from helpful.datasets import make_reviews, phrases
from helpful.models.hmm_lda import HMMLDAHelpfulnessRegressor
from helpful.runtime.progress import listen_to_progress

TABLE = make_reviews(3000, n_users=200, truth=True).sample(frac=1, random_state=0)
X, NEW = TABLE[:2400], TABLE[2400:]
Y = helpful.helpfulness(X, min_votes=5)
CORPUS = encode_reviews(X)

variants = pytest.mark.parametrize("variant", ["improved", "paper"])


def make_model(**params):
    defaults = {"n_facets": 12, "n_levels": 3, "max_iter": 10, "random_state": 0}
    return HMMLDAHelpfulnessRegressor(**defaults | params)


@cache
def get_fitted_model(variant="improved", kernel="linear"):
    return make_model(variant=variant, kernel=kernel).fit(CORPUS, Y)


def compute_relative_mse(predictions):
    return np.mean((predictions - NEW.true_helpfulness) ** 2) / NEW.true_helpfulness.var()


def test_planted_facets_are_recovered():
    latent = get_fitted_model().latent_
    facet_of_word = dict(
        zip(latent.vocabulary.words, latent.counts.sum(axis=0).argmax(axis=1), strict=True)
    )
    facet_sets = [
        pd.Series([facet_of_word[noun.split()[0]] for noun in nouns.split("|")[:4]])
        for nouns, *_ in phrases.FACETS.values()
    ]
    assert all(not set(a) & set(b) for i, a in enumerate(facet_sets) for b in facet_sets[:i])

    main = get_fitted_model().transform(NEW).reshape(-1, 3, 12).sum(axis=1).argmax(axis=1)
    assert pd.crosstab(main, NEW.true_facet).max(axis=1).sum() > 0.7 * len(NEW)


def test_theta_favours_helpful_facets():
    latent = get_fitted_model().latent_
    words, counts = list(latent.vocabulary.words), latent.counts.sum(axis=0)
    sound, delivery = (counts[words.index(word)].argmax() for word in ("treble", "courier"))
    assert (latent.theta[:, sound] > 1.2 * latent.theta[:, delivery]).all()


def test_planted_levels_are_recovered():
    assert np.mean(get_fitted_model().predict_levels(X) == X.true_level) > 0.9
    anonymous_levels = get_fitted_model().predict_levels(NEW.assign(user=None))
    assert np.mean(anonymous_levels == NEW.true_level) > 0.8


def test_rising_users_are_detected():
    history = X.assign(predicted=get_fitted_model().predict_levels(CORPUS)).groupby("user")
    rises, predicted_rises = (history[name].nunique() > 1 for name in ("true_level", "predicted"))
    assert predicted_rises[rises].mean() > 0.7 and predicted_rises[~rises].mean() < 0.15


def test_levels_that_differ_in_wording_alone_are_recovered():
    """With constant votes, only the users' histories can order the levels."""
    levels = make_model().fit(CORPUS, np.full(len(X), 0.5)).predict_levels(CORPUS)
    assert np.mean(levels == X.true_level) > 0.8


@variants
def test_levels_stay_or_rise_by_one(variant):
    estimator = copy.deepcopy(get_fitted_model(variant)).partial_fit(NEW, helpful.helpfulness(NEW))
    table = TABLE.assign(level=estimator.predict_levels(TABLE)).sort_values("time")
    assert set(table.groupby("user")["level"].diff().dropna()) <= {0, 1}
    before = get_fitted_model(variant).predict_levels(NEW[:1])
    assert (
        copy.deepcopy(get_fitted_model(variant)).partial_fit(NEW[:1]).predict_levels(NEW[:1])
        == before
    )


@variants
def test_features_are_shares_in_the_columns_of_the_level(variant):
    by_level = get_fitted_model(variant).transform(NEW).reshape(-1, 3, 12).sum(axis=2)
    np.testing.assert_allclose(
        by_level, np.eye(3)[get_fitted_model(variant).predict_levels(NEW)], atol=1e-5
    )
    assert get_fitted_model(variant).get_feature_names_out()[13] == "level1_facet1"


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_every_kernel_predicts_and_the_improved_variant_does_better(kernel):
    improved, paper = (
        compute_relative_mse(get_fitted_model(variant, kernel).predict(NEW))
        for variant in ("improved", "paper")
    )
    assert improved < 0.25 and improved < 0.7 * paper and paper < 0.8


@variants
def test_counts_grow_with_age(variant):
    reviews = make_reviews(1500, target="count", truth=True)
    estimator = make_model(variant=variant).fit(reviews, reviews.helpful_votes)
    assert estimator.target_ == "count"
    young, old = (estimator.predict_out_of_fold(reviews, age) for age in (30, 3000))
    assert old.mean() > 1.5 * young.mean()
    assert spearmanr(old, reviews.true_helpfulness).statistic > 0.25


@variants
def test_shuffled_votes_give_no_skill_out_of_fold(variant):
    """Many columns for few rows, so that in-sample scores do fit the noise."""
    y = np.random.default_rng(0).permutation(Y[:1000].fillna(0.5))
    estimator = make_model(variant=variant, n_facets=50, C=1000, max_iter=3).fit(X[:1000], y)
    noise_bound = 2.5 / np.sqrt(len(y))
    assert np.corrcoef(estimator.oof_prediction_, y)[0, 1] < noise_bound
    assert np.corrcoef(estimator.predict(X[:1000]), y)[0, 1] > noise_bound


def test_a_fit_stops_when_the_likelihood_converges():
    events = []
    with listen_to_progress(lambda *event: events.append(event)):
        estimator = make_model(variant="paper", max_iter=200, tol=1e-3).fit(X[:200], Y[:200])
    history = estimator.log_likelihood_
    gains = (history[5:] - history[:-5]) / (-5 * history[5:])
    assert len(history) == estimator.n_iter_
    assert len(history) > 20 and (gains[14:-1] >= 1e-3).all() and gains[-1] < 1e-3
    assert ("Learning levels", 5, 200) in events
    assert make_model(tol=0).fit(X[:200], Y[:200]).n_iter_ == 10
    assert make_model(tol=1).fit(X[:200], Y[:200]).n_iter_ == 6


@variants
def test_n_jobs_does_not_change_the_result_when_the_sample_is_partitioned(variant):
    reviews = make_reviews(1500, mean_words=150)
    y = helpful.helpfulness(reviews)
    serial, parallel = (
        make_model(variant=variant, max_iter=3, n_jobs=n).fit(reviews, y) for n in (1, 3)
    )
    np.testing.assert_array_equal(serial.latent_.counts, parallel.latent_.counts)
    np.testing.assert_allclose(serial.oof_prediction_, parallel.oof_prediction_, rtol=1e-9)


@pytest.mark.parametrize(
    "params",
    [
        {"variant": "best"},
        {"kernel": "sigmoid"},
        {"n_facets": 0},
        {"n_facets": 501},
        {"n_facets": 500, "n_levels": 6},
        {"n_levels": 2.5},
        {"C": 0},
        {"C": np.nan},
        {"tol": -1},
        {"time_scale": -1},
    ],
)
def test_invalid_parameters_are_rejected(params):
    with pytest.raises((TypeError, ValueError), match=next(iter(params))):
        make_model(**params).fit(CORPUS, Y)


def test_first_reviews_of_the_paper_variant_are_at_the_two_lowest_levels():
    model = copy.deepcopy(get_fitted_model("paper"))
    model.latent_.level_model.word_scores[:, :, 2] += 5
    levels = model.predict_levels(NEW.assign(user=None))
    assert levels.max() <= 1 < model.predict_levels(NEW).max()


def test_facets_and_levels_survive_the_deletion_of_a_review():
    before, after = get_fitted_model(), make_model().fit(X[1:], Y[1:])
    shares = [model.transform(NEW).reshape(-1, 3, 12).sum(axis=1) for model in (before, after)]
    assert np.corrcoef(*(values.ravel() for values in shares))[0, 1] > 0.9
    assert np.mean(before.predict_levels(NEW) == after.predict_levels(NEW)) > 0.95


def test_coherence_is_higher_for_the_improved_variant():
    improved, paper = (get_fitted_model(name).latent_.coherence for name in ("improved", "paper"))
    assert improved.shape == (12,) and improved.mean() > paper.mean() + 0.05


def test_observed_features_are_computed_by_stored_name():
    model = copy.deepcopy(get_fitted_model())
    expected = model.predict(NEW)
    model.feature_names_[:2] = model.feature_names_[1::-1]
    assert not np.allclose(model.predict(NEW), expected)
    for regression in model.regressions_:
        for values in (regression.basis.centre, regression.basis.scale, regression.weights.T[1:]):
            values[[0, 1]] = values[[1, 0]]
    np.testing.assert_allclose(model.predict(NEW), expected)


def test_levels_describe_style_if_nearly_all_authors_have_one_review():
    users = np.maximum(np.arange(300), 20).astype(str)
    model = make_model(max_iter=1).fit(X[:300].assign(user=users), Y[:300])
    assert model.latent_.levels_describe_style is True
    assert get_fitted_model().latent_.levels_describe_style is False


def test_the_improved_variant_beats_the_paper_variant_on_real_reviews(real_data):
    books = pd.read_parquet(real_data / "books.parquet")[::3]
    y, corpus = helpful.helpfulness(books), encode_reviews(books)
    mse = {}
    for variant in ("improved", "paper"):
        model = HMMLDAHelpfulnessRegressor(variant=variant, random_state=0).fit(corpus, y)
        mse[variant] = ((model.oof_prediction_ - y) ** 2).mean()
    assert mse["improved"] < 0.9 * mse["paper"] < 0.9 * y.var()
