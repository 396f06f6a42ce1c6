"""The Dask frame backend, registered under the entry point `helpful.frame_backends`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.delayed import Delayed
from distributed import get_client, wait

from helpful.corpus.votes import VotedCorpus
from helpful.distributed.encoding import InputSummary, assemble_corpus, encode_input, gather_corpus
from helpful.distributed.partitions import ClusterPartitions
from helpful.errors import InputError
from helpful.runtime.partitions import Partitions

_TARGET_NAMES = ("y", "sample_weight")
_TARGET_PREFIX = "__helpful_"
# The names of the physical operations whose row order depends on task scheduling.
_SHUFFLE_OPERATION = re.compile("Shuffle|P2P")


def encode_frame(
    frame: dd.DataFrame,
    n_jobs: int | None,
    extra_features: Sequence[str],
    with_votes: bool,
    targets: tuple[Any, ...] = (),
) -> VotedCorpus:
    """Encode `frame` on the current client or, without one, in this process on `n_jobs` threads.

    `targets` is `(y, sample_weight)`; the returned corpus has them applied by `with_target`. A
    series derived from `frame` is computed in the same tasks as its rows. Any other value is
    matched by position, which raises `InputError` if a shuffle leaves the row order undefined.
    """
    values = dict(zip(_TARGET_NAMES, targets, strict=False))
    aligned = {name: value for name, value in values.items() if _is_aligned(value, frame)}
    for name, value in values.items():
        if (
            value is not None
            and name not in aligned
            and (_has_shuffle(frame) or _has_shuffle(value))
        ):
            raise InputError(
                f"`{name}` cannot be matched to the rows of `X`: Dask does not keep row order "
                "after a shuffle, sort or merge; derive it lazily from `X`, as "
                "helpful.helpfulness(X) does, or call X.persist() before computing it"
            )
    columns = [_TARGET_PREFIX + name for name in aligned]
    if aligned:
        meta = {**frame.dtypes.to_dict(), **dict.fromkeys(columns, object)}
        frame = frame.map_partitions(
            _attach_targets, tuple(aligned), *aligned.values(), meta=meta, enforce_metadata=False
        )
    voted, summaries = _encode_partitions(
        frame.to_delayed(), n_jobs, (with_votes, extra_features, columns)
    )
    if aligned:
        computed = pd.concat(batch for summary in summaries for batch in summary.targets)
        values |= {name: computed[_TARGET_PREFIX + name] for name in aligned}
    return replace(voted, corpus=voted.corpus.with_target(**values)) if values else voted


def _is_aligned(value: Any, frame: dd.DataFrame) -> bool:
    """Return whether `value` is a lazy column whose partitions correspond to those of `frame`."""
    return (
        isinstance(value, dd.Series | dd.DataFrame)
        and value.npartitions == frame.npartitions
        and are_co_aligned(frame.expr, value.expr)
    )


def _has_shuffle(value: Any) -> bool:
    if not isinstance(value, dd.Series | dd.DataFrame):
        return False
    operations = value.optimize(fuse=False).expr.walk()
    return any(_SHUFFLE_OPERATION.search(type(operation).__name__) for operation in operations)


def _attach_targets(partition: pd.DataFrame, names: Sequence[str], *targets: Any) -> pd.DataFrame:
    """Append `targets` by position, because a partition's index may have duplicates."""
    columns = {}
    for name, target in zip(names, targets, strict=True):
        if target.shape not in ((len(partition),), (len(partition), 1)):
            raise InputError(
                f"a partition of `{name}` has shape {target.shape}, "
                f"but that of `X` has {len(partition)} rows"
            )
        columns[_TARGET_PREFIX + name] = target.to_numpy().ravel()
    return partition.assign(**columns)


def _encode_partitions(
    partitions: Sequence[Delayed],
    n_jobs: int | None,
    arguments: tuple[bool, Sequence[str], list[str]],
) -> tuple[VotedCorpus, list[InputSummary]]:
    """Call `encode_input(partition, *arguments)` on each partition, and assemble the results."""
    try:
        client = get_client()
    except ValueError:  # There is no cluster, so compute one partition at a time in this process.
        encoded = [
            encode_input(partition.compute(), *arguments, n_jobs) for partition in partitions
        ]
        summaries = [summary for summary, _ in encoded]
        tokens = [part for summary, parts in encoded if summary.row_count for part in parts]
        return assemble_corpus(summaries, Partitions(tokens, n_jobs)), summaries
    encode = dask.delayed(encode_input)
    futures = client.compute([encode(part, *arguments) for part in partitions])
    wait(futures)
    workers_by_key = client.who_has(futures)
    workers = [next(iter(workers_by_key[future.key]), "") for future in futures]
    return gather_corpus(ClusterPartitions(futures, client, workers))
