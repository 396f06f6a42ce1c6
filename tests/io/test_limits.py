"""Input past a limit raises before it is held in memory."""

import gzip
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpful.errors import InputError
from helpful.io import iter_reviews, limits, read_reviews


def build_ods(rows):
    prefixes = ("office", "table", "text")
    namespaces = " ".join(
        f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{p}:1.0"' for p in prefixes
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return buffer.getvalue()


def format_ods_row(text, row_repeats=1, column_repeats=1):
    content = f'office:value-type="string"><text:p>{text}</text:p>' if text else ">"
    return (
        f'<table:table-row table:number-rows-repeated="{row_repeats}">'
        f'<table:table-cell table:number-columns-repeated="{column_repeats}" {content}'
        "</table:table-cell></table:table-row>"
    )


def test_a_review_may_be_as_long_as_the_limit(read_content):
    text = "a" * limits.MAX_REVIEW_BYTES
    assert read_content(f"text,stars\ngood,5\n{text},4\n")["text"][1] == text
    with pytest.raises(InputError, match="row 2: the text is longer than 10 MB"):
        read_content(f"text,stars\ngood,5\n{text}a,4\n")


@pytest.mark.parametrize("start", ['text\n"', '{"text": "', "review/text: "])
def test_an_endless_record_raises_before_its_end(read_content, small_blocks, monkeypatch, start):
    monkeypatch.setattr(limits, "MAX_RECORD_BYTES", 2_000)
    with pytest.raises(InputError, match=r"exceeds .* the limit"):
        read_content(gzip.compress(start.encode() + b"a" * 10**6)[:-8], "a.gz")  # No trailer.


def test_nesting_is_limited(read_content):
    def build_record(depth):
        return '{"text": "a", "more": ' + "[" * depth + "]" * depth + "}"

    assert len(read_content(build_record(limits.MAX_NESTING - 1), "a.json")) == 1
    with pytest.raises(InputError, match="nest more than 64 deep"):
        read_content(build_record(100_000), "a.json")


def test_columns_are_limited_in_every_format(read_content):
    record = dict.fromkeys(["text", *(f"c{index}" for index in range(limits.MAX_COLUMNS))], "a")
    pq.write_table(pa.Table.from_pylist([record]), buffer := io.BytesIO())
    for content in ",".join(record), str(record), buffer.getvalue():
        with pytest.raises(InputError, match="more than 2,000 columns"):
            read_content(content)


def test_one_wide_record_among_many_raises(read_content):
    wide_line = json.dumps(dict.fromkeys(["text", *(f"c{index}" for index in range(1990))], "a"))
    with pytest.raises(InputError, match="1,990 columns that are nearly always empty"):
        read_content('{"text": "a"}\n' * 90_000 + wide_line, "a.jsonl")


def test_a_stray_cell_raises_but_a_formatted_empty_cell_does_not(read_content, build_workbook):
    cells = {"A1": ["text"], "A2": ["Good."]}
    assert len(read_content(build_workbook(Data=cells | {"XFD1048576": [None]}), "a.xlsx")) == 1
    with pytest.raises(InputError, match="extends to cell AV1000000"):
        read_content(build_workbook(Data=cells | {"AV1000000": ["stray"]}), "a.xlsx")


def test_repeated_ods_cells_are_counted_unless_empty(read_content):
    header = format_ods_row("text")
    content = build_ods(header + format_ods_row("a", 3) + format_ods_row("", 1_000_000, 1024))
    assert read_content(content, "a.ods")["text"].tolist() == ["a"] * 3
    with pytest.raises(InputError, match="extends to cell CV1000001"):
        read_content(build_ods(header + format_ods_row("a", 1_000_000, 100)), "a.ods")
    with pytest.raises(InputError, match="expands from"):
        read_content(build_ods(header + format_ods_row("a" * 10_000, 500_000)), "a.ods")


@pytest.fixture
def low_expansion_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPANDED_BYTES", 1_000_000)


def test_a_repeated_shared_string_is_counted(read_content, build_workbook, low_expansion_limit):
    cells = {f"A{number}": ["a" * 30_000] for number in range(2, 200)}
    with pytest.raises(InputError, match="expands from"):
        read_content(build_workbook(Data={"A1": ["text"]} | cells), "a.xlsx")


@pytest.mark.parametrize(
    ("name", "magic"), [("a.parquet.zst", b"PAR1\x15"), ("a.xlsx.zst", b"PK\3\4")]
)
def test_outer_compression_is_limited(read_content, low_expansion_limit, name, magic):
    with pytest.raises(InputError, match="expands from"):
        read_content(pa.compress(magic + bytes(10**7), "zstd", asbytes=True), name)


@pytest.mark.parametrize("encoding", ["dictionary", "nested", "PLAIN", "DELTA_BYTE_ARRAY"])
def test_repeated_parquet_text_is_limited(tmp_path, low_expansion_limit, encoding):
    texts, options = pa.array(["a" * 50_000] * 200), {}
    if encoding == "nested":
        texts = pa.ListArray.from_arrays(np.arange(201), texts)
    elif encoding != "dictionary":
        options = {"use_dictionary": False, "column_encoding": encoding}
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": texts}), path, compression="zstd", **options)
    for read in read_reviews, lambda path: list(iter_reviews(path)):
        with pytest.raises(InputError, match="expands from"):
            read(path)
