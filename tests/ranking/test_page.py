import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import helpful
from helpful.corpus.votes import encode_voted
from helpful.datasets import make_reviews
from helpful.errors import InputError, InputWarning
from helpful.models.base import ReviewRegressor
from helpful.models.votes import fit_votes, update_votes
from helpful.ranking.page import build_page

REVIEWS = make_reviews(600, random_state=0)
ADDED_COLUMNS = ["score", "blended", "blended_lower", "blended_upper", "rank"]
VOTE_COLUMNS = ["helpful_votes", "total_votes"]


class RatingModel(ReviewRegressor):
    """Predicts a tenth of the rating; for counts, that many votes for each day of age."""

    def __init__(self, target="auto", as_of=None):
        self.target, self.as_of = target, as_of

    def _fit(self, corpus):
        self.context_ = corpus.table.to_context()

    def _update(self, corpus):
        self.context_ = self.context_.upsert(corpus.table)

    def _predict(self, corpus, out_of_fold, age):
        share = corpus.table.rating.astype(float) / 10
        if self.target_ == "ratio":
            return share
        return np.log1p(share * (1 + corpus.table.compute_age(self.context_.get_snapshot_day())))


def make_item(ratings, **columns):
    """Return one item's reviews, with distinct texts and enough votes for 5 stars to lead."""
    texts = [" ".join(f"w{row}x{word}" for word in range(12)) for row in range(len(ratings))]
    helpful_votes = np.argsort(np.argsort(ratings, kind="stable")) * 100 // len(ratings)
    table = {"item": "a", "rating": ratings, "text": texts, "helpful_votes": helpful_votes}
    return pd.DataFrame(table | {"total_votes": 100} | columns)


def test_without_balance_the_order_is_by_the_lower_bound():
    ranked = helpful.rank_reviews(REVIEWS, RatingModel(), balance=False)
    page = build_page(RatingModel(), encode_voted(REVIEWS), balance=False)
    assert list(ranked.columns) == [*REVIEWS.columns, *ADDED_COLUMNS]
    pd.testing.assert_frame_equal(ranked[REVIEWS.columns], REVIEWS)
    np.testing.assert_allclose(ranked.score, REVIEWS.rating / 10)
    assert ranked.blended.between(ranked.blended_lower, ranked.blended_upper).all()
    for _, item in ranked[~page.is_copy].sort_values("rank").groupby("item"):
        assert item["rank"].tolist() == list(range(1, len(item) + 1))
        assert item.blended_lower.is_monotonic_decreasing


@pytest.mark.parametrize(("low", "high"), [(1, 5), (0, 1), (1, 10), (20, 100)])
def test_critical_reviews_get_their_share_on_any_scale(low, high):
    reviews = make_item([low] * 8 + [high] * 32)
    model = RatingModel().fit(reviews, helpful.helpfulness(reviews))
    model._predict = lambda corpus, *_, **__: np.full(len(corpus), 0.5)
    for balance, expected in ((True, [3, 8, 13]), (False, [33, 34, 35])):
        ranked = helpful.rank_reviews(reviews, model, balance=balance)
        assert sorted(ranked["rank"][ranked.rating == low])[:3] == expected


def test_four_stars_are_not_critical_in_a_table_without_lower_ratings():
    ranked = helpful.rank_reviews(make_item([4] * 10 + [5] * 10), RatingModel())
    assert (ranked.nsmallest(5, "rank").rating == 5).all()


def test_copies_go_last_and_no_row_is_dropped():
    reviews = make_item([5] * 10, user=list("abcdefghij"))
    best = reviews[-1:]
    near_copy = best.assign(user="z", text=best.text.str.upper() + " Really!", helpful_votes=89)
    short = reviews[:2].assign(user=["x", "y"], text="Great!", helpful_votes=[99, 98])
    table = pd.concat([reviews, best, near_copy, short], ignore_index=True)
    ranks = helpful.rank_reviews(table, RatingModel())["rank"]
    assert sorted(ranks) == list(range(1, 15))
    assert ranks[[12, 13]].tolist() == [1, 2]
    assert sorted(ranks[[9, 10, 11]]) == [3, 13, 14]


def test_a_copy_under_another_item_keeps_its_position():
    reviews = make_item([5] * 6, user=list("abcdef"))
    ranks = helpful.rank_reviews(pd.concat([reviews, reviews.assign(item="b")]), RatingModel())
    assert ranks["rank"].tolist() == [6, 5, 4, 3, 2, 1] * 2


@pytest.mark.parametrize("explore", [1, 2, 5])
def test_exploration_fills_the_last_positions_with_unvoted_reviews(explore):
    reviews = make_item([5] * 40)
    reviews.loc[:19, VOTE_COLUMNS] = 0
    pages = [
        helpful.rank_reviews(reviews, RatingModel(), explore=explore, random_state=seed)
        .nsmallest(5, "rank")
        .index.tolist()
        for seed in (0, 0, 1, 2, 3)
    ]
    assert pages[0] == pages[1] and len(set(map(tuple, pages))) > 2
    for page in pages:
        assert page[: 5 - explore] == list(range(39, 34 + explore, -1))
        assert max(page[5 - explore :]) < 20


def test_too_much_exploration_is_refused():
    with pytest.raises(ValueError, match="explore"):
        helpful.rank_reviews(REVIEWS, RatingModel(), explore=6)


def test_counts_are_compared_at_one_age():
    age = (REVIEWS.time.max() - REVIEWS.time) / pd.Timedelta(days=1)
    rate, rng = REVIEWS.rating / 10 * (1 + age), np.random.default_rng(0)
    counts = rng.poisson(rate * rng.gamma(3, 1 / 3, len(rate)))
    table = REVIEWS.drop(columns="total_votes").assign(helpful_votes=counts)
    ranked = helpful.rank_reviews(table, RatingModel())
    np.testing.assert_allclose(ranked.score, rate)
    assert stats.spearmanr(age, counts)[0] > 0.5
    assert abs(stats.spearmanr(age, ranked.blended / ranked.rating)[0]) < 0.2


def test_ties_do_not_depend_on_row_order():
    shuffled = REVIEWS.sample(frac=1, random_state=0)
    reranked = helpful.rank_reviews(shuffled, RatingModel(), explore=1).sort_index()
    expected = helpful.rank_reviews(REVIEWS, RatingModel(), explore=1)
    pd.testing.assert_frame_equal(reranked, expected)


def test_a_table_without_items_is_one_item():
    ranked = helpful.rank_reviews(pl.from_pandas(REVIEWS.drop(columns="item")), RatingModel())
    assert sorted(ranked["rank"]) == list(range(1, len(REVIEWS) + 1))


def test_unknown_and_invalid_votes_leave_the_score():
    table = REVIEWS.astype(dict.fromkeys(VOTE_COLUMNS, float))
    table.loc[:3, VOTE_COLUMNS] = [[9, 2], [-1, 5], [np.nan, 7], [3, np.nan]]
    ranked = helpful.rank_reviews(table, RatingModel()).iloc[:4]
    assert ranked.blended.tolist() == ranked.score.tolist()


def test_a_fitted_model_needs_no_votes_and_is_not_modified():
    model = fit_votes(RatingModel(), REVIEWS[:400])
    ranked = helpful.rank_reviews(REVIEWS.drop(columns=VOTE_COLUMNS), model)
    assert ranked.blended.tolist() == ranked.score.tolist()
    assert len(model.context_) == 400


def test_input_columns_with_output_names_are_kept():
    table = REVIEWS.assign(rank="mine", input_rank="older")
    with pytest.warns(InputWarning, match="'rank' column is kept as 'input_input_rank'"):
        ranked = helpful.rank_reviews(table, RatingModel())
    assert ranked.loc[0, ["input_input_rank", "input_rank"]].tolist() == ["mine", "older"]


@pytest.mark.parametrize("min_votes", [1, 5])
def test_shares_are_weighted_by_their_votes(min_votes):
    total = REVIEWS.total_votes[REVIEWS.total_votes >= min_votes]
    weight = fit_votes(RatingModel(), REVIEWS, min_votes=min_votes).context_.weight
    np.testing.assert_allclose(np.sort(weight[weight > 0]), np.sort(total / (total + 4)), 1e-6)


def test_counts_of_zero_and_one_are_not_taken_for_shares():
    table = REVIEWS.drop(columns="total_votes").assign(helpful_votes=REVIEWS.index % 2)
    assert fit_votes(RatingModel(), table).target_ == "count"
    assert RatingModel().fit(table[:99], helpful.helpfulness(table)[:99]).target_ == "count"


def test_the_other_kind_of_votes_is_refused():
    model, counts = fit_votes(RatingModel(), REVIEWS), REVIEWS.drop(columns="total_votes")
    for call in (update_votes, fit_votes, lambda m, table: helpful.rank_reviews(table, m)):
        with pytest.raises(InputError, match="but the table has counts"):
            call(model, counts)
    with pytest.raises(InputError, match="some of the reviews have total votes"):
        encode_voted([REVIEWS, counts])
