"""Review files that a cluster's workers read, and write back as partitioned Parquet."""

from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pandas as pd
from distributed import get_client

from helpful.corpus.source import OutputPlan, ReviewSource
from helpful.corpus.votes import VotedCorpus
from helpful.distributed.directory import format_part_name, write_directory_atomically
from helpful.distributed.encoding import EncodedInput, encode_input, gather_corpus, read_input
from helpful.distributed.input_warnings import record_input_warnings, reissue_input_warnings
from helpful.distributed.partitions import ClusterPartitions
from helpful.io import review_pieces
from helpful.runtime.memory import check_memory
from helpful.runtime.progress import report_progress


class ClusterSource(ReviewSource):
    """A `ReviewSource` on the current Dask client, whose workers share this process's files."""

    def encode(self) -> VotedCorpus:
        # A worker may have another working directory.
        self.paths = [Path(path).expanduser().absolute() for path in self.paths]
        check_memory(self._estimate_size()[0], text_bytes=0)
        readers = review_pieces(self.paths, n_jobs=1, **self.options)
        self._inputs: ClusterPartitions = ClusterPartitions(readers, get_client())
        encoded = self._inputs.map(encode_input, True, self.extra_features)
        self.on_columns(encoded.take([0]).map(_get_attrs).gather()[0])
        voted, summaries = gather_corpus(encoded)
        self._input_sizes = [summary.row_count for summary in summaries]
        self._row_count = len(voted.corpus)
        return voted

    def _write_plan(self, plan: OutputPlan, path: Path | None) -> list[pd.DataFrame]:
        if path and path.suffix.lower() != ".parquet":
            return super()._write_plan(plan, path)
        report_progress("Writing")
        row_ranges = pairwise(accumulate(self._input_sizes, initial=0))
        plans = self._inputs.distribute(plan.slice_rows(*row_range) for row_range in row_ranges)
        if not path:
            return self._write_parts(plans, [None] * len(plans))
        with write_directory_atomically(path) as directory:
            paths = [directory / format_part_name(index) for index in range(len(plans))]
            return self._write_parts(plans, paths)

    def _write_parts(self, plans: ClusterPartitions, paths: list[Any]) -> list[pd.DataFrame]:
        results = self._inputs.map(_write_part, plans, self._inputs.distribute(paths)).gather()
        self._check_unchanged()
        reissue_input_warnings(message for _, messages in results for message in messages)
        return [frame for frames, _ in results for frame in frames]


def _get_attrs(encoded: EncodedInput) -> dict[Any, Any]:
    return encoded[0].attrs


def _write_part(
    task_input: Any, plan: OutputPlan, path: Path | None
) -> tuple[list[pd.DataFrame], list[str]]:
    with record_input_warnings() as messages:
        return plan.write(read_input(task_input), path, n_jobs=1), messages
