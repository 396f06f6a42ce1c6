from typing import Any

import numpy as np

def build_nodes(forest: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

class RowLoader: ...

class DenseLoader(RowLoader):
    def __init__(self, X: np.ndarray, features: np.ndarray, missing_left: np.ndarray) -> None: ...

class SparseLoader(RowLoader):
    def __init__(self, X: Any, features: np.ndarray, missing_left: np.ndarray) -> None: ...

class SmallTrees:
    def __init__(self, nodes: np.ndarray, roots: np.ndarray) -> None: ...

def add_leaf_values(
    X: RowLoader,
    nodes: np.ndarray,
    roots: np.ndarray,
    values: np.ndarray,
    small_trees: SmallTrees | None,
    out: np.ndarray,
) -> None: ...
def compute_path_sums(
    nodes: np.ndarray, values: np.ndarray, slot_groups: np.ndarray, group_count: int
) -> np.ndarray: ...
def add_contributions(
    X: RowLoader,
    nodes: np.ndarray,
    roots: np.ndarray,
    values: np.ndarray,
    slot_groups: np.ndarray,
    out: np.ndarray,
) -> None: ...
