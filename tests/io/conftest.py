import io

import pytest
import xlsxwriter

from helpful.io import limits, read_reviews


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write_file(content, name="reviews.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read_content(write_file):
    """Read text or bytes as a file of reviews."""
    return lambda content, name="reviews.csv", **options: read_reviews(
        write_file(content, name), **options
    )


@pytest.fixture
def small_blocks(monkeypatch):
    """Split a small file into many blocks, and infer roles from the first of them."""
    monkeypatch.setattr(limits, "BLOCK_BYTES", 256)
    monkeypatch.setattr(limits, "BLOCK_ROWS", 7)
    monkeypatch.setattr("helpful.io.inference.schema.SAMPLE_ROWS", 10)


@pytest.fixture
def build_workbook():
    """Return the bytes of an .xlsx file. A cell whose value is None gets only a format."""

    def build_workbook(**sheets):
        buffer = io.BytesIO()
        with xlsxwriter.Workbook(buffer, {"default_date_format": "dd.mm.yyyy"}) as book:
            bold = book.add_format({"bold": True})
            for name, rows_by_cell in sheets.items():
                sheet = book.add_worksheet(name)
                for cell, row in rows_by_cell.items():
                    sheet.write_row(cell, row, bold if row == [None] else None)
        return buffer.getvalue()

    return build_workbook
