"""Equations 5.1 and 5.2 against ridge regression on the explicit design matrix."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from helpful.models.hmm_lda import regression
from helpful.models.hmm_lda.regression import Basis, Inputs, Regression

RNG = np.random.default_rng(0)
INPUTS = Inputs(RNG.normal(3, 2, (400, 2)), RNG.dirichlet(np.ones(4), 400), RNG.integers(0, 3, 400))
WEIGHT = RNG.uniform(0.2, 3, 400)


def fit_regression(y, kernel="linear", pooled=False, C=0.5):
    return Regression.fit(Basis.fit(INPUTS, kernel), INPUTS, y, WEIGHT, 3, C, pooled)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("C", [0.01, 5])
def test_the_weights_minimise_equation_5_2(pooled, C, monkeypatch):
    monkeypatch.setattr(regression, "_BLOCK_ROWS", 50)
    observed, shares, levels = INPUTS
    y = observed[:, 0] + shares[:, 0] * levels + np.random.default_rng(1).normal(scale=400)
    level, shares = np.eye(3)[levels], shares - shares.mean(axis=0)
    xi = (level[:, :, None] * shares[:, None]).reshape(400, 12)
    scale = regression._LEVEL_SHARE_SCALE if pooled else regression._PAPER_SHARE_SCALE
    X = np.column_stack(
        [
            xi * scale,
            shares * pooled,
            (observed - observed.mean(axis=0)) / observed.std(axis=0),
            level * regression._LEVEL_SCALE,
            np.full(400, regression._INTERCEPT_SCALE),
        ]
    )
    weight, mean = WEIGHT / WEIGHT.mean(), np.average(y, weights=WEIGHT)
    psi = np.linalg.solve((X.T * weight) @ X + np.eye(22) / (2 * C), (X.T * weight) @ (y - mean))
    model = fit_regression(y, pooled=pooled, C=C)
    np.testing.assert_allclose(model.predict(INPUTS), X @ psi + mean, atol=1e-4)
    expected = scale * psi[:12].reshape(3, 4) + psi[12:16]
    np.testing.assert_allclose(model.get_psi(4), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["poly", "rbf"])
def test_nystroem_features_reproduce_the_kernel(kernel):
    basis = Basis.fit(INPUTS, kernel)
    gamma = 0.5 / (basis.landmarks**2).sum(axis=1).mean()
    standardised = basis.standardise(INPUTS)
    if kernel == "poly":
        expected = polynomial_kernel(standardised, basis.landmarks, degree=2, gamma=gamma)
    else:
        expected = rbf_kernel(standardised, basis.landmarks, gamma=gamma)
    mapped = basis.expand(standardised)[:, 7:]
    np.testing.assert_allclose(mapped @ mapped[: len(basis.landmarks)].T, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "low", "high"), [("linear", 0.7, 1.1), ("poly", 0, 0.01), ("rbf", 0, 0.15)]
)
def test_only_a_nonlinear_kernel_learns_a_product(kernel, low, high):
    y = (INPUTS.observed - 3).prod(axis=1)
    assert low < np.mean((fit_regression(y, kernel, C=5).predict(INPUTS) - y) ** 2) / y.var() < high


def test_a_missing_value_is_imputed_by_the_mean():
    model = fit_regression(INPUTS.observed[:, 0])
    missing, average = (
        INPUTS._replace(observed=np.broadcast_to(value, (400, 2)))
        for value in (np.nan, INPUTS.observed.mean(axis=0))
    )
    np.testing.assert_allclose(model.predict(missing), model.predict(average))
