"""Importances of feature groups and of single features."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from helpful.corpus.encoding import Corpus
from helpful.explain.inputs import encode_with_target, sample_reviews
from helpful.features.reasons import REASONS
from helpful.models.base import ReviewRegressor
from helpful.models.explanation import compute_clipped_contributions

MAX_SAMPLE_ROWS = 5000


def compute_sample_contributions(model: ReviewRegressor, X: Any) -> tuple[Corpus, pd.DataFrame]:
    """Return a sample of `X`, and each feature group's contribution to its out-of-fold scores."""
    corpus = sample_reviews(encode_with_target(model, X).corpus, MAX_SAMPLE_ROWS)
    contributions = compute_clipped_contributions(model, corpus, True)[:, 1:]
    return corpus, pd.DataFrame(contributions, columns=REASONS)


def reason_importances(model: ReviewRegressor, X: Any) -> pd.DataFrame:
    """Return the mean absolute contribution of each group of `model.explain`, in descending order.

    The index is ``reason`` and the column ``importance``. At most 5,000 reviews are read.
    """
    return compute_reason_importances(compute_sample_contributions(model, X)[1])


def compute_reason_importances(group_contributions: pd.DataFrame) -> pd.DataFrame:
    """Return the frame of `reason_importances` from precomputed contributions."""
    importances = group_contributions.abs().mean().to_numpy()
    return _build_sorted_frame(importances, group_contributions.columns, "reason")


def feature_importances(model: ReviewRegressor, X: Any = None) -> pd.DataFrame:
    """Return each feature's share of the total importance, in descending order.

    The index is ``feature`` and the column ``importance``. A tree model needs no `X`. The HMM-LDA
    has no trees, so its features are the groups of `reason_importances` on `X`.
    """
    check_is_fitted(model)
    if hasattr(model, "feature_importances_"):
        tree_model: Any = model
        importances, names = np.asarray(tree_model.feature_importances_), tree_model.feature_names_
    elif X is None:
        raise ValueError(f"`X` is required for a {type(model).__name__}, which has no trees")
    else:
        groups = reason_importances(model, X)
        importances, names = groups["importance"].to_numpy(), groups.index
    return _build_sorted_frame(importances / (importances.sum() or 1), names, "feature")


def _build_sorted_frame(importances: np.ndarray, names: Any, index_name: str) -> pd.DataFrame:
    frame = pd.DataFrame({"importance": importances}, pd.Index(list(names), name=index_name))
    return frame.sort_values("importance", ascending=False, kind="stable")
