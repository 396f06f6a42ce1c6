"""Compare the six consistency features with a per-review reference implementation."""

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful import ConsistencyFeatures
from helpful.corpus.encoding import encode_reviews

TABLE = helpful.datasets.make_reviews(220, n_users=30, n_items=8, mean_words=9, voted_share=0.8)
TABLE = TABLE.sample(frac=1, random_state=0).assign(y=helpful.helpfulness)
X, NEW_REVIEWS = TABLE[:200], TABLE[200:]


def compute_reference_features(review, context, smoothing):
    """Return the features of `review`, given a `context` without the excluded votes."""

    def compute_mean(values, prior):
        return (values.sum() + smoothing * prior) / (values.count() + smoothing)

    other_reviews = context.drop(review.name, errors="ignore")
    background = context[context.user.map(context.user.value_counts()) < 10]
    is_frequent_user = (other_reviews.user == review.user).sum() + 1 >= 10
    user, item = (context.user == review.user) & is_frequent_user, context.item == review["item"]
    first_time = min(context.time[item].min(), review.time)
    return [
        compute_mean(context.y[user], compute_mean(background.y, context.y.mean())),
        compute_mean(context.y[item], context.y.mean()),
        abs(review.rating - compute_mean(other_reviews.rating[user], background.rating.mean())),
        abs(review.rating - compute_mean(other_reviews.rating[item], context.rating.mean())),
        abs(review.rating - context.rating.mean()),
        np.exp(-((review.time - first_time) / pd.Timedelta(days=400))),
    ]


@pytest.mark.parametrize("smoothing", [1e-9, 2.0])
def test_transform_uses_all_votes(smoothing):
    features = ConsistencyFeatures(time_scale=400, smoothing=smoothing).fit(X, X.y)
    expected = [
        compute_reference_features(review, X, smoothing) for _, review in NEW_REVIEWS.iterrows()
    ]
    np.testing.assert_allclose(features.transform(NEW_REVIEWS), expected, atol=1e-6)


def test_fit_transform_uses_the_votes_of_other_folds():
    actual = ConsistencyFeatures(time_scale=400).fit_transform(X, X.y)
    fold = encode_reviews(X).table.fold
    expected = [
        compute_reference_features(X.iloc[i], X.assign(y=X.y.where(fold != fold[i])), 1)
        for i in range(40)
    ]
    np.testing.assert_allclose(actual[:40], expected, atol=1e-6)


def test_sample_weight_weights_the_means():
    reviews = pd.DataFrame({"item": "a", "text": ["one", "two"]})
    features = ConsistencyFeatures(smoothing=0).fit(reviews, [0.2, 0.8], sample_weight=[3, 1])
    assert list(features.get_feature_names_out()) == ["item_prominence"]
    np.testing.assert_allclose(features.transform(reviews), 0.35)


def test_default_time_scale_is_the_median_delay():
    delays = (X.time - X.groupby("item").time.transform("min")) / pd.Timedelta(days=1)
    assert ConsistencyFeatures().fit(X, X.y).time_scale_ == pytest.approx(
        delays[delays > 0].median()
    )


@pytest.mark.parametrize(
    "params",
    [
        {"time_scale": 0},
        {"smoothing": -1},
        {"smoothing": np.nan},
        {"time_scale": np.nan},
        {"min_user_reviews": -1},
    ],
)
def test_invalid_parameter_is_named_in_the_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        ConsistencyFeatures(**params).fit(X, X.y)
