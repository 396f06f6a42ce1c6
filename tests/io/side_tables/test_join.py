import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import helpful
from helpful.errors import InputError, InputWarning
from helpful.io import iter_reviews, read_reviews
from helpful.io.side_tables.join import join_side_tables

REVIEWS = pd.DataFrame(
    {
        "review_id": ["r1", "r2", "r3", "r4"],
        "user_id": ["ann", "ann", "bob", "private"],
        "business_id": ["cafe", "bar", "cafe", "shut"],
        "stars": [5, 3, 1, 4],
        "date": "2012-01-01",
        "text": ["a", "b", "c", "d"],
        "useful": [3, 4, 1, 9],
        "funny": [1, 0, 0, 0],
        "cool": 0,
    }
)
USERS = pd.DataFrame(
    {"user_id": ["bob", "ann"], "review_count": [1, 12], "useful": [1, 27], "funny": [0, 6]}
)
ITEMS = pd.DataFrame({"business_id": ["cafe", "bar"], "categories": ["Food, Tea", "Bars"]})
# Three visits in one hour of the week, and one in another.
VISITS = [
    "2012-01-02 09:05:00",
    "2012-01-09 09:30:00",
    "2012-01-16 09:59:00",
    "2012-01-03 20:00:00",
]
CHECKINS = {
    "2013": [{"business_id": "cafe", "checkin_info": {"9-1": 3, "20-2": 1}}],
    "by day": [{"business_id": "cafe", "time": {"Monday": {"9:00": 3}, "Tuesday": {"20:00": 1}}}],
    "2019": [{"business_id": "cafe", "date": ", ".join(VISITS)}],
    "row per visit": [{"business_id": "cafe", "date": value} for value in VISITS],
    "row per hour": [
        {"business_id": "cafe", "weekday": "Mon", "hour": "9:00", "checkins": 3},
        {"business_id": "cafe", "weekday": "Tue", "hour": "20:00", "checkins": 1},
    ],
}


def write_records(records, path):
    if path.suffix == ".csv":
        pd.DataFrame(records).to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(value) + "\n" for value in records))
    return path


def assert_column(frame, name, expected):
    np.testing.assert_allclose(frame[name].astype(float), expected)


def test_own_votes_are_subtracted_from_totals():
    joined = read_reviews(REVIEWS, users=USERS)
    assert_column(joined, "user__helpful_votes", [20, 20, 0, np.nan])
    assert_column(joined, "user__helpful_votes_per_review", [2, 2, np.nan, np.nan])
    assert_column(joined, "user__funny", [5, 5, 0, np.nan])
    unsubtracted = read_reviews(REVIEWS, users=USERS, subtract_own_votes=False)
    assert_column(unsubtracted, "user__helpful_votes", [27, 27, 1, np.nan])


def test_a_repeated_review_is_subtracted_once():
    joined = read_reviews(pd.concat([REVIEWS, REVIEWS[:1]]), users=USERS)
    assert_column(joined, "user__helpful_votes", [20, 20, 0, np.nan, 20])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 50)), min_size=1, max_size=20))
def test_joined_totals_do_not_depend_on_the_tables_votes(rows):
    reviews = pd.DataFrame(rows, columns=["user", "helpful_votes"])
    own_votes = reviews.groupby("user").helpful_votes.sum()
    users = (own_votes + 10 * own_votes.index).rename("useful").reset_index()
    assert_column(join_side_tables(reviews, users), "user__helpful_votes", 10 * reviews.user)


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_the_2013_layout_reads_like_the_later_one(tmp_path, suffix):
    users = [
        {"user_id": r.user_id, "review_count": r.review_count, "type": "user", "name": "N"}
        | {"votes": {"useful": r.useful, "funny": r.funny}}
        for r in USERS.itertuples()
    ]
    items = ITEMS.assign(categories=ITEMS.categories.str.split(", ")).to_dict("records")
    files = {"users": users, "items": items}
    files = {
        name: write_records(rows, tmp_path / f"{name}{suffix}") for name, rows in files.items()
    }
    expected = read_reviews(REVIEWS, users=USERS, items=ITEMS)
    pd.testing.assert_frame_equal(read_reviews(REVIEWS, **files), expected)


@pytest.mark.parametrize("suffix", [".json", ".csv"])
@pytest.mark.parametrize("layout", CHECKINS)
def test_every_checkin_layout_gives_the_same_statistics(tmp_path, layout, suffix):
    joined = read_reviews(
        REVIEWS, checkins=write_records(CHECKINS[layout], tmp_path / f"c{suffix}")
    )
    for name, value in {"mean": 2, "max": 3, "sum": 4}.items():
        assert_column(joined, f"item__checkins_{name}", [value, np.nan, value, np.nan])


def test_custom_side_tables(tmp_path):
    reviews = pd.DataFrame(
        {"user": [7, 8, None], "item": ["007", "7", "007"], "text": "t"}
        | {"helpful_votes": [2, 1, 0], "total_votes": [5, 1, 1]}
    )
    (tmp_path / "people.csv").write_text(
        "Customer ID;Helpful Votes;Total Votes;Helpful %;Joined;Tier\n"
        "7;12;25;0.48;2020-02-03;gold\n8;1;1;1.0;2021-01-01;\n;4;4;1.0;;none\n"
    )
    products = pl.DataFrame({"sku": ["7", "007"], "Category": ["Toys|Gifts", "Films"]})
    with pytest.warns(InputWarning, match="'Helpful %' is dropped"):
        joined = read_reviews(reviews, users=tmp_path / "people.csv", items=products)
    assert_column(joined, "user__helpful_votes", [10, 0, np.nan])
    assert_column(joined, "user__total_votes", [20, 0, np.nan])
    assert joined["user__Joined"][0] == pd.Timestamp("2020-02-03")
    assert joined["item__categories"].tolist() == ["Films", "Toys, Gifts", "Films"]


def test_missing_markers_and_thousands_separators(write_file):
    path = write_file(
        "user_id,review_count,useful,fans,friends,elite\n"
        'ann,"1,202","1,207","2,000","1,500","2019,20,20,2021"\n'
        'bob,NA,NA,NA,NA,"20,20"\n'
    )
    joined = read_reviews(REVIEWS[1:3], users=path)
    assert_column(joined, "user__helpful_votes", [1203, np.nan])
    assert_column(joined, "user__review_count", [1202, np.nan])
    assert_column(joined, "user__fans", [2000, np.nan])
    assert_column(joined, "user__friends", [1500, np.nan])
    assert_column(joined, "user__elite", [3, 1])


@pytest.mark.parametrize("suffix", [".json", ".csv"])
def test_a_category_with_commas_is_one_label(tmp_path, suffix):
    items = [{"business_id": "cafe", "categories": ["Books, Mags & Video", "Men's Wear"]}]
    joined = read_reviews(REVIEWS, items=write_records(items, tmp_path / f"items{suffix}"))
    assert joined["item__categories"][0].split(", ") == ["Books Mags & Video", "Men's Wear"]


def test_amazon_metadata_is_a_table_of_items(tmp_path):
    item = {"main_category": "Toys", "title": "Kite", "description": ["It flies."], "price": 9.5}
    path = write_records([item | {"parent_asin": "B1"}], tmp_path / "meta_Toys.jsonl")
    write_records([{"text": "a", "parent_asin": "B1", "user_id": "A"}], tmp_path / "Toys.jsonl")
    assert read_reviews(tmp_path).to_dict("records") == [
        {"user": "A", "item": "B1", "text": "a", "item__main_category": "Toys", "item__price": 9.5}
    ]
    with pytest.raises(InputError, match="is a table of items, not of reviews"):
        read_reviews(path)


def test_totals_that_may_leak_are_dropped():
    with pytest.warns(InputWarning, match="'funny' is dropped"):
        assert "user__funny" not in read_reviews(REVIEWS.drop(columns="funny"), users=USERS)
    reviews = pd.DataFrame({"user": range(100), "helpful_votes": np.arange(100) % 7})
    with pytest.warns(InputWarning, match="below the votes"):
        joined = join_side_tables(reviews, pd.DataFrame({"user": range(100), "useful": 3}))
    assert "user__helpful_votes" not in joined


def test_join_errors_name_the_cause():
    with pytest.raises(InputError, match="user_id"):
        read_reviews(REVIEWS, users=ITEMS)
    with pytest.raises(InputError, match="no item column"):
        read_reviews(REVIEWS[["text"]], items=ITEMS)
    with pytest.raises(InputError, match="checkin_info"):
        read_reviews(REVIEWS, checkins=ITEMS)
    with pytest.warns(InputWarning, match="no user of the reviews"):
        read_reviews(REVIEWS, users=USERS.assign(user_id=["x", "y"]))


def test_a_directory_and_a_stream_subtract_the_votes_of_every_file(tmp_path):
    files = {"review1": REVIEWS[:1], "review2": REVIEWS[1:], "user": USERS, "business": ITEMS}
    for name, frame in files.items():
        write_records(frame.to_dict("records"), tmp_path / f"yelp_{name}.json")
    expected = read_reviews(REVIEWS, users=USERS, items=ITEMS).filter(like="__")
    for joined in (read_reviews(tmp_path), pd.concat(iter_reviews(tmp_path))):
        pd.testing.assert_frame_equal(joined.filter(like="__"), expected, check_dtype=False)


@pytest.mark.parametrize("name", ["HelpfulnessRegressor", "FeatureTreesRegressor"])
def test_separate_files_leak_nothing(name):
    """Profiles are informative, so the model uses them. They include each review's votes."""
    rng, row_count = np.random.default_rng(0), 1500
    user = rng.integers(0, row_count, row_count)
    reputation = rng.gamma(2, 2, row_count)
    reviews = helpful.datasets.make_reviews(row_count, mean_words=12, target="count").assign(
        user=user.astype(str),
        helpful_votes=rng.poisson(reputation[user] * rng.gamma(2, 0.5, row_count)),
    )
    other_votes = np.round(2 * reputation)

    def build_users(table):
        own_votes = np.bincount(user, table.helpful_votes, row_count)
        return pd.DataFrame({"user_id": range(row_count), "useful": other_votes + own_votes})

    train, test = reviews[:1000], reviews[1000:]
    model = getattr(helpful, name)(random_state=0)
    model.fit(read_reviews(train, users=build_users(reviews)), train.helpful_votes)
    scores = model.predict(read_reviews(test, users=build_users(reviews)))
    assert np.corrcoef(scores, reputation[user[1000:]])[0, 1] > 0.6

    # More votes on the new reviews, and so in the profiles, change no score.
    upvoted = reviews.assign(helpful_votes=reviews.helpful_votes + 30 * (reviews.index >= 1000))
    new_scores = model.predict(read_reviews(upvoted[1000:], users=build_users(upvoted)))
    np.testing.assert_array_equal(new_scores, scores)
    # A fitted review that is passed without its vote column has its votes in the profile again.
    without_votes = read_reviews(train.drop(columns="helpful_votes"), users=build_users(reviews))
    np.testing.assert_allclose(model.predict_out_of_fold(without_votes), model.oof_prediction_)


def test_the_real_yelp_side_tables(real_data):
    directory = real_data / "yelp-phoenix"
    joined = read_reviews(directory).dropna(subset="user__helpful_votes")
    users = pd.read_csv(directory / "user.csv.gz", index_col="user_id")
    totals = users.votes.str.extract(r"'useful': (\d+)", expand=False).astype(int)
    own_votes = joined.groupby("user").helpful_votes.transform("sum")
    assert_column(joined, "user__helpful_votes", (joined.user.map(totals) - own_votes).clip(0))
    visits = pd.read_json(directory / "checkin.json.gz", lines=True).set_index("business_id")
    sums = visits.checkin_info.map(lambda hours: sum(hours.values()))
    assert_column(joined, "item__checkins_sum", joined.item.map(sums))


@pytest.mark.parametrize("year", ["2013", "2019"])
def test_the_published_side_tables(real_data, year):
    directory = real_data / "formats" / f"yelp-{year}"
    users = pd.read_json(path := next(directory.glob("user.json*")), lines=True)[:5]
    items = pd.read_json(directory / "business.json", lines=True)[:5]
    reviews = pd.DataFrame({"user": users.user_id, "item": items.business_id, "text": "t"})
    joined = read_reviews(reviews, users=path, items=directory / "business.json")
    useful = users.useful if "useful" in users else users.votes.str["useful"]
    assert_column(joined, "user__helpful_votes", useful)
    assert_column(joined, "item__review_count", items.review_count)
    assert not joined["item__categories"].str.contains(r'[\["]').any()
    assert (joined["user__friends"] > 0).any()
