"""Compressed files, directories, and files that are truncated or corrupt."""

import bz2
import gzip
import io
import lzma
import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pytest

from helpful.errors import InputError
from helpful.io import estimate_size, iter_reviews, read_reviews

TEXTS = [f"Review number {index * 7919}" for index in range(300)]
CSV = ("text,stars\n" + "".join(f"{text},5\n" for text in TEXTS)).encode()


def compress_zip(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("reviews.csv", data)
        archive.writestr("__MACOSX/._reviews.csv", b"\0\5")
    return buffer.getvalue()


def build_parquet(*texts):
    return pd.DataFrame({"text": texts}).to_parquet()


CONTENTS = {
    "a.csv.gz": gzip.compress(CSV),
    "a.csv.bz2": bz2.compress(CSV),
    "a.csv.xz": lzma.compress(CSV),
    "a.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "a.zip": compress_zip(CSV),
    "misnamed.csv": gzip.compress(CSV),
    "a.parquet": build_parquet(*TEXTS),
    "a.parquet.gz": gzip.compress(build_parquet(*TEXTS)),
}


@pytest.mark.parametrize("name", [*CONTENTS, "a.xlsx"])
def test_a_binary_file_is_read_completely_or_raises(
    read_content, build_workbook, small_blocks, name
):
    cells = {f"A{number}": [text] for number, text in enumerate(["text", *TEXTS], start=1)}
    content = CONTENTS.get(name) or build_workbook(Data=cells)
    assert read_content(content, name)["text"].tolist() == TEXTS
    for size in (len(content) // 3, len(content) - 5):
        with pytest.raises(InputError, match=f"{name}.* truncated"):
            read_content(content[:size], name)


def test_a_directory_is_read_in_order_and_each_file_once(write_file):
    write_file("text\nten\n", "in/part-10.csv")
    path = write_file('{"body": "two", "stars": 2}\n', "in/part-2.jsonl")
    for name in ("README.txt", ".hidden.csv", "~$open.xlsx", "logo.png"):
        write_file("not reviews", f"in/{name}")
    assert read_reviews([path.parent, path])["text"].tolist() == ["two", "ten"]


def test_parts_may_lack_a_suffix_be_symlinked_or_be_empty(write_file, tmp_path):
    write_file(build_parquet("a"), "in/year=2020/000000_0")
    (tmp_path / "in/year=2021").symlink_to(write_file(build_parquet("b"), "disk/part").parent)
    (tmp_path / "in/year=2020/cycle").symlink_to(tmp_path / "in")
    empty_parts = {
        "0.parquet": b"",
        "1.parquet": build_parquet(),
        "2.parquet": pd.DataFrame().to_parquet(),
        "3.csv.gz": gzip.compress(b""),
        "4.json": "[]",
        "5.csv": "text\n",
    }
    for name, content in empty_parts.items():
        write_file(content, f"in/{name}")
    for reviews in read_reviews(tmp_path / "in"), pd.concat(iter_reviews(tmp_path / "in")):
        assert reviews["text"].tolist() == ["a", "b"]
        assert reviews["time"].dt.year.tolist() == [2020, 2021]
    assert estimate_size(tmp_path / "in").rows > 0


@pytest.mark.parametrize("log_name", ["_delta_log/00.json", "metadata/v1.metadata.json"])
def test_a_table_with_a_transaction_log_raises(write_file, tmp_path, log_name):
    partition = write_file(build_parquet("deleted"), "table/year=2020/part-0.parquet").parent
    write_file("{}", f"table/{log_name}")
    for directory in tmp_path, partition.parent, partition:
        with pytest.raises(InputError, match="table, whose files include deleted rows"):
            read_reviews(directory)


def test_a_sqlite_database_raises_with_instructions(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE reviews (text)")
    with pytest.raises(InputError, match=r"shop\.db .*pandas\.read_sql.*docs/production\.md"):
        read_reviews(tmp_path / "shop.db")


CSV_ROWS = "text,stars\n" + "good,5\n" * 98
JSON_LINES = '{"text": "good"}\n' * 99
SNAP_RECORDS = "product/productId: 1\nreview/text: good\n\n" * 33


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CSV_ROWS + '"trunc', "line 100: a quote is never closed"),
        ("a.csv", CSV_ROWS + '"open,5\nnext,4\n"third",3\n', "line 100: .* unescaped quote"),
        ("a.csv", CSV_ROWS + "trunc", "line 100: .* truncated"),
        ("a.csv", CSV_ROWS + "good, really,5\n", "line 100: .* lacks quotes"),
        ("a.csv", CSV_ROWS + "good, really,\n", "line 100: .* lacks quotes"),
        ("a.csv", CSV_ROWS.replace("5", "5,") + "good, really,5\n", "line 100: .* lacks quotes"),
        ("a.csv", CSV_ROWS.encode() + b"caf\xe9,5\n", "line 100: this is not UTF-8.*encoding="),
        ("a.csv", CSV_ROWS.encode("utf-16")[:-1], "not utf_16 text near byte"),
        ("a.jsonl", JSON_LINES + '{"text": "trunc', "line 100: the file ends inside this record"),
        ("a.jsonl", JSON_LINES + '{"text": "trunc\n' + JSON_LINES, "line 100: .* inside a string"),
        ("a.jsonl", JSON_LINES + "oops\n", "line 100: expected a JSON object"),
        ("a.json", '[{"text": "a"}, {"text": "b"},', "truncated after record 2"),
        ("a.json", '{"reviews": [{"text": "a"}, {"text" 1}]}', "a nested record is corrupt"),
        ("a.json", '{"text": ["a", "b"], "stars": [1]}', "columns of different lengths"),
        ("a.txt", SNAP_RECORDS + "product/productId: 2\nreview/sco", "line 100: .* truncated"),
        ("a.csv", "", "is empty"),
        ("a.json", "[]", "is empty"),
        ("a.parquet", "text\ngood\n", "truncated or corrupt"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_parse_error_names_its_location(read_content, small_blocks, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_content(content, name)


def test_invalid_utf8_in_parquet_raises(write_file):
    content = pd.DataFrame({"text": TEXTS}).to_parquet(compression=None)
    path = write_file(content.replace(b"number 7919", b"n\xffmber 7919"), "a.parquet")
    for read in read_reviews, lambda path: list(iter_reviews(path)):
        with pytest.raises(InputError, match=r"a\.parquet is truncated or corrupt"):
            read(path)


def test_invalid_sources_raise(tmp_path):
    for source, message in {
        tmp_path / "a.csv": "no such",
        tmp_path: "contains no",
        3: "not int",
    }.items():
        with pytest.raises(InputError, match=message):
            read_reviews(source)
