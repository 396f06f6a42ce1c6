"""Copies and near copies among an item's reviews."""

import numpy as np

from helpful.ranking._kernels import compute_signatures
from helpful.runtime.groups import Columns
from helpful.runtime.hashing import combine_hashes
from helpful.runtime.threads import map_threads
from helpful.text import Tokens

# Different authors write the same text by chance if it is shorter than these.
_MIN_EXACT_WORDS, _MIN_WORDS = 4, 8
_MIN_EQUAL_BYTES = 19  # Of a signature's 32.
_BAND_BYTES = 3  # Texts are compared only if they are equal in one of these bands.
_SIGNATURE = np.dtype([("bytes", np.uint8, 32), ("length", np.int32)])


def find_copies(
    rows: Columns,
    records: np.ndarray,
    order: np.ndarray,
    rating_classes: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Return which reviews repeat a review of their item that comes earlier in `order`.

    That is the same review again; the same text, from the same author or of _MIN_EXACT_WORDS words;
    or a similar text of _MIN_WORDS words with a rating of the same class. `order` must be sorted
    by item. `rows` has "key", "item" and "user"; `records` are from `compute_signature_records`.
    """
    item, user, key = (rows[name][order] for name in ("item", "user", "key"))
    records = records[order]
    signatures, lengths = records["bytes"], records["length"]
    text_hash = combine_hashes(*np.ascontiguousarray(signatures).view(np.uint64).T)
    is_copy = np.zeros(len(order), bool)
    is_copy[_find_earlier_rows(combine_hashes(item, key))[0]] = True
    is_short = lengths < _MIN_EXACT_WORDS
    signed = np.flatnonzero(~is_short | ((user != 0) & (lengths > 0)))
    is_copy[
        signed[_find_earlier_rows(combine_hashes(item, user * is_short, text_hash)[signed])[0]]
    ] = True

    candidates = np.flatnonzero(lengths >= _MIN_WORDS)
    groups, signatures = (
        combine_hashes(item, rating_classes[order])[candidates],
        signatures[candidates],
    )

    def find_similar_rows(start: int) -> np.ndarray:
        band = signatures[:, start : start + _BAND_BYTES] @ 256 ** np.arange(_BAND_BYTES)
        rows, *earlier = _find_earlier_rows(groups ^ band.view(np.uint64))
        matches = [(signatures[rows] == signatures[each]).sum(axis=1) for each in earlier]
        return rows[np.maximum(*matches) >= _MIN_EQUAL_BYTES]

    starts = range(0, signatures.shape[1] - _BAND_BYTES + 1, _BAND_BYTES)
    is_copy[candidates[np.concatenate(map_threads(find_similar_rows, starts, n_jobs))]] = True
    result = np.empty_like(is_copy)
    result[order] = is_copy
    return result


def compute_signature_records(tokens: Tokens) -> np.ndarray:
    """Return the MinHash signature and the word count of each review's body."""
    starts, stops = tokens.offsets[:-1] + tokens.title_lengths, tokens.offsets[1:]
    records = np.empty(len(tokens), _SIGNATURE)
    records["bytes"] = compute_signatures(tokens.ids, starts, stops, tokens.word_hashes)
    records["length"] = stops - starts
    return records


def _find_earlier_rows(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows whose hash occurs earlier, with the first and the previous such row."""
    order = np.argsort(hashes)
    is_repeat = np.diff(hashes[order]) == 0
    # Few hashes repeat, so only those rows take the slower, stable sort.
    order = np.unique(np.concatenate([order[:-1][is_repeat], order[1:][is_repeat]]))
    order = order[np.argsort(hashes[order], kind="stable")]
    sorted_hashes = hashes[order]
    repeats = np.flatnonzero(np.diff(sorted_hashes) == 0) + 1
    return (
        order[repeats],
        order[sorted_hashes.searchsorted(sorted_hashes[repeats])],
        order[repeats - 1],
    )
