"""Measure a workbook from its XML, because calamine allocates every cell of a sheet's extent."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO
from xml.parsers import expat

import numpy as np

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.formats._cells import SheetMeasurer
from helpful.io.formats.files import InputFile

_CHUNK_BYTES = 4 << 20
_BYTES_PER_CELL = 128  # In calamine's range and in the Python lists made from it.


@dataclass
class _Extent:
    """The range from A1 to the last row and column that have a value."""

    row_count: int = 0
    column_count: int = 0

    @property
    def cell_count(self) -> int:
        return self.row_count * self.column_count

    def include_cell(self, row_number: int, column_number: int) -> None:
        self.row_count = max(self.row_count, row_number)
        self.column_count = max(self.column_count, column_number)

    def __str__(self) -> str:
        letters, number = "", self.column_count
        while number:
            number, digit = divmod(number - 1, 26)
            letters = chr(ord("A") + digit) + letters
        return f"{letters}{self.row_count}"


def check_workbook_limits(file: InputFile, source: str | IO[bytes]) -> None:
    """Raise `InputError` if an .xlsx or .ods workbook would take too much memory to load."""
    if not zipfile.is_zipfile(source):
        return
    with file.open(), zipfile.ZipFile(source) as archive:
        xml_bytes = sum(member.file_size for member in archive.infolist())
        if xml_bytes > limits.MAX_WORKBOOK_BYTES:
            gigabytes = limits.MAX_WORKBOOK_BYTES // 10**9
            raise InputError(
                f"{file} decompresses to over {gigabytes} GB, the limit; save it as CSV"
            )
        stored_bytes = file.get_stored_size()
        limits.check_expansion(file, stored_bytes, xml_bytes)
        measure = _measure_ods if "content.xml" in archive.namelist() else _measure_xlsx
        try:
            extents, text_bytes = measure(archive)
        except (expat.ExpatError, ValueError) as error:
            raise InputError(f"{file} is truncated or corrupt: {error}") from None
    max_cells = limits.get_expansion_limit(stored_bytes) // _BYTES_PER_CELL
    max_cells = min(max_cells, limits.MAX_SHEET_CELLS)
    if sum(extent.cell_count for extent in extents) > max_cells:
        largest = max(extents, key=lambda extent: extent.cell_count)
        raise InputError(
            f"{file} has a sheet that extends to cell {largest}, over the limit of {max_cells:,} "
            "cells for a file of its size; delete any stray cell, or save it as CSV"
        )
    limits.check_expansion(file, stored_bytes, text_bytes)


def _read_chunks(archive: zipfile.ZipFile, name: str, terminator: bytes) -> Iterator[bytes]:
    """Yield a member in chunks that each end after `terminator`."""
    with archive.open(name) as stream:
        pending: list[bytes] = []
        while chunk := stream.read(_CHUNK_BYTES):
            head, match, tail = chunk.rpartition(terminator)
            if match:
                yield b"".join([*pending, head, match])
                pending = []
            pending.append(tail)
        yield b"".join(pending)


def _measure_xlsx(archive: zipfile.ZipFile) -> tuple[list[_Extent], int]:
    """Return each sheet's extent, and the decoded size of the shared strings that cells use."""
    names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    string_sizes = np.array(
        [
            len(element)
            for name in names
            if name.lower().endswith("sharedstrings.xml")
            for chunk in _read_chunks(archive, name, b"</si>")
            for element in chunk.split(b"</si>")[:-1]
        ],
        np.int64,
    )
    extents, text_bytes = [], 0
    for name in (name for name in names if "sheet" in name.lower()):
        measurer = SheetMeasurer(string_sizes)
        for chunk in _read_chunks(archive, name, b"row>"):
            measurer.scan_xml(chunk)
        extents.append(_Extent(measurer.row_count, measurer.column_count))
        text_bytes += measurer.text_bytes
    return extents, text_bytes


def _measure_ods(archive: zipfile.ZipFile) -> tuple[list[_Extent], int]:
    measurer, parser = _OdsMeasurer(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = measurer.start_element
    parser.CharacterDataHandler = measurer.add_text
    with archive.open("content.xml") as stream:
        parser.ParseFile(stream)
    return measurer.extents, measurer.text_bytes


class _OdsMeasurer:
    """Expat handlers that expand the repeat counts of rows, cells and spaces."""

    def __init__(self) -> None:
        self.extents, self.text_bytes = [_Extent()], 0
        self._row_number = self._column_number = 0
        self._row_repeats = self._cell_repeats = 1

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name in ("table:table-cell", "table:covered-table-cell"):
            self._cell_repeats = _parse_repeats(attributes, "table:number-columns-repeated")
            self._column_number += self._cell_repeats
            if (
                any(key.startswith("office:") for key in attributes)
                or "table:formula" in attributes
            ):
                self.extents[-1].include_cell(self._row_number, self._column_number)
                self.add_text(attributes.get("office:string-value", ""))
                self.add_text(attributes.get("table:formula", ""))
        elif name == "table:table-row":
            self._row_repeats = _parse_repeats(attributes, "table:number-rows-repeated")
            self._row_number, self._column_number = self._row_number + self._row_repeats, 0
        elif name == "table:table":
            self.extents.append(_Extent())
            self._row_number = 0
        elif name == "text:s":
            self._add_bytes(_parse_repeats(attributes, "text:c"))

    def add_text(self, text: str) -> None:
        if not text.isspace():  # Indentation between elements belongs to no cell.
            self._add_bytes(len(text))

    def _add_bytes(self, size: int) -> None:
        self.text_bytes += size * self._row_repeats * self._cell_repeats


def _parse_repeats(attributes: dict[str, str], name: str) -> int:
    return max(1, int(attributes.get(name, 1)))
