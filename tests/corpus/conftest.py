import copy
from functools import cache

import numpy as np
import pytest

import helpful
from helpful.models.votes import fit_votes
from tests.estimators import create_test_estimator


@pytest.fixture(scope="session")
def reviews():
    return helpful.datasets.make_reviews(600, random_state=0, mean_words=30, voted_share=0.8)


@pytest.fixture(scope="session")
def numbered_reviews(reviews):
    return reviews.assign(review_id=np.arange(len(reviews)))


@pytest.fixture(scope="session")
def get_model(reviews, numbered_reviews):
    """Return a function that returns a new copy of a fitted regressor."""

    @cache
    def fit_model(name, has_ids):
        return fit_votes(create_test_estimator(name), numbered_reviews if has_ids else reviews)

    def copy_model(name="HMMLDAHelpfulnessRegressor", has_ids=False):
        return copy.deepcopy(fit_model(name, has_ids))

    return copy_model
