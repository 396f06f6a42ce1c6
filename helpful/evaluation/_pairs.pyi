import numpy as np

def count_discordant_pairs(
    order: np.ndarray, codes: np.ndarray, weights: np.ndarray, code_count: int
) -> np.ndarray: ...
