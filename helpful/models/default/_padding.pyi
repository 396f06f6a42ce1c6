import numpy as np

def remove_padding(
    ids: np.ndarray, offsets: np.ndarray, is_unknown: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
