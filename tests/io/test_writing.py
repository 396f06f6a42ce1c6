"""Output round-trips, contains no live formulas, and is written atomically."""

import csv
import json
import uuid
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpful.errors import InputError
from helpful.io import check_output, escape_for_terminal, iter_reviews, read_reviews, write_table
from helpful.runtime.files import atomic_write

TEXTS = st.text(st.sampled_from("\"',=+-@\t\r\n\\ 1") | st.characters(codec="utf-8"), max_size=12)
REVIEW = st.fixed_dictionaries(
    {
        "user": st.sampled_from(["007", "NA", "-x", None]),
        "rating": st.sampled_from([1.0, 4.5]),
        "text": TEXTS,
        "time": st.datetimes(pd.Timestamp("1990"), pd.Timestamp("2100")) | st.none(),
        "=share": st.floats(-1e9, 1e9),
    }
)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@given(st.lists(REVIEW, min_size=1, max_size=6))
def test_a_table_round_trips(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"round-trip.{suffix}"
    table = read_reviews(pd.DataFrame(rows))
    write_table([table[:2], table[2:]], path)
    pd.testing.assert_frame_equal(read_reviews(path), table, check_dtype=False, check_exact=True)
    if suffix == "jsonl":
        lines = path.read_bytes().splitlines()
        assert [json.loads(line)["text"] for line in lines] == [row["text"] for row in rows]


def test_formulas_stay_text_in_csv(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "＝1", "'=1"]
    table = pd.DataFrame({"text": [*formulas, "-5", "'Tis"], "=name": -1})
    write_table(table.assign(kind=pd.Categorical(table["text"])), path := tmp_path / "out.csv")
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["text", "'=name", "kind"]
    assert rows == [[text, "-1", text] for text in [*(f"'{f}" for f in formulas), "-5", "'Tis"]]


def test_any_column_type_can_be_written_as_text(tmp_path):
    key = uuid.UUID(int=255)
    keys = pa.array([key.bytes], pa.uuid())
    table = pa.table({"tags": [["a"]], "hash": [b"\xff\x00"], "key": keys})
    write_table(table, path := tmp_path / "out.jsonl")
    assert json.loads(path.read_text()) == {"tags": ["a"], "hash": "ff00", "key": str(key)}


def test_other_columns_keep_their_arrow_types(tmp_path):
    columns = {
        "price": pa.array([Decimal("9.50"), Decimal("1234.00"), None], pa.decimal128(10, 2)),
        "photos": pa.array([[], [{"path": "a.png", "width": 2**53 + 1}], None]),
        "options": pa.array([None, [("size", 1)], []], pa.map_(pa.string(), pa.int8())),
        "shipped": pa.array([None, date(2020, 1, 2), None]),
        "weight": pa.array([1, None, 3], pa.int16()),
    }
    pq.write_table(pa.table({"text": ["a", "b", "c"], **columns}), path := tmp_path / "in.parquet")
    expected = pq.read_table(path).drop_columns("text")
    for reviews in read_reviews(path), pd.concat(iter_reviews(path)):
        frames = [reviews[:1], reviews[reviews["text"] > "a"]]
        for suffix in "parquet", "jsonl", "csv":
            write_table(frames, tmp_path / f"out.{suffix}")
        assert pq.read_table(tmp_path / "out.parquet").drop_columns("text").equals(expected)
        record = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[1])
        assert (record["price"], record["photos"]) == (1234, columns["photos"][1].as_py())


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_an_interrupted_write_keeps_the_old_file(write_file, name):
    def generate_frames():
        yield pd.DataFrame({"text": ["new"]})
        raise KeyboardInterrupt

    path = write_file("old", name)
    with pytest.raises(KeyboardInterrupt):
        write_table(generate_frames(), path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_a_replaced_file_keeps_its_permissions_and_its_link(write_file, tmp_path):
    path = write_file("old")
    path.chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(path)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert link.is_symlink() and path.read_text() == "new" and path.stat().st_mode & 0o777 == 0o600


def test_an_input_is_never_the_output_under_any_name(write_file, tmp_path):
    path = write_file("text\na\n", "in/reviews.csv")
    (tmp_path / "soft.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    for output in path, tmp_path / "soft.csv", tmp_path / "hard.csv":
        for source in path, path.parent:
            with pytest.raises(InputError, match="is an input"):
                check_output(output, [source])


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.xlsx", "must end in"), ("no/out.csv", "no directory"), ("", "a directory")],
)
def test_an_unusable_output_path_raises(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name)


def test_control_characters_are_escaped():
    assert escape_for_terminal("a\x1b[2J\x9b\u202e\r\né") == r"a\x1b[2J\x9b\u202e  é"
