"""Read reviews into the review schema: whole, as a stream, or as tasks for other processes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from helpful.io import limits
from helpful.io.arrays import arrow_to_frame
from helpful.io.formats.sources import Source, find_sources, read_all_tables
from helpful.io.inference.conversion import convert_table
from helpful.io.inference.roles import parse_overrides
from helpful.io.inference.row_warnings import RowWarnings
from helpful.io.inference.schema import ConversionPlan, ConversionPlanner
from helpful.io.side_tables.discovery import split_side_tables
from helpful.io.side_tables.join import join_side_tables
from helpful.io.side_tables.reading import read_side_table
from helpful.runtime.progress import report_progress
from helpful.runtime.threads import map_stream
from helpful.schema import SIDE_PREFIXES

type ReadTask = Callable[[], Iterator[pd.DataFrame]]

_SIDE_TABLE_NAMES = ("users", "items", "checkins")
_INFERENCE_BATCH_ROWS = 2_000


def read_reviews(
    sources: Any,
    *,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    users: Any = None,
    items: Any = None,
    checkins: Any = None,
    subtract_own_votes: bool = True,
    day_first: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    require_text: bool = True,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Read reviews from files, directories or a frame into one table with standard column names.

    Parameters
    ----------
    sources : path, list of paths, or DataFrame
        CSV, TSV, JSON, JSON Lines, SNAP text, Parquet or Excel files, plain or compressed;
        directories of them; or a pandas or polars frame.
    columns : dict, optional
        Maps a role to the input's column, as in ``{"text": "Body"}``, in place of inference.
        ``"text"`` also takes a list of columns, which are joined. ``None`` disables a role.
    users, items, checkins : path or DataFrame, optional
        Side tables to join. Those of Yelp and Amazon are also recognized among `sources`.
    subtract_own_votes : bool, default=True
        Subtract these reviews' votes from the totals in `users`, which would leak them.
    day_first : bool, optional
        Whether 03/04/2020 is in April. By default the other dates must determine it.
    encoding : str, optional
        The encoding of text files that are neither Unicode nor Windows-1252.
    sheet : str, optional
        The sheet to read, in a workbook with several tables.
    require_text : bool, default=True
        If false, accept an input without text, such as one of review ids and votes.
    n_jobs : int, optional
        The number of threads; all cores by default.

    Returns
    -------
    DataFrame
        The reviews in input order: those of ``review_id``, ``user``, ``item``, ``rating``,
        ``title``, ``text``, ``time`` (UTC), ``helpful_votes`` and ``total_votes`` that the input
        has, ``votes_imputed`` if blank votes were read as zeros, then the input's other columns.
        ``attrs["columns"]`` maps each role to its origin, and ``attrs["unused_columns"]`` lists
        the columns without a role.

    Raises
    ------
    InputError
        If the input is corrupt or ambiguous. An invalid value becomes missing instead, and an
        ``InputWarning`` gives its row.

    Examples
    --------
    >>> import pandas as pd
    >>> export = pd.DataFrame({"Review Body": ["Works."], "Helpful": ["3 of 5"]})
    >>> read_reviews(export).to_dict("records")
    [{'text': 'Works.', 'helpful_votes': 3.0, 'total_votes': 5.0}]
    """
    options = (columns, users, items, checkins, subtract_own_votes, day_first, encoding, sheet)
    return _ReviewReader(sources, *options, require_text, n_jobs).read_frame()


def iter_reviews(sources: Any, **options: Any) -> Iterator[pd.DataFrame]:
    """Yield the rows of `read_reviews` as bounded frames with the same columns and types.

    Large text files are read twice: the first pass infers the schema and the order of dates.
    """
    row_offset = 0
    for task in _ReviewReader(sources, **options).build_tasks(is_local=True):
        for frame in task():
            frame.index = pd.RangeIndex(row_offset, row_offset + len(frame))
            row_offset += len(frame)
            yield frame


def review_pieces(sources: Any, **options: Any) -> list[ReadTask]:
    """Return picklable callables that each stream some Parquet row groups, or one other file.

    In order, their frames hold the rows that `iter_reviews` yields.
    """
    return _ReviewReader(sources, **options).build_tasks(is_local=False)


def review_files(sources: Any) -> list[Path]:
    """Return the files of reviews among paths and directories, in order, without side tables."""
    review_sources, _ = split_side_tables(find_sources(sources))
    return list(dict.fromkeys(source.file.path for source in review_sources if source.file))


@dataclass
class _ReviewReader:
    """The parameters of `read_reviews`, and the steps that all three entry points share."""

    inputs: Any
    columns: Mapping[str, str | Sequence[str] | None] | None = None
    users: Any = None
    items: Any = None
    checkins: Any = None
    subtract_own_votes: bool = True
    day_first: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    require_text: bool = True
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        overrides = parse_overrides(self.columns)
        expected_names = [name for names in overrides.values() for name in names]
        sources, self._side_sources = split_side_tables(
            find_sources(self.inputs, expected_names, self.encoding, self.sheet)
        )
        for name in _SIDE_TABLE_NAMES:
            if (side_input := getattr(self, name)) is not None:
                self._side_sources[name] = find_sources(side_input, encoding=self.encoding)
        # An explicit side table may be in the directory of reviews, under any name.
        side_files = {_identify_file(s) for side in self._side_sources.values() for s in side}
        side_files.discard(None)
        self._sources = [s for s in sources if _identify_file(s) not in side_files] or sources
        self._planner = ConversionPlanner(self._sources, overrides, self.require_text)

    def read_frame(self) -> pd.DataFrame:
        queues: list[deque[pa.Table]] = [deque() for _ in self._sources]
        for index, table in read_all_tables(self._sources, self.n_jobs):
            self._planner.add_batch(index, table)
            queues[index].append(table)
            if self._sources[index].file:
                report_progress("Reading", index, len(self._sources))
        tables: list[pa.Table] = []
        for index, plan in self._planner.build_plans(self.day_first).items():
            # Each input table is released as soon as it is converted.
            batches = (queues[index].popleft() for _ in range(len(queues[index])))
            tables += _convert_tables(plan, batches, self.n_jobs)
        frame = arrow_to_frame(pa.concat_tables(tables))
        del tables
        if isinstance(self.inputs, pd.DataFrame):
            _restore_pandas_columns(frame, self.inputs, plan)
        frame = self._join_side_tables(frame)
        frame.attrs = plan.attrs
        return frame

    def build_tasks(self, is_local: bool) -> list[ReadTask]:
        """Return tasks that stream the reviews, in this process if `is_local` is true."""
        plans, cached_tables = self._infer_plans(limits.PARTITION_BYTES if is_local else 0)
        side_frames = self._compute_side_columns(plans)
        n_jobs, tasks = self.n_jobs if is_local else 1, list[ReadTask]()
        for index, plan in plans.items():
            ranges = plan.source.partition_rows()
            starts = [rows.row_offset if rows else 0 for rows in ranges]
            for rows, start, stop in zip(ranges, starts, [*starts[1:], None], strict=True):
                side_frame = side_frames[index].iloc[start:stop] if side_frames else None
                read = partial(
                    plan.source.read_tables, n_jobs, row_groups=rows.indices if rows else None
                )
                if index in cached_tables:
                    read = partial(iter, cached_tables[index])
                tasks.append(partial(_stream_frames, plan, read, start, side_frame))
        return tasks

    def _infer_plans(
        self, cache_bytes: int
    ) -> tuple[dict[int, ConversionPlan], dict[int, list[pa.Table]]]:
        """Return the plans, and the tables of the untyped files that fit in `cache_bytes`."""
        cached_tables: dict[int, list[pa.Table]] = {}
        for index, source in enumerate(self._sources):
            report_progress("Inferring the schema", index, len(self._sources))
            for table in source.read_tables(self.n_jobs, _INFERENCE_BATCH_ROWS):
                if self._planner.add_batch(index, table):
                    break
                if not source.is_typed and (cache_bytes := cache_bytes - table.nbytes) > 0:
                    cached_tables.setdefault(index, []).append(table)
                else:
                    cached_tables.pop(index, None)
        return self._planner.build_plans(self.day_first), cached_tables

    def _join_side_tables(self, reviews: pd.DataFrame) -> pd.DataFrame:
        if not self._side_sources:
            return reviews
        side_tables = {
            name: read_side_table(sources, self.n_jobs)
            for name, sources in self._side_sources.items()
        }
        return join_side_tables(reviews, subtract_own_votes=self.subtract_own_votes, **side_tables)

    def _compute_side_columns(self, plans: dict[int, ConversionPlan]) -> dict[int, pd.DataFrame]:
        """Return the joined columns of each source's reviews, if there are side tables.

        The votes of all of a user's reviews are subtracted, so the join cannot go frame by frame.
        """
        if not self._side_sources:
            return {}
        tables, bounds, row_count = [], {}, 0
        for index, plan in plans.items():
            start = row_count
            names = [name for name in plan.schema.names if name not in ("title", "text")]
            for table in _convert_tables(plan, plan.source.read_tables(), emit_warnings=False):
                tables.append(table.select(names))
                row_count += len(table)
            bounds[index] = slice(start, row_count)
        joined = self._join_side_tables(arrow_to_frame(pa.concat_tables(tables)))
        side_frame = joined[[name for name in joined if name.startswith(SIDE_PREFIXES)]]
        return {index: side_frame.iloc[rows] for index, rows in bounds.items()}


def _identify_file(source: Source) -> tuple[Path, str | None] | None:
    return (source.file.path.resolve(), source.file.member) if source.file else None


def _convert_tables(
    plan: ConversionPlan,
    tables: Iterable[pa.Table],
    n_jobs: int | None = 1,
    row_offset: int = 0,
    emit_warnings: bool = True,
) -> Iterator[pa.Table]:
    """Convert one source's tables, then warn about the rows that were dropped or changed."""

    def attach_offsets(offset: int) -> Iterator[tuple[pa.Table, int]]:
        for table in tables:
            yield table, offset
            offset += len(table)

    row_warnings = RowWarnings()
    results = map_stream(
        lambda task: convert_table(plan, *task), attach_offsets(row_offset), n_jobs
    )
    for table, table_warnings in results:
        row_warnings.update(table_warnings)
        yield table
    if emit_warnings:
        row_warnings.emit_warnings(plan.source)


def _rebatch_tables(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Concatenate small tables that have the same schema, and split long ones."""
    pending: list[pa.Table] = []
    byte_count = row_count = 0
    for table in tables:
        for start in range(0, len(table) or 1, limits.BLOCK_ROWS):
            batch = table.slice(start, limits.BLOCK_ROWS)
            byte_count, row_count = byte_count + batch.nbytes, row_count + len(batch)
            is_full = byte_count > limits.PARTITION_BYTES or row_count > limits.BLOCK_ROWS
            if pending and (is_full or batch.schema != pending[0].schema):
                yield pa.concat_tables(pending)
                pending, byte_count, row_count = [], batch.nbytes, len(batch)
            pending.append(batch)
    if pending:
        yield pa.concat_tables(pending)


def _stream_frames(
    plan: ConversionPlan,
    read_tables: Callable[[], Iterator[pa.Table]],
    row_offset: int,
    side_frame: pd.DataFrame | None,
) -> Iterator[pd.DataFrame]:
    for table in _convert_tables(plan, _rebatch_tables(read_tables()), row_offset=row_offset):
        frame = arrow_to_frame(table, always_nullable=True)
        if side_frame is not None:
            side_rows, side_frame = side_frame.iloc[: len(frame)], side_frame.iloc[len(frame) :]
            frame = frame.drop(columns=side_rows.columns, errors="ignore")
            frame = frame.join(side_rows.set_axis(frame.index))
        frame.attrs = deepcopy(plan.attrs)
        yield frame


def _restore_pandas_columns(
    frame: pd.DataFrame, original: pd.DataFrame, plan: ConversionPlan
) -> None:
    """Give `frame` the index of `original`, and its pass-through columns with their dtypes."""
    frame.index = original.index
    for output_name, name in plan.passthrough_names.items():
        if list(original.columns).count(name) == 1:
            frame[output_name] = original[name]
