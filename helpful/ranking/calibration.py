"""Parameters of the posterior, estimated from the table that is ranked."""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import minimize_scalar
lazy from scipy.special import betaln, expit, gammaln

# The score is worth between a tenth of a vote and a thousand; without evidence, a few.
_STRENGTH_RANGE, _DEFAULT_STRENGTH, _LOG_STRENGTH_DEVIATION = (0.1, 1000.0), 4.0, 1.0
_NEWTON_STEPS = 8


def fit_correction(
    X: np.ndarray, offset: np.ndarray, y: np.ndarray, weight: np.ndarray, kind: str, penalty: float
) -> np.ndarray:
    """Return the coefficients of a ridge-penalised GLM with an `offset`.

    It is logistic for the `kind` "ratio". For "count" it is a log-linear model whose variance is
    that of a geometric distribution, so that a few reviews with many votes do not dominate.
    """
    coefficients, ridge = np.zeros(X.shape[1]), penalty * np.eye(X.shape[1])
    for _ in range(_NEWTON_STEPS):
        linear = offset + X @ coefficients
        if kind == "ratio":
            mean = expit(linear)
            gradient, curvature = y - mean, mean * (1 - mean)
        else:
            mean = np.exp(linear)
            gradient, curvature = (y - mean) / (1 + mean), (y + 1) * mean / (1 + mean) ** 2
        hessian = X.T @ (X * (weight * curvature)[:, None]) + ridge
        step = np.linalg.solve(hessian, X.T @ (weight * gradient) - penalty * coefficients)
        coefficients += step / max(1, np.abs(step).max())
    return coefficients.round(5)  # The last bits depend on the BLAS.


def estimate_ratio_strength(share: np.ndarray, helpful: np.ndarray, total: np.ndarray) -> float:
    """Return `k` for true shares that are Beta(k * share, k * (1 - share)), with binomial votes."""
    is_informative = total >= 2  # One vote says nothing about the spread.
    share, helpful, total = share[is_informative], helpful[is_informative], total[is_informative]

    def compute_log_likelihoods(k: float) -> np.ndarray:
        up, down = k * share, k * (1 - share)
        return betaln(helpful + up, total - helpful + down) - betaln(up, down)

    return _maximise_strength(compute_log_likelihoods)


def estimate_count_strength(rate: np.ndarray, count: np.ndarray) -> float:
    """Return `k` for true rates that are `rate` times Gamma(k, 1 / k), with Poisson votes."""
    return _maximise_strength(
        lambda k: gammaln(count + k) - gammaln(k) + k * np.log(k) - (count + k) * np.log(rate + k)
    )


def _maximise_strength(compute_log_likelihoods: Callable[[float], np.ndarray]) -> float:
    """Return the mode under a log-normal prior, which decides where there are few votes."""

    def compute_loss(log_k: float) -> float:
        deviation = (log_k - np.log(_DEFAULT_STRENGTH)) / _LOG_STRENGTH_DEVIATION
        return deviation**2 / 2 - compute_log_likelihoods(np.exp(log_k)).sum()

    result = minimize_scalar(compute_loss, bounds=np.log(_STRENGTH_RANGE), options={"xatol": 1e-3})
    return float(f"{np.exp(result.x):.3g}")
