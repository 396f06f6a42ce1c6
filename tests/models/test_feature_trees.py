from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful import FeatureTreesRegressor, InputError, LexicalFeatures
from helpful.corpus.encoding import encode_reviews
from helpful.features import reasons

X = helpful.datasets.make_reviews(600, mean_words=20, target="count")
Y = X.helpful_votes
NOISE = np.random.default_rng(0).random(len(X))


def fit_model(y=Y, reviews=X, **params):
    return FeatureTreesRegressor(random_state=0, n_jobs=1, **params).fit(reviews, y)


def make_small_paper_model(**params):
    model = FeatureTreesRegressor.paper(random_state=0, n_jobs=1, **params)
    return model.set_params(trees__n_estimators=20, trees__n_extra_trees=10)


@pytest.fixture(scope="module")
def model():
    return fit_model()


def test_lasso_selection_does_not_leak_a_random_target():
    scores = fit_model(NOISE, lexical=LexicalFeatures(reduce="lasso")).oof_prediction_
    assert np.corrcoef(scores, NOISE)[0, 1] < 3 / np.sqrt(len(X))


def test_oof_prediction_is_independent_of_the_votes_in_its_fold():
    in_fold = encode_reviews(X).table.fold == 2
    before, after = (fit_model(y).oof_prediction_ for y in (Y, Y + 40 * in_fold))
    np.testing.assert_array_equal(before[in_fold], after[in_fold])
    assert (before != after)[~in_fold].all()


def test_cross_fit_does_not_change_predict(model):
    single_model = fit_model(cross_fit=False)
    np.testing.assert_array_equal(single_model.predict(X), model.predict(X))
    with pytest.raises(InputError, match="cross_fit=True"):
        helpful.rank_reviews(X, single_model)


def test_fit_is_invariant_to_row_order(model):
    np.testing.assert_array_equal(fit_model(Y[::-1], X[::-1]).predict(X), model.predict(X))


def test_fixed_age_removes_the_age_effect():
    age = (X.time.max() - X.time).dt.days
    model = fit_model(np.random.default_rng(0).poisson(age / 200))
    assert np.corrcoef(model.oof_prediction_, age)[0, 1] > 0.9
    young, old = (model.predict_out_of_fold(X, days) for days in (400, 3000))
    assert old.mean() > 3 * young.mean()
    within_item = age - age.groupby(X.item).transform("mean")
    assert abs(old @ within_item) < 0.1 * (model.oof_prediction_ @ within_item)


@pytest.mark.parametrize("out_of_fold", [False, True])
def test_contributions_sum_to_the_prediction(model, out_of_fold):
    contributions = model.compute_contributions(encode_reviews(X), out_of_fold)
    assert set(contributions) <= {"baseline", *reasons.REASONS}
    predictions = model.predict_out_of_fold(X) if out_of_fold else model.predict(X)
    np.testing.assert_allclose(sum(contributions.values()).clip(0), np.log1p(predictions))


def test_planted_word_gets_importance_and_contribution():
    has_word = NOISE > 0.5
    text = np.where(has_word, "zebra here", "tiger here")
    model = fit_model(0.2 + 0.6 * has_word, X.assign(text=text, title=""))
    is_term = np.char.startswith(model.feature_names_.astype(str), "term=")
    top_term = model.feature_names_[is_term][model.feature_importances_[is_term].argmax()]
    assert top_term in ("term=zebra", "term=tiger")
    wording = model.compute_contributions(encode_reviews(X.assign(text=text, title="")), True)[
        reasons.WORDING
    ]
    assert wording[has_word].mean() > 0.05 > -0.05 > wording[~has_word].mean()


def test_as_of_takes_effect_without_a_refit():
    age = (X.time.max() - X.time).dt.days
    model = fit_model(np.random.default_rng(0).poisson(age / 200), cross_fit=False)
    original = model.predict(X)
    as_of = X.time.max() + pd.Timedelta(days=150)
    # An anonymous review without an item moves the latest date, and changes no aggregate.
    latest_review = X[:1].assign(user=None, item=None, time=as_of, text="-")
    reference = deepcopy(model).partial_fit(latest_review)
    actual = model.set_params(as_of=as_of).predict(X)
    assert actual.mean() > 1.02 * original.mean()
    np.testing.assert_allclose(actual, reference.predict(X))
    np.testing.assert_array_equal(model.set_params(as_of=None).predict(X), original)


def test_paper_pipeline(tmp_path):
    trees = FeatureTreesRegressor.paper().trees
    assert (trees.n_estimators, trees.max_leaf_nodes, trees.n_extra_trees) == (4000, 8, 150)
    model = make_small_paper_model().set_params(trees__n_extra_trees=0).fit(X, Y)
    names = model.feature_names_.astype(str)
    is_term = np.char.startswith(names, "term=")
    assert {name.count(" ") for name in names[is_term]} == {1}
    assert not model.feature_importances_[is_term].any()
    assert {"nouns", "length*age", "cluster9"} <= set(names)
    assert not {"polarity", "user_helpfulness"} & set(names)
    helpful.save_model(model, tmp_path / "model")
    np.testing.assert_array_equal(
        helpful.load_model(tmp_path / "model").predict(X), model.predict(X)
    )


def test_term_matrix_with_lowest_validation_error_is_selected():
    """All reviews have the same words, so only word order predicts `y`."""
    text = np.where(NOISE > 0.5, "red cat dog", "dog cat red")
    model = make_small_paper_model(choose_terms=True).fit(
        X.assign(text=text, title=""), 0.5 * (NOISE > 0.5)
    )
    assert len(model.validation_mse_) == 6 and model.lexical_.ngram_range[0] > 1
    assert min(model.validation_mse_[:2]) > 0.04 > 0.001 > min(model.validation_mse_)
