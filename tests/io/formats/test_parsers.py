"""The parsers against the standard library's, on random, truncated and corrupt input."""

import csv
import io
import json
import warnings
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpful.errors import InputError
from helpful.io import limits, read_reviews
from helpful.io.arrays import build_string_table
from helpful.io.formats._rows import find_rows_end, split_rows
from helpful.io.formats._scan import ParseError, Scanner
from helpful.io.formats.delimited import Dialect
from helpful.io.formats.documents import convert_members

CHARACTERS = st.sampled_from("\"',;\t\r\n\\ {}[]:aé😀") | st.characters(codec="utf-8")
TEXTS = st.text(CHARACTERS, max_size=40)
ROWS = st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=1, max_size=12)
EDITS = st.lists(
    st.tuples(st.integers(0, 10**4), st.integers(0, 3), TEXTS.map(str.encode) | st.binary()),
    min_size=1,
    max_size=3,
)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def read_in_blocks(tmp_path_factory):
    path = tmp_path_factory.mktemp("parsers") / "reviews.txt"

    def read_bytes(data, size, **options):
        path.write_bytes(data)
        with patch.object(limits, "BLOCK_BYTES", size):
            return read_reviews(path, n_jobs=1, **options)

    return read_bytes


def format_csv(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue().encode()


def list_cells(size, columns):
    rows = build_string_table(size, columns).to_pylist()
    return [tuple(cell or "" for cell in row.values()) for row in rows]


def split_csv(data, **options):
    dialect = Dialect(**options)
    row_count, columns = split_rows(data[: find_rows_end(data, dialect, True)], dialect, 3)
    return list_cells(row_count, dict(zip("abc", columns, strict=True)))


def apply_edits(data, edits):
    for index, size, replacement in edits:
        index %= len(data) + 1
        data = data[:index] + replacement + data[index + size :]
    return data


def encode_csv(texts):
    return format_csv([("Stars", "Body"), *((5, text) for text in texts)])


def encode_json(texts):
    return "".join(json.dumps({"stars": 5, "text": text}) + "\n" for text in texts).encode()


def encode_literals(texts):
    return "".join(ascii({"stars": 5, "text": text}) + "\n" for text in texts).encode()


def encode_snap(texts):
    return "".join(f"product/productId: 1\nreview/text: {text}\n\n" for text in texts).encode()


@settings(max_examples=150)
@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_csv_rows_round_trip(rows, separator, quoting):
    assert (
        split_csv(format_csv(rows, delimiter=separator, quoting=quoting), separator=separator)
        == rows
    )


@given(ROWS, st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_backslash_escapes_round_trip(rows, quoting):
    data = format_csv(rows, quoting=quoting, doublequote=False, escapechar="\\")
    assert split_csv(data, has_backslash_escapes=True) == rows


@given(ROWS)
def test_a_block_ends_after_a_complete_row(rows):
    data = format_csv(rows)
    ends = [
        0,
        *(len(format_csv(rows[: index + 1])) - n for index in range(len(rows)) for n in (1, 0)),
    ]
    for size in range(1, len(data) + 1):
        consumed = find_rows_end(data[:size], Dialect(), False)
        assert consumed == max(end for end in ends if end <= size)


def test_a_block_ends_before_a_long_unclosed_field():
    assert find_rows_end(b'a,b\n"' + b"c\n" * 100_000, Dialect(), False) == 4


@settings(max_examples=300)
@given(ROWS, EDITS)
def test_corrupt_rows_raise_or_match_the_csv_module(rows, edits):
    text = apply_edits(format_csv(rows), edits).decode(errors="replace") + "\n"
    with suppress(ParseError):
        result = split_csv(text.encode())
        expected = [row for row in csv.reader(io.StringIO(text, newline="")) if len(row) == 3]
        # Spaces after a closing quote are dropped, where the csv module keeps them.
        assert [[c.rstrip(" ") for c in row] for row in result] == [
            [c.rstrip(" ") for c in row] for row in expected
        ]


@settings(max_examples=150)
@given(st.dictionaries(TEXTS, VALUES, min_size=1, max_size=4), st.booleans(), st.booleans())
def test_json_values_round_trip(record, escaped, indented):
    data = json.dumps(record, ensure_ascii=escaped, indent=indented or None).encode()
    consumed, result = Scanner().scan_objects(data)
    assert consumed == len(data) and list(result[1]) == list(record)
    for cell, value in zip(list_cells(*result)[0], record.values(), strict=True):
        assert (cell if isinstance(value, str) else json.loads(cell or "null")) == value
    assert all(Scanner().scan_objects(data[:size])[0] == 0 for size in range(1, len(data)))
    assert convert_members(Scanner().scan_members(data)[1]) == dict(
        zip(record, list_cells(*result)[0], strict=True)
    )


@pytest.mark.parametrize("encode", [encode_csv, encode_json, encode_literals])
@given(st.lists(TEXTS, min_size=1, max_size=12), st.integers(16, 200))
def test_texts_round_trip_at_any_block_size(read_in_blocks, encode, texts, size):
    assert read_in_blocks(encode(texts), size, encoding="utf-8")["text"].tolist() == texts


@given(st.lists(TEXTS, min_size=1, max_size=12), st.integers(24, 200))
def test_snap_texts_round_trip_at_any_block_size(read_in_blocks, texts, size):
    texts = [text.replace("\n", " ").replace("\r", " ") for text in texts]
    assert read_in_blocks(encode_snap(texts), size, encoding="utf-8")["text"].tolist() == texts


@pytest.mark.parametrize("encode", [encode_csv, encode_json, encode_literals, encode_snap])
@settings(max_examples=100)
@given(st.lists(TEXTS, min_size=1, max_size=6), EDITS, st.sampled_from([64, 4096]))
def test_a_corrupt_file_gives_a_table_or_a_one_line_error(
    read_in_blocks, encode, texts, edits, size
):
    try:
        with warnings.catch_warnings(action="ignore"):
            table = read_in_blocks(apply_edits(encode(texts), edits), size)
    except InputError as error:
        assert "reviews.txt" in str(error) and str(error).isprintable()
    else:
        assert all(isinstance(text, str) for text in table["text"])
