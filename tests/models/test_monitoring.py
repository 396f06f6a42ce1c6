import copy

import numpy as np
import pytest

import helpful
from helpful.models.monitoring import inspect_model, list_refit_reasons, measure_error
from helpful.models.votes import fit_votes, update_votes
from tests.estimators import REGRESSORS, create_test_estimator
from tests.persistence.archives import KEPT_DIRECTORY

REVIEWS = helpful.datasets.make_reviews(900, mean_words=20, voted_share=0.9)
OLD, NEW = REVIEWS[:600], REVIEWS[600:]


def compute_expected_error(scores, reviews):
    errors = (scores - helpful.helpfulness(reviews)).dropna()
    weights = helpful.compute_vote_weights(reviews)[errors.index]
    return np.average(errors**2, weights=weights), np.average(errors, weights=weights)


@pytest.mark.parametrize("name", REGRESSORS)
def test_errors_are_those_of_scores_without_the_votes(name):
    model = fit_votes(create_test_estimator(name), OLD)
    description = inspect_model(model, REVIEWS)
    assert model.n_reviews_ == len(OLD)
    scores = copy.deepcopy(model).partial_fit(NEW).predict_out_of_fold(NEW)
    for key, expected in (
        ("fitted", compute_expected_error(model.oof_prediction_, OLD)),
        ("new_votes", compute_expected_error(scores, NEW)),
    ):
        actual = description[key]["mse"], description[key]["bias"]
        assert actual == pytest.approx(expected, abs=1e-6)
    assert measure_error(model, OLD).mse == pytest.approx(description["fitted"]["mse"])
    assert description["fitted"]["last_date"] == str(OLD.time.max().date())


def test_growth_and_drift_make_a_refit_due():
    model = fit_votes(create_test_estimator("HMMLDAHelpfulnessRegressor"), REVIEWS[::3])
    assert not list_refit_reasons(model, measure_error(model, REVIEWS))
    (reason,) = list_refit_reasons(model, measure_error(model, REVIEWS.assign(helpful_votes=0)))
    assert "too high" in reason
    for _ in range(2):
        update_votes(model, REVIEWS)
    assert list_refit_reasons(model) == ["it has grown from 300 to 900 reviews"]
    assert inspect_model(model)["updates"] == 1


def test_first_votes_make_a_refit_of_the_prior_due():
    unvoted = OLD[:100].drop(columns=["helpful_votes", "total_votes"])
    with pytest.warns(helpful.InputWarning, match="prior"):
        model = fit_votes(create_test_estimator("HelpfulnessRegressor"), unvoted)
    assert not list_refit_reasons(model)
    assert "prior" in list_refit_reasons(update_votes(model, OLD[:10]))[0]


@pytest.mark.parametrize("name", REGRESSORS)
def test_format_1_is_described(name):
    model = helpful.load_model(KEPT_DIRECTORY / "format-1-release-0.1.0" / f"{name}.helpful")
    description = inspect_model(model, NEW)
    assert description["fitted"]["reviews"] == model.n_reviews_ and description["min_votes"] == 5
    assert description["fitted"]["mse"] is None and description["new_votes"]["mse"] > 0
