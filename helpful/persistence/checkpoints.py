"""Checkpoints: each completed stage of a fit is saved, so that the same fit can resume."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from helpful.errors import InputError
from helpful.persistence.archive import read_archive, write_archive
from helpful.persistence.serialization import ClassRegistry
from helpful.runtime.progress import report_progress
from helpful.runtime.stages import use_checkpoint_store


class CheckpointStore:
    """The saved stages of one fit. `digest` identifies its data and parameters."""

    def __init__(self, directory: Path, digest: str, registry: ClassRegistry) -> None:
        self._directory, self._digest, self._registry = directory, digest, registry
        # Calls are counted per parent, because a resumed stage skips its nested stages.
        self._call_counts: Counter[tuple[str, ...]] = Counter()
        self._stage_stack: list[str] = []

    def load_or_compute(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return the saved result of the stage `name`, or else call `compute` and save that."""
        stack = self._stage_stack
        self._call_counts[*stack, name] += 1
        stack.append(f"{name} {self._call_counts[*stack, name]}")
        stage_hash = hashlib.sha256(json.dumps(stack).encode()).hexdigest()[:12]
        path = self._directory / f"{self._digest}-{stage_hash}.stage"
        try:
            with suppress(InputError):  # A missing or damaged stage is recomputed.
                result = read_archive(path, self._registry)
                report_progress(f"Resumed {name}")
                return result
            result = compute()
            write_archive(result, path, {"stage": stack}, self._registry)
            return result
        finally:
            stack.pop()

    def remove_files(self) -> None:
        """Delete this fit's files, including partial ones, and the directory if it is empty."""
        for path in self._directory.glob(f"*{self._digest}-*"):
            path.unlink()
        with suppress(OSError):
            self._directory.rmdir()


@contextmanager
def use_checkpoints(directory: str | Path, digest: str, registry: ClassRegistry) -> Iterator[None]:
    """Save and resume the stages run inside the block. Delete them if the block succeeds."""
    directory = Path(directory).expanduser()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write checkpoints to {directory}: {error.strerror}") from None
    store = CheckpointStore(directory, digest, registry)
    with use_checkpoint_store(store):
        yield
    store.remove_files()
