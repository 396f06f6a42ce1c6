from typing import Any

from numpy import ndarray

LANES: int
TARGETS: tuple[str, ...]

def use_target(name: str) -> None: ...
def allocate_aligned(size: int) -> ndarray: ...
def smooth_counts(
    counts: ndarray, prior: float, sharing: float, weights: ndarray, totals: ndarray
) -> None: ...
def initialize_topics(documents: Any, n_topics: int, seed: int, topics: ndarray) -> None: ...
def count_topics(documents: Any, topics: ndarray, levels: ndarray, counts: ndarray) -> None: ...
def count_document_topics(documents: Any, topics: ndarray, counts: ndarray) -> None: ...
def run_dense_sweep(
    documents: Any,
    old_topics: ndarray,
    levels: ndarray,
    model: Any,
    counted: bool,
    seed: int,
    new_topics: ndarray,
) -> None: ...
def infer_shares(
    documents: Any, levels: ndarray, model: Any, n_iter: int, shares: ndarray
) -> None: ...
def compute_log_likelihoods(
    documents: Any, levels: ndarray, shares: ndarray, model: Any, out: ndarray
) -> None: ...
