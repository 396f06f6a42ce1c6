from typing import Any

from numpy import ndarray

def count_pairs(
    rows: ndarray, columns: ndarray, n_rows: int, n_columns: int
) -> tuple[ndarray, ndarray, ndarray]: ...
def run_sparse_sweep(
    documents: Any,
    old_topics: ndarray,
    token_rows: ndarray,
    model: Any,
    counted: bool,
    seed: int,
    new_topics: ndarray,
) -> None: ...
