import numpy as np

import helpful
from helpful.features.context import VOTE_FEATURES

X = helpful.datasets.make_reviews(1000, mean_words=10, n_items=10)
Y = helpful.helpfulness(X)


def compute_features(y=Y, reviews=X, **params):
    transformer = helpful.ContextFeatures(**params).set_output(transform="pandas")
    return transformer.fit_transform(reviews, y)


def test_unvoted_rows_are_context():
    expected = np.log1p(X.groupby("item").text.transform("size") - 1)
    np.testing.assert_allclose(compute_features().item_reviews, expected, rtol=1e-6)


def test_vote_features_need_a_target():
    assert set(compute_features()) - set(compute_features(None)) == set(VOTE_FEATURES)


def test_counts_are_averaged_as_logarithms():
    actual = compute_features(np.expm1(Y)).similar_helpfulness
    np.testing.assert_allclose(actual, compute_features().similar_helpfulness, atol=1e-6)


def test_extra_features_are_appended():
    features = compute_features(reviews=X.assign(photo=X.rating > 3), extra_features=["photo"])
    np.testing.assert_array_equal(features["feature__photo"], X.rating > 3)
