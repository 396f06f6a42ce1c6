import numpy as np

NODE_DTYPE: np.dtype

def map_to_bins(X: np.ndarray, edges: np.ndarray) -> np.ndarray: ...

class Grower:
    def __init__(self, bins: np.ndarray, weight: np.ndarray, seed: int) -> None: ...
    def set_constraints(
        self, column_mask: np.ndarray, min_weight: float, penalty: float
    ) -> None: ...
    def grow_tree(
        self, residual: np.ndarray, start: int, count: int, max_leaves: int, rate: float
    ) -> np.ndarray: ...
