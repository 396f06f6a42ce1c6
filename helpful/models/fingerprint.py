"""The digest of a fit's inputs, which keys its checkpoints."""

import hashlib
import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from helpful import __version__
from helpful.corpus.encoding import Corpus
from helpful.models import registry
from helpful.persistence.checkpoints import use_checkpoints
from helpful.persistence.serialization import StateEncoder
from helpful.runtime.hashing import combine_hashes
from helpful.text import Tokens


def checkpoint_fit(
    directory: str | Path | None, model: Any, corpus: Corpus, *targets: np.ndarray | None
) -> AbstractContextManager[None]:
    """Return a context in which this fit's stages are saved in `directory`, unless it is None."""
    if directory is None:
        return nullcontext()
    return use_checkpoints(directory, compute_fit_digest(model, corpus, *targets), registry)


def compute_fit_digest(model: Any, corpus: Corpus, *targets: np.ndarray | None) -> str:
    """Hash the release, parameters and data. Thread count and partitioning have no effect."""
    params = model.get_params(deep=False)
    params.pop("n_jobs", None)
    inputs = [
        [__version__, type(model).__name__, params, corpus.columns, targets],
        corpus.table.get_columns(),
        corpus.map_rows(_hash_reviews),
        pd.util.hash_pandas_object(corpus.side.astype(str)).to_numpy(),
    ]
    encoder = StateEncoder(registry)
    digest = hashlib.sha256(json.dumps(encoder.encode(inputs)).encode())
    for array in encoder.arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:20]


def _hash_reviews(tokens: Tokens) -> np.ndarray:
    """Hash each review's text, title words and counts. `tokens.digest` omits the title."""
    title_offsets = np.append(0, np.cumsum(tokens.title_lengths, dtype=np.int64))
    positions = np.arange(title_offsets[-1]) - np.repeat(title_offsets[:-1], tokens.title_lengths)
    word_ids = tokens.ids[np.repeat(tokens.offsets[:-1], tokens.title_lengths) + positions]
    word_hashes = combine_hashes(tokens.word_hashes[word_ids], positions.astype(np.uint64))
    # Sums wrap modulo 2**64, so differences of the cumulative sum are per-title sums.
    title_hashes = np.diff(np.cumulative_sum(word_hashes, include_initial=True)[title_offsets])
    return combine_hashes(tokens.digest, title_hashes, *tokens.counts.T.astype(np.uint64))
