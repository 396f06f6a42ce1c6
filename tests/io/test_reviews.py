"""The same reviews in every format, and through every entry point."""

import json
import pickle
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from helpful.datasets import make_reviews
from helpful.errors import InputError, InputWarning
from helpful.io import iter_reviews, limits, read_reviews, review_pieces, write_table

pytestmark = pytest.mark.filterwarnings("error")

EXPORT_DIRECTORY = Path(__file__).parent / "exports"
EXPORT_STATISTICS = json.loads((EXPORT_DIRECTORY / "expected.json").read_text())
EXPORT = pd.DataFrame(
    {
        "Customer ID": ["007", "NA", "null"],
        "Product ID": ["0001", "0001", "0020"],
        "Stars": [5, 3.5, 1],
        "Review Body": ['It is "fine"; really, it is.', "Très bon.\nVraiment.", "Costs 12,50 €"],
        "Created At": ["2020-03-04", "2020-03-25", "2021-12-01"],
        "Helpful": ["3 of 5", "0 of 0", "1,234 of 2,000"],
    }
)
EXPECTED = pd.DataFrame(
    {
        "user": EXPORT["Customer ID"],
        "item": EXPORT["Product ID"],
        "rating": EXPORT["Stars"],
        "text": EXPORT["Review Body"],
        "time": pd.to_datetime(EXPORT["Created At"]),
        "helpful_votes": [3, 0, 1234],
        "total_votes": [5, 0, 2000],
    }
)
CSV, RECORDS = EXPORT.to_csv(index=False), EXPORT.to_dict("records")
EUROPEAN_CSV = EXPORT.assign(**{"Created At": ["04.03.2020", "25.03.2020", "01.12.2021"]}).to_csv(
    index=False, sep=";", decimal=",", lineterminator="\r\n"
)
CSV_LINES = EXPORT.to_csv(index=False, lineterminator="\r\n").split("\r\n")[:-1]
CONTENTS = {
    "plain.csv": CSV,
    "no-final-newline.csv": CSV.rstrip(),
    "upper-case.csv": EXPORT.rename(columns=str.upper).to_csv(index=False),
    "all-quoted.csv": EXPORT.to_csv(index=False, quoting=1),
    "carriage-returns.csv": EXPORT.to_csv(index=False, quoting=1, lineterminator="\r"),
    "backslashes.csv": EXPORT.to_csv(index=False, doublequote=False, escapechar="\\"),
    "trailing-in-rows.csv": CSV_LINES[0] + "\n" + ",\n".join([*CSV_LINES[1:], ""]),
    "trailing-in-header.csv": CSV_LINES[0] + ",\n" + "\n".join(CSV_LINES[1:]),
    "trailing-in-all.csv": ",\n".join([*CSV_LINES, ""]),
    "titles.csv": "Reviews of our shop\nExported on,2022-01-01\n\n" + CSV,
    "blank-rows.csv": CSV.replace("\nNA,", "\n\n,,,,,\nNA,") + "\n\n",
    "european.csv": EUROPEAN_CSV,
    "separator-hint.csv": "sep=;\r\n" + EUROPEAN_CSV,
    "byte-order-mark.csv": CSV.encode("utf-8-sig"),
    "utf-16.txt": EXPORT.to_csv(index=False, sep="\t").encode("utf-16"),
    "utf-16-le.csv": CSV.encode("utf-16-le"),
    "tabs.tsv": EXPORT.to_csv(index=False, sep="\t"),
    "lines.jsonl": "".join(json.dumps(record) + "\r\n" for record in RECORDS),
    "array.json": json.dumps(RECORDS, indent=2),
    "columns.json": EXPORT.to_json(),
    "index.json": EXPORT.to_json(orient="index"),
    "split.json": EXPORT.to_json(orient="split"),
    "table.json": EXPORT.to_json(orient="table", index=False),
    "lists.json": json.dumps(EXPORT.to_dict("list")),
    "wrapped.json": json.dumps({"count": 3, "reviews": RECORDS}),
    "pages.jsonl": "\n".join(json.dumps({"results": page}) for page in (RECORDS[:2], RECORDS[2:])),
    "envelope.json": json.dumps({"status": {"code": 200}, "response": {"reviews": RECORDS}}),
    "feed.json": json.dumps({"feed": {"entry": RECORDS, "link": [{"rel": "self"}]}}),
    "typed.parquet": EXPORT.to_parquet(),
}


def assert_expected(reviews):
    pd.testing.assert_frame_equal(reviews, EXPECTED, check_dtype=False)


def compute_statistics(reviews):
    """Return the figures that an `expected.json` lists."""
    statistics = {"rows": len(reviews)}
    for key, (name, compute) in {
        "users": ("user", pd.Series.nunique),
        "items": ("item", pd.Series.nunique),
        "first_item": ("item", lambda items: items[0]),
        "rating_sum": ("rating", pd.Series.sum),
        "first_day": ("time", lambda times: str(times[0].date())),
        "helpful_votes": ("helpful_votes", pd.Series.sum),
        "total_votes": ("total_votes", pd.Series.sum),
        "zero_vote_rows": ("helpful_votes", lambda votes: (votes == 0).sum()),
    }.items():
        statistics[key] = compute(reviews[name]) if name in reviews else None
    return statistics


def assert_statistics(path, expected):
    for reviews in read_reviews(path), pd.concat(iter_reviews(path)):
        statistics = compute_statistics(reviews)
        assert {key: statistics[key] for key in expected} == expected, path


@pytest.mark.parametrize("name", EXPORT_STATISTICS)
def test_site_exports_need_no_options(name):
    assert_statistics(EXPORT_DIRECTORY / name, EXPORT_STATISTICS[name])


def test_public_data_sets_need_no_options(real_data):
    directory = real_data / "formats"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        assert_statistics(directory / name, expected)


@pytest.mark.parametrize("name", CONTENTS)
def test_every_format_gives_the_same_table(read_content, name):
    assert_expected(read_content(CONTENTS[name], name))


def test_frames_give_the_same_table_and_pandas_keeps_its_index():
    assert_expected(read_reviews(pl.from_pandas(EXPORT)))
    reviews = read_reviews(EXPORT.set_axis([7, 5, 7]))
    assert reviews.index.tolist() == [7, 5, 7]
    assert_expected(reviews.reset_index(drop=True))


def test_windows_1252_is_read_with_a_warning(read_content):
    with pytest.warns(InputWarning, match="read as Windows-1252"):
        assert_expected(read_content(EUROPEAN_CSV.encode("cp1252")))


def test_another_code_page_must_be_specified(read_content):
    content = "text,stars\nОтличный товар всем советую,5\n".encode("cp1251")
    with pytest.raises(InputError, match="`encoding`"):
        read_content(content)
    assert read_content(content, encoding="cp1251")["text"][0] == "Отличный товар всем советую"


def test_a_workbook_may_have_titles_and_notes_but_not_two_tables(read_content, build_workbook):
    rows = [list(EXPORT), *EXPORT.assign(**{"Created At": EXPECTED["time"]}).to_numpy().tolist()]
    table = {f"B{number}": row for number, row in enumerate(rows, start=3)}
    content = build_workbook(Notes={"A1": ["Read me"]}, Data={"A1": ["Our reviews"], **table})
    assert_expected(read_content(content, "a.xlsx"))
    content = build_workbook(May={"A1": rows[0], "A2": rows[1]}, June=table)
    with pytest.raises(InputError, match=r"\['May', 'June'\]; choose one with `sheet`"):
        read_content(content, "a.xlsx")
    assert_expected(read_content(content, "a.xlsx", sheet="June"))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("partition_bytes", [2_000, 10**8])
def test_streams_and_tasks_equal_the_whole(
    tmp_path, small_blocks, monkeypatch, suffix, partition_bytes
):
    monkeypatch.setattr(limits, "PARTITION_BYTES", partition_bytes)
    reviews = make_reviews(40, random_state=0, mean_words=8)
    write_table(reviews.assign(code=["1"] * 39 + ["01"]), path := tmp_path / f"reviews.{suffix}")
    expected, frames = read_reviews(path), list(iter_reviews(path))
    assert expected["text"].tolist() == reviews["text"].tolist() and len(frames) > 5
    pd.testing.assert_frame_equal(pd.concat(frames), expected)
    frames = [frame for task in pickle.loads(pickle.dumps(review_pieces(path))) for frame in task()]
    pd.testing.assert_frame_equal(pd.concat(frames, ignore_index=True), expected)
