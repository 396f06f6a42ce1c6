"""The default model's last stage: a ridge model, boosted trees on its residuals, extra trees."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from helpful.corpus.table import FOLD_COUNT, Table
from helpful.models.default.prior import PRIOR_FEATURES, compute_prior_unit, estimate_mean
from helpful.models.default.ridge import RidgeModel
from helpful.persistence.validation import check_array, check_equal, check_type
from helpful.trees.forest import Forest
from helpful.trees.random_trees import RandomTrees

_LINEAR_SHRINKAGE = 0.8  # Boosting starts from this fraction of the ridge model.
_IMPORTANCE_ROWS = 1000
_MIN_RELIABILITY = 0.2
# The evidence, in reviews of weight 1, at which the residual model and the offset count for half.
_TRUST_EVIDENCE = {"ratio": 15.0, "count": 60.0}
_OFFSET_EVIDENCE = 300.0


@dataclass(frozen=True, eq=False)
class FoldEnsemble:
    """The sum of a linear function and of trees, fitted without one fold."""

    linear: RidgeModel
    forest: Forest
    importances: np.ndarray  # The standard deviation of each column's contribution.

    @classmethod
    def fit(
        cls, X: np.ndarray, rows: Table, names: list[str], target: str, seed: int
    ) -> FoldEnsemble:
        """Fit `rows.y` on `X`, whose rows must be in random order and whose columns have `names`.

        The result is the prior, plus a model of its residuals that weighs more as votes accumulate.
        """
        # A weight is read as a reliability, as that of `compute_vote_weights` is: 1 is exact.
        mean_weight = float(rows.weight.mean(dtype=float)) if len(rows) else 1.0
        reliability = float(np.clip(mean_weight, _MIN_RELIABILITY, 1))
        rows = replace(rows, weight=rows.weight / np.float32(mean_weight))
        is_prior = np.isin(names, list(PRIOR_FEATURES))
        mean_y = estimate_mean(rows.y, reliability * rows.weight, target)
        evidence = reliability * count_evidence(rows, target)
        trust = evidence / (evidence + _TRUST_EVIDENCE[target])
        # With many votes the prior's parts are ordinary features, and the offset fades.
        offset = is_prior * compute_prior_unit(mean_y, target) / (1 + evidence / _OFFSET_EVIDENCE)
        if trust:
            residuals = rows.y - mean_y - np.einsum("ij,j->i", X[:, is_prior], offset[is_prior])
            # Given the calendar date, the ridge model would extrapolate a trend, and the extra
            # trees would overfit the latest weeks. Only boosting reads it.
            is_stationary = np.array(names) != "date"
            rows = replace(rows, y=residuals)
            linear, forest = _fit_residuals(X, rows, is_stationary, reliability, seed)
        else:
            zeros = np.zeros(len(names), np.float32)
            linear = RidgeModel(zeros, zeros, 0.0, zeros, np.stack([zeros, zeros]))
            forest = Forest.constant(0, len(names))
        linear = linear.multiply(trust).add_terms(mean_y, offset)
        ensemble = cls(linear, forest.scale_values(trust), np.zeros(len(names)))
        if not len(X):
            return replace(ensemble, importances=is_prior.astype(float))
        effects = ensemble.compute_contributions(X[:_IMPORTANCE_ROWS], np.arange(len(names)))
        return replace(ensemble, importances=effects[:, 1:].std(axis=0))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.linear.predict(X) + self.forest.predict(X, 1)

    def compute_contributions(self, X: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return, for each row, the baseline and then the contribution of each group of columns."""
        baseline, effects = self.forest.contributions(X, 1, groups)
        entries = self.linear.coefficients.astype(float), (groups, np.arange(len(groups)))
        effects += (csr_array(entries) @ self.linear.standardise(X).T).T
        return np.column_stack([np.full(len(X), baseline + self.linear.intercept), effects])

    def validate_state(self) -> None:
        check_type("linear", self.linear, RidgeModel)
        check_type("forest", self.forest, Forest)
        check_equal("linear's column count", len(self.linear.centre), self.forest.n_features)
        check_array("importances", self.importances, np.floating, (self.forest.n_features,))


def count_evidence(rows: Table, target: str) -> float:
    """Return the total weight of the rows that have a vote. A count of 0 is no evidence."""
    return float(rows.weight[rows.y > 0 if target == "count" else slice(None)].sum(dtype=float))


def _fit_residuals(
    X: np.ndarray, rows: Table, is_stationary: np.ndarray, reliability: float, seed: int
) -> tuple[RidgeModel, Forest]:
    """Return the linear part and the trees. Only boosting reads non-stationary columns.

    Noisier targets get a lower rate and larger leaves, which keeps a refit's order stable.
    """
    row_count, leaf_factor = len(rows), reliability**-0.7
    (linear,) = RidgeModel.fit_folds(X, rows, np.ones((1, FOLD_COUNT), bool), is_stationary)
    linear = replace(linear, coefficients=linear.coefficients * _LINEAR_SHRINKAGE)
    trees = RandomTrees(X, rows.weight, seed)
    boosted = trees.fit_boosted(
        rows.y - linear.predict(X),
        count=int(np.clip(20_000 / row_count**0.5, 150, 200)),
        rate=min(0.12, 0.06 * (row_count / 5000) ** 0.25) * min(1, 1.15 * reliability),
        leaves=int(np.clip(0.75 * row_count**0.35, 4, 63)),
        min_leaf=int(leaf_factor * np.clip(row_count**0.5 / 4, 3, 40)),
        penalty=20 / reliability**1.6,
    )
    min_leaf = int(leaf_factor * np.clip(row_count**0.5 / 8, 3, 12))
    extra = trees.fit_averaged(rows.y, is_stationary, count=24, min_leaf=min_leaf, rows_each=12_000)
    # Extra trees have the lower variance, so they weigh more on small tables.
    extra_weight = float(np.clip(0.3 * (5000 / row_count) ** 0.2, 0.3, 0.6))
    boosted_weight = 1 - extra_weight
    return linear.multiply(boosted_weight), Forest.sum(
        [boosted.scale_values(boosted_weight), extra.scale_values(extra_weight)]
    )
