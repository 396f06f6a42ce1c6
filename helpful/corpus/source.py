"""Review files as a stream: one pass encodes them, and a second writes them with their scores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from helpful.corpus.frames import append_columns
from helpful.corpus.votes import VotedCorpus, encode_voted
from helpful.errors import InputError
from helpful.io import estimate_size, iter_reviews, review_files, write_table
from helpful.runtime.memory import check_memory
from helpful.runtime.progress import report_progress

# A table with less text than this is cached during the first pass, and not read again.
MAX_CACHED_BYTES = 400 << 20


@dataclass(frozen=True)
class OutputPlan:
    """The columns to append, and the rows to write and to return, for a range of rows."""

    columns: Mapping[str, Any]
    output_mask: np.ndarray | None  # The rows to write; None means all.
    returned_rows: np.ndarray  # Sorted row indices.

    def slice_rows(self, start: int, stop: int) -> OutputPlan:
        """Return the plan for the rows from `start` to `stop`, reindexed from 0."""
        is_in_range = (self.returned_rows >= start) & (self.returned_rows < stop)
        return OutputPlan(
            {name: values[start:stop] for name, values in self.columns.items()},
            None if self.output_mask is None else self.output_mask[start:stop],
            self.returned_rows[is_in_range] - start,
        )

    def write(
        self, frames: Iterable[pd.DataFrame], path: Path | None, n_jobs: int | None
    ) -> list[pd.DataFrame]:
        """Write `frames` to `path`, unless it is None, and return the `returned_rows`."""
        returned_frames = []

        def iter_output_frames() -> Iterator[pd.DataFrame]:
            offset = 0
            for frame in frames:
                plan = self.slice_rows(offset, offset + len(frame))
                offset += len(frame)
                if len(plan.returned_rows):
                    returned_frames.append(frame.iloc[plan.returned_rows])
                if path:
                    frame = append_columns(frame, plan.columns)
                    yield frame if plan.output_mask is None else frame[plan.output_mask]

        if path:
            write_table(iter_output_frames(), path, n_jobs)
        elif len(self.returned_rows):
            deque(iter_output_frames(), maxlen=0)
        return returned_frames


class ReviewSource:
    """The reviews in `paths`, read with `n_jobs` and the other `options` of `read_reviews`.

    `on_columns` receives the `attrs` of the reader's first frame, which describe the columns.
    """

    def __init__(
        self,
        paths: Any,
        on_columns: Callable[[Mapping[Any, Any]], None] = lambda _: None,
        n_jobs: int | None = None,
        extra_features: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self.paths, self.on_columns, self.n_jobs, self.options = paths, on_columns, n_jobs, options
        self.extra_features = extra_features
        self._file_versions = {file: _get_file_version(file) for file in review_files(paths)}
        self._cached_frames: list[pd.DataFrame] | None = None
        self._row_count = 0

    def encode(self) -> VotedCorpus:
        """Return the encoded reviews and their votes; raise at once if they exceed the memory."""
        row_count, text_bytes = self._estimate_size()
        check_memory(row_count, text_bytes)
        self._cached_frames = [] if text_bytes < MAX_CACHED_BYTES else None
        return encode_voted(self._read_first_pass(row_count), self.n_jobs, self.extra_features)

    def write(
        self,
        columns: Mapping[str, Any],
        path: Path | None,
        output_mask: np.ndarray | None = None,
        returned_rows: Sequence[int] | np.ndarray = (),
    ) -> pd.DataFrame:
        """Write the reviews in `output_mask`, by default all, to `path` with `columns` appended.

        Return the input rows at `returned_rows`, in that order. With `path=None`, write nothing.
        """
        rows = np.array(returned_rows, int)
        plan = OutputPlan(columns, output_mask, np.sort(rows))
        if not self._cached_frames:
            self._check_unchanged()
        frames = self._write_plan(plan, path)
        return pd.concat(frames or [pd.DataFrame()]).iloc[np.searchsorted(plan.returned_rows, rows)]

    def _estimate_size(self) -> tuple[int, int]:
        return estimate_size(self.paths, self.options.get("encoding"), self.options.get("sheet"))

    def _write_plan(self, plan: OutputPlan, path: Path | None) -> list[pd.DataFrame]:
        return plan.write(self._read_second_pass(), path, self.n_jobs)

    def _read_frames(self) -> Iterator[pd.DataFrame]:
        return iter_reviews(self.paths, n_jobs=self.n_jobs, **self.options)

    def _read_first_pass(self, estimated_row_count: int) -> Iterator[pd.DataFrame]:
        self._row_count = 0
        report_progress("Reading")
        for index, frame in enumerate(self._read_frames()):
            if index == 0:
                self.on_columns(frame.attrs)
            if self._cached_frames is not None:
                self._cached_frames.append(frame)
            self._row_count += len(frame)
            yield frame
            report_progress("Reading", self._row_count, max(estimated_row_count, self._row_count))

    def _read_second_pass(self) -> Iterator[pd.DataFrame]:
        offset = 0
        for frame in self._cached_frames or self._read_frames():
            report_progress("Writing", offset, self._row_count)
            offset += len(frame)
            if offset > self._row_count:
                break
            yield frame
        if not self._cached_frames:
            self._check_unchanged()

    def _check_unchanged(self) -> None:
        """Raise if a file changed after the first pass: its rows would get other rows' scores."""
        for file, version in self._file_versions.items():
            if _get_file_version(file) != version:
                raise InputError(f"{file} changed while it was in use; nothing was written")


def _get_file_version(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
