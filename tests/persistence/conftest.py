import pytest

import helpful


@pytest.fixture(scope="session")
def reviews():
    return helpful.datasets.make_reviews(60, random_state=0)


@pytest.fixture(scope="session")
def model(reviews):
    return helpful.ConsistencyFeatures().fit(reviews, helpful.helpfulness(reviews))


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "model.helpful"
    helpful.save_model(model, path)
    return path
