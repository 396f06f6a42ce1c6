"""Estimate a job's memory before it starts, to reject it instead of running out of memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

lazy import psutil

from helpful.errors import InputError

# Estimates, from the peaks that benchmarks/scale.py reports.
BYTES_PER_REVIEW = 500
BYTES_PER_TEXT_BYTE = 0.6
_CALLER_BYTES_PER_REVIEW = 260  # On a cluster, whose workers hold the text and the indexes.
_TRAINING_BYTES_PER_REVIEW = 2400
_MAX_TRAINING_BYTES = 1_200_000_000  # The training sample is bounded.
_MIN_CHECKED_BYTES = 200 << 20

_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class _CgroupLayout(NamedTuple):
    controller: str  # Also the hierarchy's directory under `_CGROUP_ROOT`.
    limit_file: str
    usage_counter: str  # The entry of memory.stat that excludes the reclaimable page cache.


_CGROUP_V1 = _CgroupLayout("memory", "memory.limit_in_bytes", "total_rss")
_CGROUP_V2 = _CgroupLayout("", "memory.max", "anon")


def check_memory(row_count: int, text_bytes: int) -> None:
    """Raise `InputError` if the encoded table and its tokens exceed the free memory.

    `text_bytes=0` means that a cluster holds the text.
    """
    bytes_per_review = BYTES_PER_REVIEW if text_bytes else _CALLER_BYTES_PER_REVIEW
    required_bytes = row_count * bytes_per_review + text_bytes * BYTES_PER_TEXT_BYTE
    required_bytes += min(row_count * _TRAINING_BYTES_PER_REVIEW, _MAX_TRAINING_BYTES)
    if required_bytes > _MIN_CHECKED_BYTES and required_bytes > (free_bytes := get_free_memory()):
        hint = (
            "on a Dask cluster (`scheduler`), the workers hold the text"
            if text_bytes
            else f"even with `scheduler`, this process holds {bytes_per_review} bytes per review"
        )
        raise InputError(
            f"about {row_count:,} reviews need {required_bytes / 1e9:.1f} GB of memory, "
            f"and {free_bytes / 1e9:.1f} GB is free; {hint}"
        )


def get_free_memory() -> int:
    """Return the bytes that this process can allocate under the system, cgroup and ulimit caps."""
    process = psutil.Process()
    usage = process.memory_info()
    free_bytes = [psutil.virtual_memory().available]
    for directory, layout in _list_memory_cgroups():
        counters = dict(line.split() for line in _read_lines(directory / "memory.stat"))
        used_bytes = int(counters.get(layout.usage_counter, usage.rss))
        limits = _read_lines(directory / layout.limit_file)
        free_bytes += [int(limit) - used_bytes for limit in limits if limit != "max"]
    if hasattr(psutil, "RLIMIT_AS") and (address_limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free_bytes.append(address_limit - usage.vms)
    return max(min(free_bytes), 0)


def _list_memory_cgroups() -> Iterator[tuple[Path, _CgroupLayout]]:
    """Yield the directories of this process's memory cgroup and of all its ancestors."""
    for line in _read_lines(_PROCESS_CGROUPS):
        _, controllers, name = line.split(":", 2)
        cgroup = Path(name.lstrip("/"))
        for layout in (_CGROUP_V1, _CGROUP_V2):
            if layout.controller in controllers.split(","):
                for ancestor in (cgroup, *cgroup.parents):
                    yield _CGROUP_ROOT / layout.controller / ancestor, layout


def _read_lines(path: Path) -> list[str]:
    """Return no lines for an unreadable file: a container mounts only part of the hierarchy."""
    with suppress(OSError):
        return path.read_text().splitlines()
    return []
