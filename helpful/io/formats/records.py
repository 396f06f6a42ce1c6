"""Files of records: JSON, lines of Python literals, and SNAP's blocks."""

from collections.abc import Collection, Iterator

import pyarrow as pa

from helpful.errors import InputError
from helpful.io.arrays import build_string_table
from helpful.io.formats._scan import ParseError, Scanner
from helpful.io.formats.documents import RecordExtractor, convert_members
from helpful.io.formats.files import EmptyFileError
from helpful.io.formats.text import TextReader


def read_snap(reader: TextReader) -> Iterator[pa.Table]:
    for columns in reader.scan_blocks(Scanner().scan_snap):
        yield build_string_table(*columns)


def read_json(reader: TextReader, expected_names: Collection[str]) -> Iterator[pa.Table]:
    """Yield the file's objects as rows or, if they are containers of records, those records."""
    file, scanner, row_count = reader.file, Scanner(), 0
    extractor = RecordExtractor(file, expected_names)
    has_containers: bool | None = None  # Decided by the first object.

    def scan_block(data: memoryview, _: bool) -> tuple[int, list[pa.Table]]:
        nonlocal has_containers
        if has_containers is not False:
            consumed, columns = scanner.scan_members(data)
            if not (members := convert_members(columns)):
                return consumed, []
            try:
                tables = extractor.extract_records(members)
            except ParseError as error:  # Its offset is relative to a nested value.
                raise ParseError(0, f"a nested record is corrupt: {error.args[1]}") from None
            if tables is not None:
                has_containers = True
                return consumed, tables
            if has_containers and not extractor.has_own_text(members):
                return consumed, []  # An item without reviews.
            has_containers = False
        consumed, columns = scanner.scan_objects(data)
        return consumed, [build_string_table(*columns)]

    for tables in reader.scan_blocks(scan_block):
        for table in filter(len, tables):
            row_count += len(table)
            yield table
    if scanner.is_in_array and reader.is_exhausted:
        raise InputError(f"{file} is truncated after record {row_count:,}: its array is not closed")
    if not row_count:
        raise EmptyFileError(f"{file} is empty")
