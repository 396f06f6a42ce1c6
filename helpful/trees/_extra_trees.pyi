import numpy as np

LANES: int

def grow_tree(
    matrix: tuple[np.ndarray, ...],
    y: np.ndarray,
    weight: np.ndarray,
    min_leaf_weight: float,
    max_features: float,
    uniforms: np.ndarray,
    rng_state: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
