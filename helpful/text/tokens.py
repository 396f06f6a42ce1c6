"""Reviews as word ids and character counts, which is all that estimators read of their text."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from helpful.text._scan import COUNTS, Scanner, hash_byte_strings


@dataclass(frozen=True, eq=False)
class Tokens:
    """Tokenised reviews. Review `i` is `ids[offsets[i]:offsets[i + 1]]`, title first."""

    words: pa.LargeStringArray  # This partition's distinct words, which `ids` index.
    word_hashes: np.ndarray  # `hash_strings(words)`: identifies a word across partitions.
    ids: np.ndarray  # uint16 for up to 65,536 distinct words, else uint32.
    offsets: np.ndarray
    title_lengths: np.ndarray  # In words.
    counts: np.ndarray  # A column for each of COUNTS; read one with `count`.
    digest: np.ndarray  # The hash of each raw text, without its title.

    def __len__(self) -> int:
        return len(self.digest)

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, field.name).nbytes for field in fields(self))

    def count(self, name: str) -> np.ndarray:
        """Return one of COUNTS for each review. Only `title_characters` counts the title."""
        return self.counts[:, COUNTS.index(name)].astype(np.int64)

    def take(self, rows: np.ndarray | slice) -> Tokens:
        """Return the reviews at `rows`, with the same `words`."""
        review_ids = pa.LargeListArray.from_arrays(self.offsets, self.ids)
        rows = np.arange(len(self))[rows]
        taken = review_ids.take(rows)
        return replace(
            self,
            ids=taken.values.to_numpy(),
            offsets=np.append(0, np.cumsum(self.offsets[rows + 1] - self.offsets[rows])),
            title_lengths=self.title_lengths[rows],
            counts=self.counts[rows],
            digest=self.digest[rows],
        )


def tokenize(text: Any, title: Any = None) -> Tokens:
    """Split reviews into case-folded words, and count their characters and sentences.

    Parameters
    ----------
    text, title : Arrow array or sequence of str
        A missing value is an empty text.

    Examples
    --------
    >>> tokens = tokenize(["It's GOOD.<br />Caf&eacute; good!"])
    >>> tokens.words.take(tokens.ids).to_pylist()
    ["it's", 'good', 'café', 'good']
    """
    data, byte_offsets = get_string_buffers(text)
    title_data, title_offsets = (
        (data, np.zeros_like(byte_offsets)) if title is None else get_string_buffers(title)
    )
    if len(title_offsets) != len(byte_offsets):
        raise ValueError(
            f"`title` must have {len(byte_offsets) - 1} rows; got {len(title_offsets) - 1}"
        )
    scanner = Scanner(byte_offsets[-1] - byte_offsets[0] + title_offsets[-1] - title_offsets[0])
    ids, offsets, title_lengths, counts = scanner.scan(
        data, byte_offsets, title_data, title_offsets
    )
    word_data, word_offsets, hashes = scanner.get_words()
    return Tokens(
        words=pa.LargeStringArray.from_buffers(
            len(hashes), *map(pa.py_buffer, (word_offsets, word_data))
        ),
        word_hashes=hashes,
        ids=ids.astype(np.uint16 if len(hashes) <= 1 << 16 else np.uint32),
        offsets=offsets,
        title_lengths=title_lengths,
        counts=counts.astype(np.uint16) if counts.max(initial=0) < 1 << 16 else counts,
        digest=hash_byte_strings(data, byte_offsets),
    )


def hash_strings(strings: Any) -> np.ndarray:
    """Return a 64-bit hash of each string, the same on every machine; 0 if missing or empty."""
    return hash_byte_strings(*get_string_buffers(strings))


def get_string_buffers(strings: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the UTF-8 bytes of `strings`, and their int64 offsets of shape (n + 1,)."""
    if not isinstance(strings, pa.Array | pa.ChunkedArray):
        strings = pa.array(strings, pa.large_string(), from_pandas=True)
    if isinstance(strings, pa.ChunkedArray):
        strings = strings.cast(pa.large_string()).combine_chunks()
    if strings.type != pa.large_string():
        strings = strings.cast(pa.large_string())
    if strings.null_count:  # Arrow allows a null to have a non-empty byte range.
        strings = strings.fill_null("")
    if not len(strings):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    _, byte_offsets, data = strings.buffers()
    return (
        np.frombuffer(data, np.uint8),
        np.frombuffer(byte_offsets, np.int64, len(strings) + 1, 8 * strings.offset),
    )
