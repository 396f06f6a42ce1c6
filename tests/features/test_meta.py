"""Compare the meta and interaction features with pandas."""

import numpy as np
import pandas as pd
import pytest

import helpful
from helpful import InteractionFeatures, MetaFeatures
from helpful.corpus.encoding import encode_reviews

X = helpful.datasets.make_reviews(300, n_users=40, n_items=12, mean_words=20)
ITEM_CODES = pd.Series(pd.factorize(X.item)[0])
USER_CODES = pd.Series(pd.factorize(X.user)[0])
X = X.assign(
    item__categories=ITEM_CODES.map(lambda code: f"a{code % 3}, b{code % 5}"),
    item__checkins_sum=ITEM_CODES * 10.0,
    user__helpful_votes=(USER_CODES * 3.0).where(USER_CODES % 4 > 0),
)
TABLE = encode_reviews(X).table
MEASURES = pd.DataFrame(
    {
        "length": TABLE.length,
        "age": (X.time.max() - X.time) / pd.Timedelta(days=1),
        "stars": X.rating,
    }
)


def enable_pandas_output(transformer):
    return transformer.set_output(transform="pandas")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("owner", ["user", "item"])
def test_group_summaries_match_pandas(owner):
    actual, groups = (
        enable_pandas_output(MetaFeatures()).fit_transform(X),
        MEASURES.groupby(X[owner]),
    )
    assert_close(actual[f"{owner}_reviews"], groups.length.transform("size"))
    for name in MEASURES:
        assert_close(actual[f"{owner}_{name}_mean"], groups[name].transform("mean"))
        assert_close(actual[f"{owner}_{name}_spread"], groups[name].transform("std", ddof=0))


def test_distinct_counts():
    actual = enable_pandas_output(MetaFeatures()).fit_transform(X)
    assert_close(actual.user_items, X.groupby("user").item.transform("nunique"))
    assert_close(actual.item_users, X.groupby("item").user.transform("nunique"))
    categories = X.item__categories.str.split(", ").groupby(X.user).sum().map(set).map(len)
    assert_close(actual.user_categories, X.user.map(categories))


def test_new_review_gets_the_same_features_as_a_stored_one():
    for index in (3, 150, 280):
        meta = enable_pandas_output(MetaFeatures(as_of="2030-01-01"))
        expected = meta.fit_transform(X).iloc[[index]].filter(regex="^(user|item)_[a-z]")
        assert_close(
            meta.fit(X.drop(index=index)).transform(X.iloc[[index]])[expected.columns], expected
        )


def test_side_columns_and_private_profiles():
    actual = enable_pandas_output(MetaFeatures()).fit_transform(X)
    mean = X.drop_duplicates("user").user__helpful_votes.mean()
    assert_close(actual.user__helpful_votes, X.user__helpful_votes.fillna(mean))
    assert_close(actual.user_private, USER_CODES % 4 == 0)
    assert_close(actual["item__categories=b2"], ITEM_CODES % 5 == 2)
    assert (
        len(
            enable_pandas_output(MetaFeatures(max_labels=2))
            .fit_transform(X)
            .filter(like="=")
            .columns
        )
        == 2
    )


def test_known_users_and_items_may_have_null_side_columns():
    meta = MetaFeatures().fit(X)
    assert_close(meta.transform(X.assign(**dict.fromkeys(X.filter(like="__")))), meta.transform(X))


def test_helpfulness_comes_from_the_other_folds():
    y = pd.Series(np.random.default_rng(0).random(len(X)))
    actual = enable_pandas_output(MetaFeatures()).fit_transform(X, y)
    for index in range(0, len(X), 17):
        other_folds = y[TABLE.fold != TABLE.fold[index]]
        deviations = (other_folds - other_folds.mean())[X.user == X.user[index]]
        assert_close(actual.user_helpfulness[index], deviations.sum() / (len(deviations) + 3))
    assert "user_helpfulness" not in enable_pandas_output(MetaFeatures(use_y=False)).fit_transform(
        X, y
    )


def test_products_and_ratios():
    meta = enable_pandas_output(MetaFeatures()).fit_transform(X)
    actual = enable_pandas_output(InteractionFeatures(random_state=0)).fit_transform(X)
    assert_close(actual["length*age"], MEASURES.length * MEASURES.age)
    assert_close(actual["length*user_categories"], MEASURES.length * meta.user_categories)
    assert_close(actual["user__helpful_votes*age"], meta.user__helpful_votes * MEASURES.age)
    assert_close(actual["length/item_length_mean"], MEASURES.length / meta.item_length_mean)


def test_kmeans_recovers_planted_clusters():
    cluster, jitter = USER_CODES % 10, 1 + USER_CODES / 2000
    reviews = X.assign(
        user__review_count=10.0 ** (1 + cluster % 2) * jitter,
        user__helpful_votes_per_review=4.0 ** (cluster // 2) * jitter,
    )
    actual = (
        enable_pandas_output(InteractionFeatures(random_state=0))
        .fit_transform(reviews)
        .filter(like="cluster")
    )
    assert actual.shape[1] == 10 and (actual.sum(axis=1) == 1).all()
    assert (pd.crosstab(cluster, actual.idxmax(axis=1)) > 0).to_numpy().sum() == 10


@pytest.mark.parametrize(
    "transformer", [MetaFeatures(max_labels=-1), InteractionFeatures(n_clusters=0)]
)
def test_invalid_parameter_is_named_in_the_error(transformer):
    with pytest.raises(ValueError, match=r"max_labels|n_clusters"):
        transformer.fit(X)


def test_as_of_takes_effect_without_a_refit():
    meta = MetaFeatures().fit(X).set_params(as_of="2030-01-01")
    assert_close(meta.transform(X), MetaFeatures(as_of="2030-01-01").fit_transform(X))
    interaction = InteractionFeatures(meta=MetaFeatures(), random_state=0).fit(X)
    actual = interaction.set_params(meta__as_of="2030-01-01").transform(X)
    assert_close(actual, interaction.fit_transform(X))
