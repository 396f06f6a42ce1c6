import numpy as np

WORD_BITS: int

class KeyIndex:
    keys: np.ndarray
    def __init__(self, keys: np.ndarray) -> None: ...

def find_candidates(
    ids: np.ndarray, offsets: np.ndarray, word_indices: np.ndarray, order: int, shorter: KeyIndex
) -> np.ndarray: ...
def count_sorted_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def merge_counts(
    left: np.ndarray, left_counts: np.ndarray, right: np.ndarray, right_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def build_csr(
    ids: np.ndarray,
    offsets: np.ndarray,
    word_indices: np.ndarray,
    low: int,
    high: int,
    terms: KeyIndex,
    weights: np.ndarray,
    sublinear: bool,
    normalise: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
