import numpy as np
from scipy.sparse import csr_matrix

LANE_COUNT: int

def multiply_gram(X: csr_matrix, weights: np.ndarray, vectors: np.ndarray) -> np.ndarray: ...
