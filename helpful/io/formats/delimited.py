"""CSV and TSV: detect the dialect and the header, then split the rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.arrays import STRING, build_string_table, may_start_with
from helpful.io.column_names import count_known_names, deduplicate_names
from helpful.io.formats._rows import find_opening_quote, find_rows_end, split_rows
from helpful.io.formats._scan import ParseError
from helpful.io.formats.files import EmptyFileError, InputFile
from helpful.io.formats.text import TextReader, raise_parse_error
from helpful.io.layouts import GENERIC_LAYOUT, find_layout
from helpful.runtime.threads import map_stream

# The writer puts an apostrophe before this start of a formula, and the reader removes it.
FORMULA_START = r"'*[=+\-@\t\r\n＝＋－＠]"
_SEPARATORS = ",\t;|"
_SAMPLE_BYTES = 100_000  # Below the csv module's field size limit.
_MAX_HEADER_ROWS = 30
_MAX_INCONCLUSIVE_FIELDS = 1000
_QUOTED_FIELD = re.compile(rb'"[^"]*+(?:""[^"]*+)*+(?:"|\Z)')
_LINE_END = re.compile(rb"[\r\n]")


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    is_quoted: bool = True  # Quotes enclose fields; otherwise they are ordinary characters.
    is_padded: bool = False  # Spaces follow each separator.
    has_backslash_escapes: bool = False
    has_trailing_separator: bool = False  # A row may end with one empty field too many.


@dataclass(frozen=True)
class _Header:
    names: list[str]
    end_offset: int
    dialect: Dialect
    is_quoting_known: bool


def read_delimited(
    reader: TextReader, expected_names: Collection[str], n_jobs: int | None
) -> Iterator[pa.Table]:
    """Yield string tables. `expected_names` are names that the header is known to contain."""
    header = _find_header(reader.file, reader.first_block[:_SAMPLE_BYTES], expected_names)
    blocks = reader.scan_blocks(_BlockSplitter(header).split_block, header.end_offset)
    tasks = ((reader.offset, *block) for block in blocks)
    table = None
    for table in map_stream(partial(_parse_block, reader.file, header.names), tasks, n_jobs):
        yield table
    if table is None:
        yield pa.schema(dict.fromkeys(header.names, STRING)).empty_table()


def _find_header(file: InputFile, sample: bytes, expected_names: Collection[str]) -> _Header:
    """Return the early row, under any separator, that has the most known column names."""
    if sample.count(b"\0") > 8 and b"\0" in sample[:100]:
        raise InputError(f"{file} is not a CSV, JSON, Parquet or Excel file")
    lines = sample.splitlines(keepends=True)
    hint = re.match(rb'"?sep=([ -~\t])"?\s', sample)
    candidates = []
    for separator in hint[1].decode() if hint else _SEPARATORS:
        rows = _read_sample_rows(lines, separator, skip_first=bool(hint))
        width_counts = Counter(len(row) for row, _ in rows)
        for row, line_count in rows:
            known_count = count_known_names(row, expected_names)
            is_usual_width = 2 * width_counts[len(row)] > len(rows)
            rank = (known_count * (known_count > 1), len(row) > 1 and is_usual_width, known_count)
            candidates.append(
                ((*rank, is_usual_width, -line_count, len(row)), separator, row, line_count)
            )
    if not candidates:
        raise EmptyFileError(f"{file} is empty")
    _, separator, names, line_count = max(candidates, key=lambda candidate: candidate[0])
    limits.check_column_count(file, len(names))
    if line_count == len(lines) and len(sample) == _SAMPLE_BYTES:
        raise InputError(f"{file} has no header within its first {_SAMPLE_BYTES:,} bytes")
    header_line, delimiter = lines[line_count - 1], separator.encode()
    body_lines = lines[line_count : -1 if len(sample) == _SAMPLE_BYTES else None]
    # In standard CSV, a backslash and a single quote can only be the end of a field.
    escaped_quote = rb'\\"[^"\s' + re.escape(delimiter) + rb"]"
    has_escapes = separator != "\t" and bool(re.search(escaped_quote, sample))
    rows = _read_sample_rows(body_lines, separator, escape="\\" if has_escapes else None)
    has_empty_last_name = len(names) > 1 and not names[-1].strip()
    if has_empty_last_name and rows and all(len(row) == len(names) - 1 for row, _ in rows):
        names = names[:-1]
    has_literal_quotes = separator == "\t" and find_layout(names).has_literal_quotes
    dialect = Dialect(
        separator,
        is_quoted=b'"' in header_line or not has_literal_quotes,
        is_padded=header_line.count(delimiter + b" ") == header_line.count(delimiter) > 0,
        has_backslash_escapes=has_escapes,
        has_trailing_separator=2 * sum(row[len(names) :] == [""] for row, _ in rows) > len(rows),
    )
    if _may_be_own_output(names):
        names = [re.sub(f"^'({FORMULA_START})", r"\1", name) for name in names]
    is_quoting_known = separator != "\t" or b'"' in header_line or has_literal_quotes
    end_offset = sum(map(len, lines[:line_count]))
    return _Header(deduplicate_names(names), end_offset, dialect, is_quoting_known)


def _read_sample_rows(
    lines: list[bytes], separator: str, skip_first: bool = False, escape: str | None = None
) -> list[tuple[list[str], int]]:
    """Return the first non-blank rows, each with the number of lines up to its end."""
    decoded = (line.decode(errors="replace") for line in lines)
    reader = csv.reader(
        decoded, delimiter=separator, escapechar=escape, skipinitialspace=separator != " "
    )
    rows = []
    for row in reader:
        if any(map(str.strip, row)) and not (skip_first and reader.line_num == 1):
            rows.append((row, reader.line_num))
        if len(rows) == _MAX_HEADER_ROWS:
            break
    return rows


class _BlockSplitter:
    """Ends each block at a row boundary, and updates the dialect at the first evidence for it."""

    def __init__(self, header: _Header) -> None:
        self._dialect, self._is_quoting_known = header.dialect, header.is_quoting_known
        self._separator_count = len(header.names) - 1 + header.dialect.has_trailing_separator
        self._inconclusive_count = 0

    def split_block(
        self, data: memoryview, is_last: bool
    ) -> tuple[int, tuple[memoryview, Dialect]]:
        if not self._is_quoting_known:
            self._detect_quoting(data, is_last)
        try:
            end = find_rows_end(data, self._dialect, is_last)
        except ParseError:
            # The first backslash-escaped quote may come after the header's sample.
            with suppress(ParseError):
                dialect = replace(self._dialect, has_backslash_escapes=True)
                end, self._dialect = find_rows_end(data, dialect, is_last), dialect
                return end, (data[:end], dialect)
            raise
        return end, (data[:end], self._dialect)

    def _detect_quoting(self, data: memoryview, is_last: bool) -> None:
        """Decide whether quotes enclose the fields of a TSV file, if this block shows it."""
        offset = 0
        while (opening := find_opening_quote(data, offset, self._dialect)) < len(data):
            field = _QUOTED_FIELD.match(data, opening)
            assert field
            offset = field.end()
            is_closed = len(field[0]) > 1 and field[0].count(b'"') % 2 == 0
            line_end = _LINE_END.search(data, offset)
            if is_closed and not (line_end or is_last):
                return
            is_well_formed = is_closed and bytes(data[offset : offset + 1]) in b"\t\r\n"
            if is_well_formed and not re.search(rb"[\t\r\n]", field[0]):
                self._inconclusive_count += 1
                is_enough = self._inconclusive_count > _MAX_INCONCLUSIVE_FIELDS
                if b'""' not in field[0][1:-1] and not is_enough:
                    continue
                is_quoted = True
            else:
                # The quote is an ordinary character if each line that it would span is a row.
                start = bytes(data[:opening]).rfind(b"\n") + 1
                lines = bytes(data[start : line_end.start() if line_end else None]).splitlines()
                lines = lines if line_end or is_last else lines[:-1]
                is_quoted = any(
                    line.count(b"\t") != self._separator_count for line in lines if line
                )
                if not (is_quoted or is_closed or is_last or len(lines) > _MAX_HEADER_ROWS):
                    return  # The next block may close the field.
            self._dialect = replace(self._dialect, is_quoted=is_quoted)
            self._is_quoting_known = True
            return


def _may_be_own_output(names: list[str]) -> bool:
    return "text" in names and find_layout(names) is GENERIC_LAYOUT


def _parse_block(
    file: InputFile, names: list[str], task: tuple[int, memoryview, Dialect]
) -> pa.Table:
    offset, data, dialect = task
    try:
        row_count, buffers = split_rows(data, dialect, len(names))
    except ParseError as error:
        raise_parse_error(file, offset + error.args[0], error.args[1])
    table = build_string_table(row_count, dict(zip(names, buffers, strict=True)))
    if not _may_be_own_output(names):
        return table
    return pa.table(list(map(_unescape_formulas, table.columns)), names=names)


def _unescape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not may_start_with(column, b"'"):
        return column
    return pc.replace_substring_regex(column, f"^'({FORMULA_START})", r"\1", max_replacements=1)
