"""Reduction of a term matrix by LASSO or randomised PCA (Kumar and Upadhyay, 5.2)."""

import numpy as np
lazy from scipy.linalg import lu, qr, svd
lazy from scipy.sparse import csc_matrix, csr_matrix
lazy from sklearn.linear_model import Lasso

# The regularisation path, as fractions of the smallest penalty that selects no column.
_RELATIVE_PENALTIES = np.geomspace(1, 0.001, 31)
_EARLY_STOPPING_ROUNDS = 3
_OVERSAMPLE_COUNT = 10
_POWER_ITERATIONS = 5


def scale_columns(matrix: csr_matrix) -> csc_matrix:
    """Scale each column to unit variance, as glmnet does, so that all are penalised equally."""
    scaled = matrix.astype(float).tocsc()
    mean, mean_square = (np.ravel(values.mean(axis=0)) for values in (scaled, scaled.power(2)))
    variance = mean_square - mean**2
    scale = np.sqrt(np.where(variance > 1e-9 * mean_square, variance, np.inf))
    scaled.data /= np.repeat(scale, np.diff(scaled.indptr))
    return scaled


def fit_lasso(
    matrix: csc_matrix, y: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the coefficients and intercept at the penalty with the lowest error over `fold`.

    All folds follow the regularisation path together, with early stopping on their total error.
    """
    mean = np.average(y, weights=weight)
    max_penalty = np.abs(matrix.T @ (weight * (y - mean))).max() / weight.sum()
    folds = np.unique(fold)
    if len(folds) < 2 or np.ptp(y) == 0 or max_penalty == 0:
        return np.zeros(matrix.shape[1]), mean
    # Validation rows get zero weight, so that all folds share one matrix.
    models = [Lasso(warm_start=True, copy_X=False, tol=1e-3) for _ in folds]
    penalties = max_penalty * _RELATIVE_PENALTIES
    errors: list[float] = []
    for penalty in penalties:
        predictions = np.empty(len(y))
        for is_validation, model in zip(folds[:, None] == fold, models, strict=True):
            model.set_params(alpha=penalty).fit(matrix, y, weight * ~is_validation)
            predictions[is_validation] = model.predict(matrix)[is_validation]
        errors.append(weight @ (y - predictions) ** 2)
        if len(errors) - np.argmin(errors) > _EARLY_STOPPING_ROUNDS:
            break
    final_model = models[0].set_params(alpha=penalties[np.argmin(errors)]).fit(matrix, y, weight)
    return final_model.coef_, final_model.intercept_


def compute_principal_axes(
    matrix: csr_matrix, axis_count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column means, and the leading principal axes as the columns of a matrix.

    This is the randomised subspace iteration of Halko, Martinsson and Tropp. scikit-learn's needs a
    dense matrix; here the mean is subtracted inside each product, so `matrix` stays sparse.
    """
    mean = np.ravel(matrix.astype(float).mean(axis=0)).astype(np.float32)
    shape = (matrix.shape[0], min(axis_count + _OVERSAMPLE_COUNT, *matrix.shape))
    scores = np.random.default_rng(seed).standard_normal(shape, np.float32)
    for iteration in range(1, _POWER_ITERATIONS + 1):
        basis = matrix.T @ scores - np.outer(mean, scores.sum(axis=0))
        # Only the last basis must be orthonormal; LU conditions the others at a lower cost.
        is_last = iteration == _POWER_ITERATIONS
        basis = qr(basis, mode="economic")[0] if is_last else lu(basis, permute_l=True)[0]
        scores = matrix @ basis - mean @ basis
    axes = basis @ svd(scores, full_matrices=False)[2][:axis_count].T
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return mean, np.ascontiguousarray(axes * signs)
