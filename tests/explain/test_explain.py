import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

from helpful.corpus.encoding import encode_reviews
from helpful.datasets import make_reviews, phrases
from helpful.features import reasons
from helpful.models.explanation import compute_clipped_contributions
from helpful.models.votes import fit_votes
from tests.estimators import REGRESSORS, create_test_estimator
from tests.explain.planted import PLANTED_CASES, fit_planted_model

DEFAULT, HMM, TREES = REGRESSORS
NUMERIC_COLUMNS = ["baseline", *reasons.REASONS]


def make_text_only_reviews(*texts):
    return pd.DataFrame({"text": texts}).assign(
        user=None, item=None, rating=None, title=None, time=None
    )


def assert_sums_to_prediction(model, X):
    for out_of_fold, predict in (False, model.predict), (True, model.predict_out_of_fold):
        numeric_columns = model.explain(X, out_of_fold=out_of_fold).select_dtypes("number")
        assert list(numeric_columns) == NUMERIC_COLUMNS
        expected = np.log1p(predict(X)) if model.target_ == "count" else predict(X)
        np.testing.assert_allclose(numeric_columns.sum(axis=1), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", REGRESSORS)
def test_contributions_sum_to_prediction_for_training_new_and_text_only_rows(
    get_fitted_model, reviews, name
):
    new = make_reviews(50, random_state=1)
    for X in (reviews[::10], new, make_text_only_reviews("", "zzz", "The bass is rich.")):
        assert_sums_to_prediction(get_fitted_model(name), X)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in REGRESSORS),
        (HMM, {"kernel": "rbf"}),
        (HMM, {"kernel": "poly", "variant": "paper"}),
    ],
)
def test_contributions_sum_to_prediction_for_counts(name, settings):
    X = make_reviews(200, target="count", voted_share=0.03)
    assert_sums_to_prediction(fit_votes(create_test_estimator(name, **settings), X), X)


@given(st.lists(st.integers(-150, 150), min_size=3, max_size=3), st.booleans())
def test_clipping_shrinks_contributions_and_preserves_signs(hundredths, ratio):
    raw = np.array(hundredths) / 100

    class Model:
        target_ = "ratio" if ratio else "count"

        def compute_contributions(self, corpus, out_of_fold):
            return dict(zip(NUMERIC_COLUMNS, raw[:, None], strict=False))

    (actual,) = compute_clipped_contributions(Model(), [None], False)
    assert actual.sum() == pytest.approx(np.clip(raw.sum(), 0, 1 if ratio else None), abs=1e-9)
    assert (actual[1:3] * raw[1:] >= -1e-12).all()
    assert (abs(actual[1:3]) <= abs(raw[1:]) + 1e-12).all()


@pytest.mark.parametrize(("name", "cause"), PLANTED_CASES)
def test_planted_cause_has_largest_contribution(name, cause):
    model, X, is_helpful = fit_planted_model(name, cause)
    explanation = model.explain(X, out_of_fold=True)
    group_contributions = explanation[list(reasons.REASONS)]
    assert group_contributions.abs().mean().idxmax() == cause
    assert (
        group_contributions[cause][is_helpful].mean()
        > 0
        > group_contributions[cause][~is_helpful].mean()
    )
    if cause == reasons.WORDING:
        assert explanation.words_for[is_helpful].str.contains("handle").mean() > 0.9
        assert explanation.words_against[~is_helpful].str.contains("parcel").mean() > 0.9
    if cause == reasons.FACETS:
        assert explanation.words_for[is_helpful].str.startswith("st").mean() > 0.9
        assert explanation.words_against[~is_helpful].str.startswith("br").mean() > 0.9


def test_listed_terms_have_largest_ngram_contributions(get_fitted_model, reviews):
    model, X = get_fitted_model(DEFAULT), reviews[:30]
    corpus, term_weights = encode_reviews(X), model.word_effects
    (matrix,) = corpus.tokens.map(term_weights.terms.build_matrix, True, True, False).gather()
    effects = matrix.toarray() * term_weights.weights.T[corpus.table.fold + 1]
    assert (effects != 0).any(axis=1).mean() > 0.05
    names, explanation = term_weights.names.to_pylist(), model.explain(X, out_of_fold=True)
    for column, sign in ("words_for", 1), ("words_against", -1):
        for actual, row in zip(explanation[column], sign * effects, strict=True):
            assert [row[names.index(term)] for term in actual.split(", ") if term] == sorted(
                row[row > 0], reverse=True
            )[:4]
            assert "the" not in actual.replace(",", "").split()


def test_main_facet_matches_planted_facet(model, reviews):
    battery_reviews = reviews[reviews.true_facet == "battery"]
    first = model.explain(battery_reviews).main_facets.str.split(";").str[0]
    words = set(" ".join(phrases.FACETS["battery"]).replace("|", " ").split())
    assert first.str.findall(r"\w+").map(lambda label: bool(words & set(label))).mean() > 0.6
    assert model.explain(make_text_only_reviews("")).main_facets.tolist() == [""]


def test_explanation_is_independent_of_other_rows(model, reviews):
    expected = model.explain(reviews[:40])
    pd.testing.assert_frame_equal(model.explain(reviews[:40][::-7]), expected[::-7])
    pd.testing.assert_frame_equal(model.explain(pl.from_pandas(reviews[:40])), expected)
    assert list(model.explain(reviews[:0])) == list(expected)


def test_out_of_fold_explanation_is_independent_of_own_votes(reviews):
    X = reviews[:400]
    y, in_first_fold = X.true_helpfulness.to_numpy(), encode_reviews(X).table.fold == 0
    first, second = (
        create_test_estimator(HMM, variant="paper", max_iter=1)
        .fit(X, target)
        .explain(X[in_first_fold], out_of_fold=True)
        for target in (y, np.where(in_first_fold, 1 - y, y))
    )
    columns = [*NUMERIC_COLUMNS, "main_facets"]
    pd.testing.assert_frame_equal(first[columns], second[columns])


@pytest.mark.parametrize("name", REGRESSORS)
def test_shuffled_votes_mark_almost_no_word(reviews, name):
    y = np.random.default_rng(0).permutation(reviews.true_helpfulness)
    explanation = create_test_estimator(name).fit(reviews, y).explain(reviews)
    assert (explanation.words_for + explanation.words_against != "").mean() < 0.02


def test_overlapping_character_pairs_are_joined():
    _, X, is_helpful = fit_planted_model(DEFAULT, reasons.WORDING)
    X = X.assign(text=X.text.str.replace("handle", "汉化补丁"))
    model = create_test_estimator(DEFAULT).fit(X, 0.3 + 0.4 * is_helpful)
    assert {"汉化补", "化补丁"} <= set(model.word_effects.names.to_pylist())


def test_unfitted_model_raises(reviews):
    with pytest.raises(NotFittedError):
        create_test_estimator(DEFAULT).explain(reviews)
