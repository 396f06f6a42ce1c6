import numpy as np

def hash_word_sequences(
    ids: np.ndarray, starts: np.ndarray, stops: np.ndarray, word_hashes: np.ndarray
) -> np.ndarray: ...
