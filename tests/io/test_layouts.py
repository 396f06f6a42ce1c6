"""The public layouts, and the conventions of each."""

import json

import numpy as np
import pandas as pd
import pytest

from helpful.corpus.encoding import encode_reviews
from helpful.errors import InputError, InputWarning
from helpful.evaluation.splits import RandomSplit
from helpful.io import read_reviews
from helpful.schema import helpfulness

pytestmark = pytest.mark.filterwarnings("error")

AWS_HEADER = (
    "marketplace customer_id review_id product_id product_parent product_title star_rating "
    "helpful_votes total_votes review_headline review_body review_date\n"
).replace(" ", "\t")
FOODS_HEADER = (
    "Id,ProductId,UserId,ProfileName,HelpfulnessNumerator,HelpfulnessDenominator,Score,Time,"
    "Summary,Text\n"
)


def format_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def format_snap_record(user="A1", name="Ann", text="Good."):
    return (
        f"product/productId: 0012\nreview/userId: {user}\nreview/profileName: {name}\n"
        "review/helpfulness: 3/5\nreview/score: 4.0\nreview/time: 1303862400\n"
        f"review/summary: Note: fine\nreview/text: {text}\n\n"
    )


def test_the_yelp_directory_needs_no_options(real_data):
    reviews = read_reviews(real_data / "yelp-phoenix")
    expected = pd.read_csv(real_data / "yelp-phoenix" / "review.csv.zip")
    assert reviews["text"].tolist() == expected["text"].tolist()
    assert reviews["helpful_votes"].tolist() == expected["useful"].tolist()
    assert {"user__review_count", "item__categories"} <= set(reviews)


@pytest.mark.parametrize("texts", [['"Great', 'a 5" one', 'ends"'], ['"So-called"', "b", "c"]])
def test_aws_quotes_are_literal(read_content, texts):
    rows = (f"US\t7\tR1\tB1\t9\tMug\t5\t1\t2\tHi\t{text}\t2015-08-31\n" for text in texts)
    reviews = read_content(AWS_HEADER + "".join(rows), "aws.tsv")
    assert reviews["text"].tolist() == texts
    assert reviews.loc[2, ["user", "item", "title", "total_votes"]].tolist() == ["7", "B1", "Hi", 2]


def test_snap_has_latin_1_multiline_values_and_unknown_users(read_content):
    content = (
        format_snap_record(name="Ann\nof Cleves", text="Café")
        + format_snap_record(user="unknown")
        + format_snap_record(text="")
    )
    reviews = read_content(content.encode("latin-1"), "foods.txt")
    assert reviews["text"].tolist() == ["Café", "Good.", ""]
    assert reviews["user"].isna().tolist() == [False, True, False]
    assert reviews.iloc[0].to_dict() == {
        "user": "A1",
        "item": "0012",
        "rating": 4,
        "title": "Note: fine",
        "text": "Café",
        "time": pd.Timestamp("2011-04-27"),
        "helpful_votes": 3,
        "total_votes": 5,
        "review/profileName": "Ann\nof Cleves",
    }


def test_snap_is_latin_1_even_if_its_first_block_is_ascii(read_content, small_blocks):
    reviews = read_content(
        (format_snap_record() * 9 + format_snap_record(text="Café")).encode("latin-1"), "foods.txt"
    )
    assert reviews["text"].tolist() == ["Good."] * 9 + ["Café"]


def test_2014_lines_may_be_python_literals(read_content):
    record = {"reviewerID": "A", "asin": "01", "helpful": [2, 3], "reviewText": 'It\'s "ok"\x07'}
    reviews = read_content(f"{record!r}\n{json.dumps(record)}\n", "2014.json")
    expected = {"user": "A", "item": "01", "text": record["reviewText"]}
    assert reviews.to_dict("records") == [expected | {"helpful_votes": 2, "total_votes": 3}] * 2


def test_a_python_literal_is_never_evaluated(read_content, tmp_path):
    with pytest.raises(InputError, match="line 1: expected"):
        read_content(f"{{'reviewText': open({str(tmp_path / 'made')!r}, 'w')}}\n", "2014.json")
    assert not (tmp_path / "made").exists()


def test_2018_votes_have_commas_or_are_absent(read_content):
    record = {"reviewerID": "A", "asin": "B", "verified": True, "reviewText": "Good."}
    reviews = read_content(format_json_lines(record, record | {"vote": "1,234"}), "2018.json")
    assert helpfulness(reviews).tolist() == [0, 1234]
    assert helpfulness(read_content(format_json_lines(record), "2018.json")).tolist() == [0]


def test_2023_has_milliseconds_and_parent_items(read_content):
    record = {"rating": 5.0, "text": "Good.", "asin": "child", "parent_asin": "parent"}
    record |= {"user_id": "A", "timestamp": 1562112000123, "helpful_vote": 2}
    reviews = read_content(format_json_lines(record), "2023.jsonl")
    assert reviews.loc[0, ["item", "asin", "helpful_votes"]].tolist() == ["parent", "child", 2]
    assert reviews["time"][0] == pd.Timestamp("2019-07-03 00:00:00.123")
    assert "total_votes" not in reviews


@pytest.mark.parametrize("votes", [{"votes": {"useful": 3, "cool": 1}}, {"useful": 3, "cool": 1}])
def test_yelp_votes_are_nested_or_flat(read_content, votes):
    record = {"user_id": "U", "business_id": "B", "stars": 4, "text": "Good."} | votes
    assert read_content(format_json_lines(record), "review.json").to_dict("records") == [
        {"user": "U", "item": "B", "rating": 4, "text": "Good.", "helpful_votes": 3, "cool": 1}
    ]


def test_kaggle_books_distinguish_the_two_titles(read_content):
    reviews = read_content(
        "Id,Title,User_id,profileName,review/helpfulness,review/score,review/summary,review/text\n"
        "0826414346,The Book,,,7/8,4.0,Nice,Good.\n"
    )
    assert reviews.loc[0, ["item", "title", "Title"]].tolist() == ["0826414346", "Nice", "The Book"]
    assert reviews["user"].isna().all() and helpfulness(reviews)[0] == 7 / 8


def test_imdb_has_a_file_for_each_film(write_file):
    header = "username,rating,helpful,total,date,title,review\n"
    write_file(header + "NA,Null,1,2,3 May 2019,Hi,Good.\n", "films/Up 2009.csv")
    directory = write_file(
        header + "null,10,0,0,13 June 2020,Hi,Bad.\n", "films/Vertigo 1958.csv"
    ).parent
    reviews = read_reviews(directory)
    assert reviews["item"].tolist() == ["Up 2009", "Vertigo 1958"]
    assert reviews["user"].tolist() == ["NA", "null"]
    np.testing.assert_array_equal(reviews["rating"], [np.nan, 10])
    assert reviews["time"].tolist() == [pd.Timestamp("2019-05-03"), pd.Timestamp("2020-06-13")]


def test_foods_votes_above_the_total_leave_the_row_unvoted(read_content):
    with pytest.warns(InputWarning, match=r"1 row left unvoted.*row 2 \('3', '1'\)") as caught:
        reviews = read_content(
            FOODS_HEADER + "1,B,A,Ann,1,1,5,1303862400,Hi,a\n2,B,A,Ann,3,1,5,1303862400,Hi,b\n"
        )
    assert caught[0].message.rows.tolist() == [2]
    np.testing.assert_array_equal(reviews[["helpful_votes", "total_votes"]], [[1, 1], [np.nan] * 2])


def test_foods_copies_under_each_variant_share_a_fold_and_a_side(read_content):
    rows = [
        f"{index},B{variant},A{index},Ann,4,6,5,{1303862400 + 86400 * index},"
        f"Hi,Tea number {index} is good\n"
        for variant in range(3)
        for index in range(60)
    ]
    reviews = read_content(FOODS_HEADER + "".join(rows))
    folds = encode_reviews(reviews).table.fold.reshape(3, 60)
    assert (folds == folds[0]).all() and len(set(folds[0])) > 1
    train, test = next(RandomSplit(random_state=0).split(reviews))
    assert len(test) and not set(train % 60) & set(test % 60)
