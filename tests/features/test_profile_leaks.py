from fractions import Fraction

import numpy as np
import pytest

import helpful
from helpful.corpus.encoding import encode_reviews
from helpful.errors import InputWarning
from helpful.features.profile_leaks import _find_denominators, find_leaking_columns
from helpful.features.side_columns import SideColumns
from tests.estimators import REGRESSORS, create_test_estimator

pytestmark = pytest.mark.filterwarnings("error::helpful.errors.InputWarning")
RNG = np.random.default_rng(0)
ROW_COUNT = 900
TOTALS = RNG.integers(1, 20, ROW_COUNT)
NOISE = helpful.datasets.make_reviews(ROW_COUNT, mean_words=15, n_users=500, n_items=200).assign(
    total_votes=TOTALS, helpful_votes=RNG.integers(TOTALS + 1)
)


def sum_votes(reviews, owner, name="helpful_votes"):
    return reviews.groupby(owner)[name].transform("sum")


def draw_per_owner(reviews, owner, values):
    return values[reviews[owner].factorize()[0]]


def encode_votes(reviews, weighted=True):
    weight = helpful.compute_vote_weights(reviews) if weighted else None
    return encode_reviews(reviews, 1).with_target(helpful.helpfulness(reviews), weight)


LEAKS = {
    "total": lambda helpful, total: helpful,
    "all votes": lambda helpful, total: total,
    "net": lambda helpful, total: 2 * helpful - total,
    "ratio": lambda helpful, total: helpful / total,
    "percentage": lambda helpful, total: (100 * helpful // total).astype("str") + "%",
    "logarithm": lambda helpful, total: np.log1p(helpful),
    "rank": lambda helpful, total: helpful.rank(ascending=False),
}


@pytest.mark.parametrize("owner", ["user", "item"])
@pytest.mark.parametrize("leak", LEAKS)
def test_vote_aggregate_is_found(owner, leak):
    values = LEAKS[leak](sum_votes(NOISE, owner), sum_votes(NOISE, owner, "total_votes"))
    corpus = encode_votes(NOISE.assign(**{f"{owner}__karma": values}))
    with pytest.warns(InputWarning, match=f"'{owner}__karma' is left out"):
        assert SideColumns.fit(corpus).names == []


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("columns", [["helpful_votes"], ["helpful_votes", "total_votes"]])
def test_total_with_votes_from_outside_the_table_is_found(weighted, columns):
    outside = draw_per_owner(NOISE, "user", np.random.default_rng(1).geometric(0.2, 500) - 1)
    reviews = NOISE[["user", "text", *columns]]
    reviews = reviews.assign(user__karma=sum_votes(NOISE, "user") + outside)
    with pytest.warns(InputWarning):
        assert find_leaking_columns(encode_votes(reviews, weighted), "user", ["user__karma"])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("is_count", [False, True])
def test_honest_columns_are_kept(seed, is_count):
    rng = np.random.default_rng(seed)
    quality = rng.beta(2, 2, 500)
    reviews = NOISE.assign(
        helpful_votes=rng.binomial(TOTALS, draw_per_owner(NOISE, "user", quality))
    ).drop(columns=["total_votes"] * is_count)
    row_counts = reviews.groupby("user").text.transform("size")
    columns = {
        "user__quality": draw_per_owner(NOISE, "user", quality),
        "user__fans": draw_per_owner(NOISE, "user", rng.poisson(30 * quality**2)),
        "user__review_count": row_counts + draw_per_owner(NOISE, "user", rng.poisson(1, 500)),
        "user__helpful_votes": draw_per_owner(
            NOISE, "user", rng.poisson(10 * quality * rng.geometric(0.3, 500))
        ),
        "item__review_count": reviews.groupby("item").text.transform("size"),
    }
    assert set(SideColumns.fit(encode_votes(reviews.assign(**columns))).names) == set(columns)


@pytest.mark.parametrize("name", REGRESSORS)
def test_no_model_has_skill_on_noise(name):
    reviews = NOISE.assign(
        user__karma=sum_votes(NOISE, "user"),
        user__helpful_votes=sum_votes(NOISE, "user"),
        user__total_votes=sum_votes(NOISE, "user", "total_votes"),
        item__approval=sum_votes(NOISE, "item") / sum_votes(NOISE, "item", "total_votes"),
    )
    y, is_new = helpful.helpfulness(reviews), np.arange(ROW_COUNT) % 3 == 0
    with pytest.warns(InputWarning) if "HMM" not in name else np.errstate():
        model = create_test_estimator(name, n_jobs=1).fit(reviews[~is_new], y[~is_new])
    assert np.corrcoef(model.oof_prediction_, y[~is_new])[0, 1] < 3 / np.sqrt((~is_new).sum())
    assert np.corrcoef(model.predict(reviews[is_new]), y[is_new])[0, 1] < 3 / np.sqrt(is_new.sum())


def test_update_ignores_totals_that_were_not_cleared():
    old = NOISE.assign(user__helpful_votes=draw_per_owner(NOISE, "user", np.arange(500)))
    new = NOISE.assign(user="new-" + NOISE.user, user__helpful_votes=sum_votes(NOISE, "user"))
    side = SideColumns.fit(encode_votes(old))
    with pytest.warns(InputWarning):
        side = side.upsert(encode_votes(new))
    assert np.isnan(side.build_matrix(encode_reviews(new))).all()
    np.testing.assert_array_equal(
        side.build_matrix(encode_reviews(old)).T, [old.user__helpful_votes]
    )


def test_remove_deletes_only_the_named_profiles():
    reviews = NOISE.assign(user__fans=NOISE.user.str.len(), item__kind=NOISE.item.str[-1])
    corpus = encode_reviews(reviews)
    side, table = SideColumns.fit(corpus), corpus.table
    expected = side.build_matrix(corpus)
    expected[table.user == table.user[0], 0] = np.nan
    expected[table.item == table.item[-1], 1:] = 0
    remaining = side.remove(table.user[:1], table.item[-1:])
    np.testing.assert_array_equal(remaining.build_matrix(encode_reviews(NOISE)), expected)
    assert table.user[0] not in remaining.users.keys
    assert table.item[-1] not in remaining.items.keys


def test_denominators_match_exact_fractions():
    total = np.random.default_rng(0).integers(1, 5000, 500)
    votes = np.random.default_rng(1).integers(total + 1)
    expected = [Fraction(*pair).denominator for pair in zip(votes, total, strict=True)]
    np.testing.assert_array_equal(_find_denominators(votes / total), expected)


def test_real_totals_are_found_unless_the_reader_cleared_them(real_data):
    def find_columns(subtract_own_votes):
        reviews = helpful.read_reviews(
            real_data / "yelp-phoenix", subtract_own_votes=subtract_own_votes
        )
        return SideColumns.fit(encode_votes(reviews)).users.numeric_columns

    assert "user__helpful_votes" in find_columns(True)
    with pytest.warns(InputWarning):
        assert find_columns(False) == ["user__average_stars", "user__review_count"]
