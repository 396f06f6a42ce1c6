"""The formats of votes, ratings, dates, identifiers and other columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from helpful.errors import InputError, InputWarning
from helpful.io import column_to_arrow, iter_reviews, normalize_ids, read_reviews, write_table

pytestmark = pytest.mark.filterwarnings("error")

VOTES = ["helpful_votes", "total_votes"]


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("Helpful", "3/5", [3, 5]),
        ("Helpful", "3 von 5", [3, 5]),
        ("Helpful", "3 of 5 people found this helpful", [3, 5]),
        ("Helpful", "[3, 5]", [3, 5]),
        ("Helpful;Total Votes", "1.234;2.000,0", [1234, 2000]),
        ("Helpful;Total Votes", "One person found this helpful;1.2K", [1, 1200]),
        ("Thumbs Up;Thumbs Down", "3;2", [3, 5]),
        ("Upvotes;Downvotes", ";2", [0, 2]),
        ("Upvotes;Downvotes", ";", [np.nan, np.nan]),
    ],
)
def test_vote_formats(read_content, names, cells, expected):
    np.testing.assert_array_equal(read_content(f"text;{names}\na;{cells}\n")[VOTES], [expected])


@pytest.mark.parametrize("cells", ["6,5", "-1,5", "2.5,5", "many,5", "1,inf"])
def test_invalid_votes_are_reported_by_row_across_blocks(read_content, small_blocks, cells):
    with pytest.warns(InputWarning, match="1 row left unvoted.*: row 91 "):
        reviews = read_content("text,helpful,total\n" + "good,1,2\n" * 90 + f"bad,{cells}\n")
    assert reviews["total_votes"].isna().tolist() == [False] * 90 + [True]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("last_count", [0, 7])
def test_blank_votes_are_zero_only_if_no_zero_is_stated(tmp_path, small_blocks, suffix, last_count):
    counts = [None, *[3] * 2500, last_count]
    write_table(pd.DataFrame({"text": "a", "likes": counts}), path := tmp_path / f"in.{suffix}")
    streamed = pd.concat(iter_reviews(path)) if suffix == "parquet" else read_reviews(path)
    if last_count:
        assert streamed["helpful_votes"][0] == 0
        assert np.flatnonzero(streamed["votes_imputed"]).tolist() == [0]
    else:
        assert np.isnan(streamed["helpful_votes"][0]) and "votes_imputed" not in streamed


def test_imputed_votes_stay_marked_in_the_output(read_content, tmp_path):
    assert "votes_imputed" not in read_content("text,likes\na,1\nb,2\n")
    reviews = read_content("text,up,down\na,,2\nb,0,0\nc,,\nd,4,\n")
    np.testing.assert_array_equal(reviews[VOTES], [[0, 2], [0, 0], [np.nan] * 2, [4, 4]])
    write_table(reviews, path := tmp_path / "out.csv")
    assert read_reviews(path)["votes_imputed"].tolist() == [True, False, False, False]


def test_rating_formats(read_content):
    cells = ["4,5", "8/10", "4.0 out of 5 stars", "★★★☆☆", "Five", "Poor", "Null", "#DIV/0!"]
    with pytest.warns(InputWarning, match="1 row left without a rating.*row 8"):
        reviews = read_content("text;stars\n" + "".join(f"a;{cell}\n" for cell in cells))
    np.testing.assert_array_equal(reviews["rating"], [4.5, 8, 4, 3, 5, 2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("voted_up", [True, False]),
        ("is_recommended", [1, 0]),
        ("Would Recommend", ["Yes", "No"]),
        ("rating", ["Recommended", "Not Recommended"]),
        ("thumb", ["👍", "👎"]),
    ],
)
def test_a_thumb_is_the_rating_one_or_zero(name, values):
    reviews = read_reviews(pd.DataFrame({"text": "a", name: values}))
    assert reviews["rating"].tolist() == [1, 0] and "helpful_votes" not in reviews


DATES = {
    "2019": "2019-01-01",
    "": "NaT",
    "201905": "2019-05-01",
    "20190503": "2019-05-03",
    "201905031230": "2019-05-03 12:30",
    "20190503123045": "2019-05-03 12:30:45",
    "20190503T123000Z": "2019-05-03 12:30",
    "20190503T1230+0200": "2019-05-03 10:30",
    "43588": "2019-05-03",
    "1556841600": "2019-05-03",
    "1556841600000": "2019-05-03",
    "Jan, 2021": "2021-01-01",
    "May 3rd, 2019": "2019-05-03",
    "Reviewed in India on 3 May 2019": "2019-05-03",
    "3. Mai 2019": "2019-05-03",
    "2019年5月3日": "2019-05-03",
    "03-May-19": "2019-05-03",
    "5/23/2019 12:30 AM": "2019-05-23 00:30",
    "5/23/19 1:30 pm": "2019-05-23 13:30",
    "2019-05-03T10:00:00+02:00": "2019-05-03 08:00",
    "2019-05-03 10:00:00 -0530": "2019-05-03 15:30",
    "2019-05-03T10:00:00.25Z": "2019-05-03 10:00:00.25",
    "Fri May 03 10:00:00 PDT 2019": "2019-05-03 17:00",
}


def test_date_formats_alone_and_mixed():
    for cells in [*([cell] for cell in DATES), list(DATES)]:
        times = read_reviews(pd.DataFrame({"text": "a", "date": cells}))["time"]
        assert list(map(str, times)) == [str(pd.Timestamp(DATES[cell])) for cell in cells]


def test_relative_dates_count_back_from_the_scrape_date():
    offsets = {
        "today": {"days": 0},
        "Yesterday": {"days": 1},
        "3 hours ago": {"hours": 3},
        "Edited 2 weeks ago": {"weeks": 2},
        "a month ago": {"months": 1},
        "11 months ago": {"months": 11},
        "2y ago": {"years": 2},
    }
    frame = pd.DataFrame({"text": "a", "date": [*offsets, "Jan, 2020"], "scraped_at": "31/03/2021"})
    expected = [pd.Timestamp("2021-03-31") - pd.DateOffset(**each) for each in offsets.values()]
    assert read_reviews(frame)["time"].tolist() == [*expected, pd.Timestamp("2020-01-01")]
    with pytest.warns(InputWarning, match="7 rows left without a date.*needs a scrape date"):
        assert read_reviews(frame.drop(columns="scraped_at"))["time"].count() == 1


def test_objects_with_mixed_time_zones_become_utc():
    times = [pd.Timestamp("2020-01-01 12:00", tz=zone) for zone in ("Asia/Tokyo", "UTC", None)]
    reviews = read_reviews(pd.DataFrame({"text": "a", "time": times}))
    assert reviews["time"].dt.hour.tolist() == [3, 12, 12]


def test_an_unparsable_date_is_reported(read_content):
    with pytest.warns(InputWarning, match=r"2 rows left without a date.*row 1 \('soon'\), 3"):
        reviews = read_content("text,date\na,soon\nb,2020-01-02\nc,2020-02-30\n")
    assert reviews["time"].isna().tolist() == [True, False, True]


def test_the_order_of_day_and_month_is_decided_once(write_file, read_content, small_blocks):
    content = "text,date\n" + "a,03/04/2020\n" * 50
    with pytest.raises(InputError, match=r"'03/04/2020'.*`day_first=True` or `day_first=False`"):
        read_content(content)
    assert read_content(content, day_first=False)["time"][0].month == 3
    path = write_file(content + "a,13/04/2020\n")
    assert read_reviews(path)["time"][0].month == next(iter_reviews(path))["time"][0].month == 4
    with pytest.raises(InputError, match=r"'13/04/2020'.* day first, but '04/13/2020'"):
        read_content(content + "a,13/04/2020\na,04/13/2020\n")


@pytest.mark.parametrize("name", ["user", "Reviewer Name", "nickname"])
def test_placeholder_authors_are_anonymous(name):
    authors = ["A Google user", "Anonymous", "Amazon Customer", "A TripAdvisor Member", "Ann Guest"]
    reviews = read_reviews(pd.DataFrame({"text": "a", name: authors}))
    assert reviews["user"].dropna().tolist() == ["Ann Guest"]


def test_woocommerce_guests_are_anonymous(read_content):
    reviews = read_content("comment_post_ID,comment_content,user_id\n1,a,0\n1,b,7\n")
    assert reviews["user"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([12, None]), ["12", None]),
        (pd.Series([1e15, 0.5]), ["1000000000000000", "0.5"]),
        (pd.Series([12, None], dtype="category"), ["12", None]),
        (pd.Series([2**53 + 1, 12.0, None], dtype=object), [str(2**53 + 1), "12", None]),
        (pd.Series([2**64 + 1, "x"]), [str(2**64 + 1), "x"]),
        (pl.Series([2**53 + 1, None]), [str(2**53 + 1), None]),
    ],
)
def test_ids_are_normalized_exactly(column, expected):
    ids = normalize_ids(column_to_arrow(column))
    assert (ids.type, ids.to_pylist()) == (pa.large_string(), expected)


def test_ids_in_files_are_exact_or_reported(read_content):
    assert read_content("text,user\na,12.0\nb,\n")["user"][0] == "12"
    assert read_content(f'{{"text": "a", "user": {2**53 + 1}}}')["user"][0] == str(2**53 + 1)
    with pytest.warns(InputWarning, match="user rounded to a floating-point number"):
        read_content("text,user\na,7.656119e+16\n")
    with pytest.warns(InputWarning, match="user rounded to a floating-point number"):
        read_reviews(pd.DataFrame({"text": "a", "user": [2**56 + 1, None]}))


def test_composed_and_decomposed_ids_are_equal(read_content):
    assert read_content("text,item\na,Caf\u00e9\nb,Cafe\u0301\n")["item"].tolist() == ["Café"] * 2


def test_a_lone_surrogate_in_a_frame_is_replaced():
    frame = pd.DataFrame({"text": pd.Series(["cut \ud83d", "whole"], dtype=object)})
    assert read_reviews(frame)["text"].tolist() == ["cut \ufffd", "whole"]


def test_non_review_rows_are_dropped_with_a_warning(read_content):
    with pytest.warns(InputWarning) as caught:
        reviews = read_content("user,text,stars\nA,a,5\nuser,text,stars\nB,b,4\nTotal,,9\n")
    assert reviews["text"].tolist() == ["a", "b"]
    assert [warning.message.rows.tolist() for warning in caught] == [[2], [4]]
    assert read_content("text,stars\nGood,5\nAverage,3\n")["text"].tolist() == ["Good", "Average"]


def test_other_columns_keep_their_values(read_content, small_blocks):
    header = "text,zip,order,App Version,price,units,verified,note\n"
    rows = "a,12345,1,3.1,2,3,true,NA\n" * 30 + "a,01234,12345678901234567890,3.10,9.5,,false,b\n"
    reviews = read_content(header + rows)
    assert reviews.iloc[0].tolist() == ["a", "12345", "1", "3.1", 2, 3, True, "NA"]
    assert reviews.iloc[-1].tolist()[1:5] == ["01234", "12345678901234567890", "3.10", 9.5]
