"""A sum of regression trees as flat arrays, which needs no other library to predict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from helpful.errors import InputError
from helpful.persistence.validation import check_array, check_equal, check_type
from helpful.runtime.threads import get_thread_count, map_threads
from helpful.trees import _forest

_ARRAY_DTYPES = {
    "roots": np.int32,
    "left": np.int32,
    "feature": np.int32,
    "threshold": np.float32,
    "missing_left": np.bool_,
    "value": np.float64,
}
_MAX_BATCH_ROWS = 8192
_MIN_ROWS_PER_THREAD = 256
_MIN_ROWS_TO_BIN = 256  # Fewer rows do not repay compiling the small trees.
# Within these limits, each node's contributions are precomputed.
_MAX_TABULATED_GROUPS, _MAX_TABULATED_NODES = 16, 1 << 18


class _KernelLayout(NamedTuple):
    """The nodes as the kernel reads them. A slot is a feature with a direction for NaN."""

    nodes: np.ndarray
    slot_features: np.ndarray
    slot_missing_left: np.ndarray


@dataclass(frozen=True)
class Forest:
    """Trees whose leaf values sum to a prediction. Input is compared as float32.

    Every array except `roots` has shape (n_nodes,), and a child's index exceeds its parent's.
    """

    n_features: int
    roots: np.ndarray
    left: np.ndarray  # The child for `x <= threshold`, or 0 in a leaf. The right one is `left + 1`.
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray  # Whether NaN goes to the left child.
    value: np.ndarray  # A leaf's output, or the mean output of an internal node's subtree.

    @classmethod
    def constant(cls, value: float, n_features: int) -> Forest:
        """Return a forest of one leaf."""
        leaf: dict[str, Any] = {name: np.zeros(1, dtype) for name, dtype in _ARRAY_DTYPES.items()}
        return replace(cls(n_features, **leaf), value=np.array([value], float))

    @classmethod
    def sum(cls, forests: Sequence[Forest]) -> Forest:
        """Return one forest that predicts the sum of `forests`."""
        offsets = np.cumsum([0, *(len(forest.left) for forest in forests[:-1])]).tolist()
        shifted = [
            replace(
                forest,
                roots=forest.roots + offset,
                left=np.where(forest.left > 0, forest.left + offset, 0),
            )
            for forest, offset in zip(forests, offsets, strict=True)
        ]
        arrays = {
            name: np.concatenate([getattr(forest, name) for forest in shifted])
            for name in _ARRAY_DTYPES
        }
        return cls(max(forest.n_features for forest in forests), **arrays)

    def scale_values(self, factor: float) -> Forest:
        """Return a copy whose predictions are multiplied by `factor`."""
        return replace(self, value=self.value * factor)

    def remap_features(self, columns: np.ndarray, n_features: int) -> Forest:
        """Convert a forest that was fitted on `X[:, columns]` to one that reads `X`."""
        feature = np.asarray(columns, np.int32)[self.feature]
        return replace(self, n_features=n_features, feature=feature)

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Return the sum of the trees, of shape (n_rows,), for a dense or sparse matrix."""
        self._check_input_shape(X)
        return self._sum_leaf_values(X, self.value[:, None], n_jobs)[:, 0]

    def contributions(
        self, X: Any, n_jobs: int | None = None, groups: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """Return a baseline, and each feature's additive contribution to each prediction.

        A split contributes the change in `value` from its node to the child taken. `groups` gives
        each feature a group index; the result then has shape (n_rows, n_groups).
        """
        self._check_input_shape(X)
        groups = np.arange(self.n_features) if groups is None else np.asarray(groups)
        check_array("groups", groups, np.integer, (self.n_features,), low=0)
        nodes, slot_features, _ = self._layout
        slot_groups, group_count = groups[slot_features].astype(np.int32), int(groups.max()) + 1
        baseline = float(self.value[self.roots].sum())
        # The methods round differently, so the choice must not depend on the number of rows.
        if group_count <= _MAX_TABULATED_GROUPS and len(nodes) <= _MAX_TABULATED_NODES:
            path_sums = _forest.compute_path_sums(nodes, self.value, slot_groups, group_count)
            return baseline, self._sum_leaf_values(X, path_sums, n_jobs)
        contributions = np.zeros((X.shape[0], group_count))

        def explain_batch(batch: _forest.RowLoader, rows: slice) -> None:
            _forest.add_contributions(
                batch, nodes, self.roots, self.value, slot_groups, contributions[rows]
            )

        self._map_batches(explain_batch, X, n_jobs)
        return baseline, contributions

    def validate_state(self) -> None:
        """Require that every traversal stays inside the arrays and terminates."""
        check_type("n_features", self.n_features, int)
        node_count = len(check_array("value", self.value, np.float64, (None,)))
        shape = (node_count,)
        check_array("roots", self.roots, np.int32, (None,), low=0, high=node_count - 1)
        check_array("left", self.left, np.int32, shape, low=0, high=max(node_count - 2, 0))
        check_array("feature", self.feature, np.int32, shape, low=0, high=self.n_features - 1)
        check_array("missing_left", self.missing_left, np.bool_, shape)
        # A threshold may be infinite, which `check_array` rejects.
        check_type("threshold", self.threshold, np.ndarray)
        check_equal("threshold.dtype", self.threshold.dtype, np.dtype(np.float32))
        check_equal("threshold.shape", self.threshold.shape, shape)
        parents = np.flatnonzero(self.left > 0)
        children = self.left.take(parents)
        if (children <= parents).any():
            raise ValueError("left must be 0 or greater than the index of its node")
        is_referenced = np.zeros(node_count, bool)
        is_referenced[self.roots] = is_referenced[children] = is_referenced[1:][children] = True
        if len(self.roots) + 2 * len(children) != node_count or not is_referenced.all():
            raise ValueError("every node must be either a root or the child of one node")

    def _sum_leaf_values(self, X: Any, values: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Return the sum over each row's leaves of `values`, which has a row for each node."""
        sums = np.zeros((X.shape[0], values.shape[1]))
        small_trees = self._small_trees if len(sums) >= _MIN_ROWS_TO_BIN else None
        arguments = self._layout.nodes, self.roots, values, small_trees

        def add_batch(batch: _forest.RowLoader, rows: slice) -> None:
            _forest.add_leaf_values(batch, *arguments, sums[rows])

        self._map_batches(add_batch, X, n_jobs)
        return sums

    def _check_input_shape(self, X: Any) -> None:
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise InputError(f"`X` must have {self.n_features} columns; got shape {X.shape}")

    def _map_batches(
        self, function: Callable[[_forest.RowLoader, slice], None], X: Any, n_jobs: int | None
    ) -> None:
        """Call `function` on each batch of rows of `X`, in parallel."""
        _, features, missing_left = self._layout
        rows_per_thread = -(-X.shape[0] // get_thread_count(n_jobs))
        batch_size = min(_MAX_BATCH_ROWS, max(_MIN_ROWS_PER_THREAD, rows_per_thread))
        X = X.tocsr() if sparse.issparse(X) else X

        def process_batch(start: int) -> None:
            rows = slice(start, start + batch_size)
            if sparse.issparse(X):
                batch = X[rows].astype(np.float32)
                batch.sum_duplicates()
                function(_forest.SparseLoader(batch, features, missing_left), rows)
            else:
                batch = np.asarray(X[rows], np.float32)
                function(_forest.DenseLoader(batch, features, missing_left), rows)

        map_threads(process_batch, range(0, X.shape[0], batch_size), n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached layouts from pickles."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _small_trees(self) -> _forest.SmallTrees:
        return _forest.SmallTrees(self._layout.nodes, self.roots)

    @cached_property
    def _layout(self) -> _KernelLayout:
        self.validate_state()  # The loader has not validated an unpickled forest.
        return _KernelLayout(*_forest.build_nodes(self))
