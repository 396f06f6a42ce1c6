"""Encode a table on the workers. The narrow columns are gathered; the tokens stay on the workers.

An input is one task's rows: a pandas frame, or a function that returns or yields frames.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof
from distributed import as_completed

from helpful.corpus.encoding import Corpus, Head, encode_batches
from helpful.corpus.votes import VotedCorpus, Votes
from helpful.distributed.input_warnings import record_input_warnings, reissue_input_warnings
from helpful.distributed.partitions import ClusterPartitions
from helpful.errors import InputError
from helpful.runtime.partitions import Partitions
from helpful.runtime.progress import report_progress
from helpful.text import Tokens

# Dask uses sizes to decide which values to transfer and which to spill to disk.
sizeof.register(Tokens)(lambda tokens: tokens.nbytes)
# Partitions are rebalanced if one worker holds more than this multiple of an equal share.
_MAX_IMBALANCE = 1.25


@dataclass(frozen=True)
class InputSummary:
    """The part of an encoded input that is sent to the calling process."""

    head: Head
    partition_sizes: tuple[int, ...]
    votes: Votes | None
    targets: list[pd.DataFrame]  # The `target_columns` of each frame.
    attrs: dict[Any, Any]  # The reader's description of the columns.
    warnings: list[str]

    @property
    def row_count(self) -> int:
        return sum(self.partition_sizes)


type EncodedInput = tuple[InputSummary, list[Tokens]]


def read_input(task_input: Any) -> Iterator[pd.DataFrame]:
    """Yield the frames of one input."""
    frames = task_input() if callable(task_input) else task_input
    yield from [frames] if isinstance(frames, pd.DataFrame) else frames


def encode_input(
    task_input: Any,
    with_votes: bool,
    extra_features: Sequence[str] = (),
    target_columns: Sequence[str] = (),
    n_jobs: int | None = 1,
) -> EncodedInput:
    """Return the summary of one input, and the tokens of each partition that it is split into."""
    votes, frame_sizes, targets, attrs = [], [], [], {}

    def read_frames() -> Iterator[pd.DataFrame]:
        for frame in read_input(task_input):
            yield frame.drop(columns=list(target_columns))
            votes.append(Votes.from_frame(frame) if with_votes else None)
            frame_sizes.append(len(frame))
            attrs.update(frame.attrs)
            if target_columns:
                targets.append(frame[list(target_columns)].reset_index(drop=True))

    with record_input_warnings() as messages:
        corpus = encode_batches(read_frames(), n_jobs, extra_features)
    summary = InputSummary(
        head=(corpus.table, corpus.side, corpus.schema),
        partition_sizes=corpus.sizes,
        votes=Votes.concatenate(votes, frame_sizes),
        targets=targets,
        attrs=attrs,
        warnings=messages,
    )
    return summary, corpus.tokens.gather()


def gather_corpus(encoded: ClusterPartitions) -> tuple[VotedCorpus, list[InputSummary]]:
    """Concatenate the results of `encode_input`. Also return each input's summary."""
    pending = encoded.map(itemgetter(0))
    for completed, future in enumerate(as_completed(pending.values), 1):
        if future.status == "error":
            future.result()
        report_progress("Reading", completed, len(pending))
    summaries: list[InputSummary] = pending.gather()
    locations = [
        (input_index, partition_index)
        for input_index, summary in enumerate(summaries)
        if summary.row_count
        for partition_index in range(len(summary.partition_sizes))
    ]
    inputs = encoded.take([input_index for input_index, _ in locations])
    tokens = inputs.map(_get_tokens, inputs.distribute(index for _, index in locations))
    return assemble_corpus(summaries, _rebalance(tokens)), summaries


def assemble_corpus(summaries: Sequence[InputSummary], tokens: Partitions[Tokens]) -> VotedCorpus:
    """Concatenate `summaries`. `tokens` has the partitions of the inputs that are not empty."""
    reissue_input_warnings(message for summary in summaries for message in summary.warnings)
    nonempty = [summary for summary in summaries if summary.row_count]
    if not nonempty:
        raise InputError("the table has no reviews")
    corpus = Corpus.assemble([summary.head for summary in nonempty], tokens)
    # No row has a target yet, so these columns need no memory.
    y, weight = (np.broadcast_to(value, len(corpus)) for value in (np.nan, np.float32(0)))
    corpus = replace(corpus, table=replace(corpus.table, y=y, weight=weight))
    sizes = tuple(size for summary in nonempty for size in summary.partition_sizes)
    votes = Votes.concatenate(
        [summary.votes for summary in summaries], [summary.row_count for summary in summaries]
    )
    return VotedCorpus(replace(corpus, sizes=sizes), votes)


def _rebalance(tokens: ClusterPartitions) -> ClusterPartitions:
    balanced: ClusterPartitions = ClusterPartitions(tokens.values, tokens.client)
    largest_share = max(Counter(tokens.workers).values(), default=0)
    if largest_share * len(set(balanced.workers)) > _MAX_IMBALANCE * len(tokens):
        return balanced.map(_transfer_tokens)
    return tokens


def _get_tokens(encoded: EncodedInput, partition_index: int) -> Tokens:
    return encoded[1][partition_index]


def _transfer_tokens(tokens: Tokens) -> Tokens:
    """The identity function: running it moves `tokens` to the task's worker."""
    return tokens
