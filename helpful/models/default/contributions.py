"""The default model's contributions by group, with the item's mean separated from the rest."""

import numpy as np

from helpful.features.reasons import ITEM, REASONS
from helpful.models.default.ensemble import FoldEnsemble

_LOCAL_MEAN_PREFIXES = ("similar_helpfulness", "same_helpfulness", "helpfulness_within")


def compute_group_contributions(
    ensemble: FoldEnsemble, X: np.ndarray, feature_groups: dict[str, str]
) -> np.ndarray:
    """Return the baseline and the contribution of each of REASONS.

    `feature_groups` maps the name of each column of `X` to its group. The means of the votes on an
    item's similar or nearby reviews include the item's mean. So they are first set to that mean
    and credited to the item's record. Their own group gets the change when they are restored.
    """
    names = list(feature_groups)
    groups = np.array([REASONS.index(group) for group in feature_groups.values()])
    is_local = np.array([name.startswith(_LOCAL_MEAN_PREFIXES) for name in names])
    restored = np.where(is_local, X[:, [names.index("item_helpfulness")]], X)
    effects = ensemble.compute_contributions(
        restored, np.where(is_local, REASONS.index(ITEM), groups)
    )
    score = effects.sum(axis=1)
    for group in np.unique(groups[is_local]):
        restored = np.where(is_local & (groups == group), X, restored)
        previous_score, score = score, ensemble.predict(restored)
        effects[:, 1 + group] += score - previous_score
    return effects
