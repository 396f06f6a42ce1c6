"""Excel and OpenDocument workbooks, as string tables."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
lazy import python_calamine as calamine

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.arrays import STRING
from helpful.io.column_names import count_known_names, deduplicate_names
from helpful.io.formats.files import EmptyFileError, InputFile
from helpful.io.formats.workbook_limits import check_workbook_limits
from helpful.io.output import escape_for_terminal

_MAX_HEADER_ROWS = 30

type _Rows = list[list[Any]]


def read_workbook(file: InputFile, expected_names: Collection[str]) -> pa.Table:
    """Return `file.sheet`, or else the visible sheet whose header has the most known names."""
    sheets = _load_sheets(file)
    headers = {name: _find_header(rows, expected_names) for name, rows in sheets.items() if rows}
    if not headers:
        raise EmptyFileError(f"{file} is empty")
    max_count = max(known_count for known_count, _ in headers.values())
    # A sheet of notes may have one or two known names; a second sheet of reviews has most.
    names = [
        name
        for name, (known_count, _) in headers.items()
        if known_count == max_count or known_count > max(2, max_count / 2)
    ]
    if len(names) > 1:
        raise InputError(f"{file} has tables on the sheets {names}; choose one with `sheet`")
    header, *rows = sheets[names[0]][headers[names[0]][1] :]
    limits.check_column_count(file, len(header))
    columns = list(zip(*rows, strict=True)) or [() for _ in header]
    column_names = deduplicate_names(_format_cell(cell) or "" for cell in header)
    return pa.table(list(map(_convert_column, columns)), names=column_names)


def _load_sheets(file: InputFile) -> dict[str, _Rows]:
    source = file.load_seekable()
    check_workbook_limits(file, source)
    try:
        with open(source, "rb") if isinstance(source, str) else source as stream:
            stream.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(stream)
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
        if file.sheet:
            names = [sheet.name for sheet in sheets if sheet.name == file.sheet]
        if not names:
            raise InputError(f"{file} has no sheet {file.sheet!r}; it has {book.sheet_names}")
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                preserve_errors=True, empty_as_none=True
            )
            for name in names
        }
    except calamine.CalamineError as error:
        cause = escape_for_terminal(error)
        raise InputError(f"{file} is truncated, corrupt or encrypted: {cause}") from None


def _find_header(rows: _Rows, expected_names: Collection[str]) -> tuple[int, int]:
    """Return the header's count of known names, and its row index."""
    cells = [list(filter(None, map(_format_cell, row))) for row in rows[:_MAX_HEADER_ROWS]]
    max_width = max(map(len, cells))
    ranks = [(count_known_names(row, expected_names), 2 * len(row) > max_width) for row in cells]
    known_count, _ = best_rank = max(ranks)
    return known_count, ranks.index(best_rank)


def _convert_column(cells: Sequence[Any]) -> pa.Array:
    cell_types = set(map(type, cells)) - {type(None)}
    if cell_types <= {str}:
        strings = pa.array(cells, STRING)
        return pc.if_else(pc.equal(strings, ""), None, strings)
    if cell_types == {float}:
        with suppress(pa.ArrowInvalid):
            return pa.array(cells, pa.float64()).cast(pa.int64()).cast(STRING)
    return pa.array(list(map(_format_cell, cells)), STRING)


def _format_cell(cell: Any) -> str | None:
    if cell is None:
        return None
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(getattr(cell, "value", cell)) or None  # An error such as #REF! keeps its text.
