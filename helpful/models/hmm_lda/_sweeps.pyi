from typing import Any

from numpy import ndarray

def score_assignments(
    documents: Any,
    facets: ndarray,
    levels: ndarray,
    counts: ndarray,
    totals: ndarray,
    theta: ndarray,
    word_prior: float,
) -> ndarray: ...
