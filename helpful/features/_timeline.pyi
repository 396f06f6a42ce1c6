import numpy as np

def search_ranges(
    times: np.ndarray, starts: np.ndarray, stops: np.ndarray, queries: np.ndarray
) -> np.ndarray: ...
def sum_nearby_votes(
    votes: np.ndarray,
    starts: np.ndarray,
    middles: np.ndarray,
    stops: np.ndarray,
    ranks: np.ndarray,
    ratings: np.ndarray,
    excluded_folds: np.ndarray,
) -> np.ndarray: ...
