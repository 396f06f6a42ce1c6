import numpy as np

WORD_DTYPE: np.dtype
SUMS: tuple[str, ...]

def count_syllables(data: np.ndarray, byte_offsets: np.ndarray) -> np.ndarray: ...
def compute_profiles(
    ids: np.ndarray,
    offsets: np.ndarray,
    title_lengths: np.ndarray,
    words: np.ndarray,
    context_rules: np.ndarray,
) -> np.ndarray: ...
