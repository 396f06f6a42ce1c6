"""Any file or frame as a stream of Arrow tables with its own column names."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import pyarrow as pa

from helpful.io import limits
from helpful.io.arrays import STRING, decode_column, frame_to_arrow, is_frame
from helpful.io.column_names import deduplicate_names
from helpful.io.formats import parquet
from helpful.io.formats.delimited import read_delimited
from helpful.io.formats.files import EmptyFileError, InputFile, find_files
from helpful.io.formats.nested import flatten_objects
from helpful.io.formats.records import read_json, read_snap
from helpful.io.formats.text import SNAP_START, TextReader
from helpful.io.formats.workbook import read_workbook
from helpful.runtime.threads import map_stream

_JSON_START = re.compile(rb"\s*(\[\s*)?\{")
_JSON_NAME = re.compile(r"\.(nd)?jsonl?(\.(gz|bz2|xz|zst))?$")


@dataclass(frozen=True)
class Source:
    """A file or a frame. Parquet files and frames are *typed*; other formats give strings."""

    format: Literal["frame", "parquet", "workbook", "text"]
    file: InputFile | None = None
    frame: Any = None
    expected_names: Collection[str] = ()  # Names that the header is known to contain.
    may_be_empty: bool = False  # Set for one of several files, such as a part that Spark wrote.
    is_side_table: bool = False

    def __str__(self) -> str:
        return str(self.file or "the frame")

    @property
    def is_typed(self) -> bool:
        return self.format in ("frame", "parquet")

    def read_tables(
        self,
        n_jobs: int | None = 1,
        max_rows: int | None = None,
        row_groups: list[int] | None = None,
    ) -> Iterator[pa.Table]:
        """Yield the rows in bounded tables. `max_rows` and `row_groups` apply to Parquet."""
        if self.file is None:
            yield self._normalize_table(frame_to_arrow(self.frame))
        elif self.format == "parquet":
            tables = parquet.read_batches(self.file, max_rows or limits.BLOCK_ROWS, row_groups)
            yield from map(self._normalize_table, tables)
        else:
            try:
                yield from map(self._normalize_table, self._read_untyped(self.file, n_jobs))
            except EmptyFileError:
                if not self.may_be_empty:
                    raise

    def read_row_groups(self, indices: list[int]) -> pa.Table:
        assert self.file
        return self._normalize_table(parquet.read_row_groups(self.file, indices))

    def partition_rows(self) -> list[parquet.RowGroupRange | None]:
        """Return the ranges that can be read independently. None stands for the whole source."""
        if self.file and self.format == "parquet":
            return [*parquet.partition_row_groups(self.file)]
        return [None]

    def _read_untyped(self, file: InputFile, n_jobs: int | None) -> Iterator[pa.Table]:
        if self.format == "workbook":
            yield read_workbook(file, self.expected_names)
            return
        with file.open() as stream:
            yield from read_text_tables(TextReader(file, stream), self.expected_names, n_jobs)

    def _normalize_table(self, table: pa.Table) -> pa.Table:
        names = deduplicate_names(table.column_names)
        columns = {
            name: decode_column(column)
            for name, column in zip(names, table.columns, strict=True)
            if not name.startswith("__index_level_")
        }
        for name, value in self.file.partition_keys if self.file else ():
            key = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, STRING)
            columns.setdefault(name, pa.repeat(key, len(table)))
        return flatten_objects(pa.table(columns), self.is_side_table)


def read_text_tables(
    reader: TextReader, expected_names: Collection[str], n_jobs: int | None
) -> Iterator[pa.Table]:
    if SNAP_START.match(reader.first_block):
        return read_snap(reader)
    if _JSON_START.match(reader.first_block) or _JSON_NAME.search(reader.file.name):
        return read_json(reader, expected_names)
    return read_delimited(reader, expected_names, n_jobs)


def find_sources(
    inputs: Any,
    expected_names: Collection[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[Source]:
    """Return the sources in `inputs`: one frame, or paths of files and directories."""
    if is_frame(inputs):
        return [Source("frame", frame=inputs)]
    files, sources = find_files(inputs, encoding, sheet), []
    for file in files:
        if (file_format := file.detect_format()) == "parquet":
            parquet.check_parquet_limits(file)
        sources.append(Source(file_format, file, None, expected_names, len(files) > 1))
    return sources


def read_all_tables(sources: list[Source], n_jobs: int | None) -> Iterator[tuple[int, pa.Table]]:
    """Yield every table in order with the index of its source, reading in parallel."""
    tasks = [(i, rows) for i, source in enumerate(sources) for rows in source.partition_rows()]
    if tasks == [(0, None)]:
        yield from ((0, table) for table in sources[0].read_tables(n_jobs))
        return

    def read_task(task: tuple[int, parquet.RowGroupRange | None]) -> list[tuple[int, pa.Table]]:
        index, rows = task
        if rows is not None:
            return [(index, sources[index].read_row_groups(rows.indices))]
        return [(index, table) for table in sources[index].read_tables()]

    yield from chain.from_iterable(map_stream(read_task, tasks, n_jobs))
