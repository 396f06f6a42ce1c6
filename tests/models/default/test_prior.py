import json
import warnings

import numpy as np
import pytest

import helpful
from helpful.errors import InputWarning
from helpful.models.default.prior import BUILT_IN_PRIOR, TERMS
from helpful.models.votes import fit_votes
from tests.estimators import create_test_estimator

REVIEWS = helpful.datasets.make_reviews(500, mean_words=30, voted_share=0.9, truth=True)
UNVOTED = REVIEWS.drop(columns=["helpful_votes", "total_votes"])
TRUTH = REVIEWS.true_helpfulness


def fit_scores(reviews):
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        return fit_votes(create_test_estimator("HelpfulnessRegressor"), reviews).oof_prediction_


def use_prior(tmp_path, monkeypatch, content):
    (path := tmp_path / "prior.json").write_text(json.dumps(content))
    monkeypatch.setenv("HELPFUL_PRIOR", str(path))


def test_the_built_in_prior_has_every_term():
    prior = json.loads(BUILT_IN_PRIOR.read_text())
    assert list(prior["ratio"]) == list(prior["count"]) == list(TERMS)


@pytest.mark.parametrize(
    "votes", [{}, {"helpful_votes": 0}, {"helpful_votes": 0, "total_votes": 0}], ids=len
)
def test_a_table_without_votes_is_ranked_by_the_prior(votes):
    with pytest.warns(InputWarning, match="come from the prior") as caught:
        ranked = helpful.rank_reviews(
            UNVOTED.assign(**votes), create_test_estimator("HelpfulnessRegressor")
        )
    assert len(caught) == 1
    assert ranked.blended_lower.corr(TRUTH, method="spearman") > 0.15
    assert ranked.score.nunique() > 0.9 * len(ranked)


def test_the_prior_ignores_the_rating_scale_and_the_alphabet():
    cyrillic = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")
    expected = fit_scores(UNVOTED.assign(text=UNVOTED.text.str.lower()))
    text = UNVOTED.text.str.lower().str.translate(cyrillic)
    actual = fit_scores(UNVOTED.assign(text=text, rating=UNVOTED.rating * 20))
    np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.mark.parametrize("columns", [["helpful_votes", "total_votes"], ["helpful_votes"]])
def test_the_order_changes_gradually_as_votes_arrive(columns):
    def reveal_votes(count):
        return UNVOTED.join(
            REVIEWS[columns].mul(REVIEWS.index * 137 % len(REVIEWS) < count, axis=0)
        )

    scores = [fit_scores(reveal_votes(count)) for count in (0, 1, 2, 4, 8, 16, 32)]
    assert np.corrcoef(scores).diagonal(1).min() > 0.85
    assert np.min(scores[1]) > 0 and np.max(scores[1]) < 1


def test_the_scale_of_the_weights_does_not_turn_the_votes_off():
    y, model = helpful.helpfulness(REVIEWS), create_test_estimator("HelpfulnessRegressor")
    scores = model.fit(REVIEWS, y, np.full(len(y), 1e-4)).oof_prediction_
    assert np.corrcoef(scores, TRUTH)[0, 1] > np.corrcoef(fit_scores(UNVOTED), TRUTH)[0, 1] + 0.1


def test_a_model_keeps_the_prior_that_it_was_fitted_with(tmp_path, monkeypatch):
    use_prior(tmp_path, monkeypatch, {"ratio": {"rating": -0.5}})
    with pytest.warns(InputWarning):
        model = fit_votes(create_test_estimator("HelpfulnessRegressor"), UNVOTED)
    helpful.save_model(model, tmp_path / "model")
    monkeypatch.delenv("HELPFUL_PRIOR")
    loaded = helpful.load_model(tmp_path / "model")
    assert np.corrcoef(loaded.predict(UNVOTED), UNVOTED.rating)[0, 1] == pytest.approx(-1)
    explanation = loaded.explain(UNVOTED).select_dtypes("number")
    np.testing.assert_allclose(explanation.sum(axis=1), loaded.predict(UNVOTED), atol=1e-6)
    assert explanation.std().idxmax() == "agreement with other ratings"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"ratio": {"colour": 1}}, "'colour' is not a term"),
        ({"ratio": {"rating": "high"}}, "coefficient of rating"),
        ({"count": {"rating": 1}}, "no 'ratio' coefficients"),
        ([], "HELPFUL_PRIOR"),
    ],
)
def test_an_invalid_prior_is_refused(tmp_path, monkeypatch, content, message):
    use_prior(tmp_path, monkeypatch, content)
    with pytest.raises(helpful.InputError, match=message):
        fit_scores(REVIEWS)
