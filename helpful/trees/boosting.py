"""The only LightGBM driver: it trains boosted trees and converts them to a `Forest`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
lazy import lightgbm

from helpful.runtime.threads import map_in_pool, raise_if_cancelled
from helpful.trees.forest import Forest

# These make the trees independent of the thread count.
_FIXED_PARAMETERS = {"deterministic": True, "force_col_wise": True, "verbose": -1}
_FLOAT32_MAX = np.finfo(np.float32).max

_active_thread_counts: list[int] = []  # One entry for each booster in training; all are equal.
_thread_count_lock = Lock()


class BoostingResult(NamedTuple):
    forest: Forest
    gains: np.ndarray  # The total gain of each column's splits.
    tree_count: int  # With early stopping, the best iteration.


def fit_boosted_trees(
    X: Any,
    y: np.ndarray,
    weight: np.ndarray,
    max_trees: int,
    *,
    thread_count: int,
    validation_mask: np.ndarray | None = None,
    early_stopping_rounds: int = 20,
    callbacks: Sequence[Callable] = (),
    **parameters: Any,
) -> BoostingResult:
    """Fit up to `max_trees` trees with LightGBM's `parameters` and `callbacks`.

    Rows where `validation_mask` is true are not trained on. Training stops once their error has
    not improved for `early_stopping_rounds`, and the result is that of the best iteration.
    """
    # LightGBM stores y as float32, so a large mean would lose its differences to rounding.
    y_mean = np.average(y, weights=weight)
    X = sparse.csr_matrix(X) if sparse.issparse(X) else X

    def train_booster(all_parameters: dict[str, Any]) -> BoostingResult:
        dataset = lightgbm.Dataset(X, y - y_mean, weight=weight, params=all_parameters)
        validation_sets: list[Any] = []
        all_callbacks: list[Callable] = [raise_if_cancelled, *callbacks]
        if validation_mask is not None:
            dataset, *validation_sets = (
                dataset.subset(np.flatnonzero(mask).tolist())
                for mask in (~validation_mask, validation_mask)
            )
            all_callbacks.append(lightgbm.early_stopping(early_stopping_rounds, verbose=False))
        booster = lightgbm.train(
            all_parameters,
            dataset,
            max_trees,
            validation_sets,
            keep_training_booster=True,
            callbacks=all_callbacks,
        )
        trees = convert_booster(booster)
        forest = Forest.sum([Forest.constant(y_mean, X.shape[1]), trees])
        return BoostingResult(forest, booster.feature_importance("gain"), len(trees.roots))

    with _share_thread_count(thread_count) as shared_count:
        # OpenMP's threads exit with the thread that started them. Otherwise a forked child hangs.
        all_parameters = parameters | _FIXED_PARAMETERS | {"num_threads": shared_count}
        (result,) = map_in_pool(train_booster, [all_parameters], 1)
    return result


def convert_booster(booster: Any) -> Forest:
    """Return the raw score of a `lightgbm.Booster` with one output and numerical splits."""
    model = booster.dump_model()
    if model["num_tree_per_iteration"] != 1 or model["average_output"]:
        raise ValueError("`booster` must be a sum of trees with one output")
    nodes = [tree["tree_structure"] for tree in model["tree_info"]]
    roots = np.arange(len(nodes), dtype=np.int32)
    records = []
    for node in nodes:  # Breadth-first: the list grows during the loop.
        if "leaf_coeff" in node or node.get("missing_type") == "Zero" or "==" in node.values():
            raise ValueError("`booster` must have only numerical splits and constant leaves")
        if "leaf_value" in node:
            records.append((0, 0, 0.0, False, node["leaf_value"]))
            continue
        threshold = node["threshold"]
        # A feature that had no NaN in training treats NaN as zero.
        missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        records.append(
            (len(nodes), node["split_feature"], threshold, missing_left, node["internal_value"])
        )
        nodes += node["left_child"], node["right_child"]
    left, feature, threshold, missing_left, value = zip(*records, strict=True)
    return Forest(
        n_features=model["max_feature_idx"] + 1,
        roots=roots,
        left=np.array(left, np.int32),
        feature=np.array(feature, np.int32),
        threshold=round_down_to_float32(np.array(threshold, float)),
        missing_left=np.array(missing_left, bool),
        value=np.array(value, float),
    )


def round_down_to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Round towards minus infinity, which preserves `x <= threshold` for every float32 `x`."""
    rounded = thresholds.clip(-_FLOAT32_MAX, _FLOAT32_MAX).astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, -_FLOAT32_MAX), rounded)


@contextmanager
def _share_thread_count(requested_count: int) -> Iterator[int]:
    """Yield the thread count of the boosters in training, or `requested_count` if there are none.

    LightGBM keeps its thread count in a process-wide variable and sizes its buffers by it, so
    concurrent boosters must agree. The trees do not depend on the count.
    """
    with _thread_count_lock:
        thread_count = _active_thread_counts[0] if _active_thread_counts else requested_count
        _active_thread_counts.append(thread_count)
    try:
        yield thread_count
    finally:
        with _thread_count_lock:
            _active_thread_counts.pop()
