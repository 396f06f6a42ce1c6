from functools import cache

import pytest

from helpful.datasets import make_reviews
from helpful.models.votes import fit_votes
from tests.estimators import create_test_estimator


@pytest.fixture(scope="session")
def reviews():
    return make_reviews(1500, truth=True)


@pytest.fixture(scope="session")
def get_fitted_model(reviews):
    """Return a function from a class name to a cached fitted model, which tests must not modify."""
    return cache(
        lambda name: fit_votes(create_test_estimator(name, n_facets=8, max_iter=8), reviews)
    )


@pytest.fixture(scope="session", params=["HelpfulnessRegressor", "HMMLDAHelpfulnessRegressor"])
def model(request, get_fitted_model):
    return get_fitted_model(request.param)
