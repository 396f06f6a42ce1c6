from typing import Any

from numpy import ndarray

def decode_chains(
    scores: ndarray,
    dates: ndarray,
    offsets: ndarray,
    priors: Any,
    level_biases: ndarray,
    greedy: bool,
    max_marginals: ndarray | None = None,
) -> ndarray: ...
def decode_queries(
    model: Any, context: Any, histories: Any, priors: Any, queries: Any
) -> ndarray: ...
