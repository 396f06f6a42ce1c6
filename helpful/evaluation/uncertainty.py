"""Uncertainty of the metrics: the paired t-test, and a bootstrap over items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit
from sklearn.utils import check_scalar

from helpful.errors import InputError
from helpful.evaluation.metrics import ITEM_METRICS, METRICS, build_scored_rows, check_metric_name
from helpful.evaluation.resamples import ResampledMetrics, RowGroups, ScoredRows
from helpful.ranking.order import PAGE_SIZE
from helpful.runtime.threads import map_threads

type Interval = tuple[float, float]

CONFIDENCE = 0.95
RESAMPLE_COUNT = 500
MIN_ITEMS = 10  # With fewer items, the bootstrap resamples single reviews.
_BATCH_CELLS = 1 << 17  # Rows times resamples, so that a batch's arrays stay in cache.
_MIN_BATCH_SIZE = 8
_FLOAT32_TOLERANCE = 1e-6


def paired_t_test(
    y_true: Any, y_pred: Any, y_other: Any, *, sample_weight: Any = None
) -> tuple[float, float]:
    """Compare two models' squared errors on the same reviews, as Mukherjee and others do.

    The test assumes independent reviews. Those of one item are correlated, so it understates the
    uncertainty that `bootstrap` measures. `sample_weight` multiplies each squared error.

    Returns
    -------
    statistic, p_value : float
        The statistic is negative when `y_pred` has the smaller errors; the test is two-sided.
        Both are NaN when the differences are constant, or the models differ only by rounding.
    """
    predictions = {"y_pred": y_pred, "y_other": y_other}
    rows, other = build_scored_rows(y_true, predictions, None, sample_weight).values()
    differences = rows.weight * ((rows.y - rows.score) ** 2 - (rows.y - other.score) ** 2)
    row_count = len(differences)
    is_same_model = np.allclose(rows.score, other.score, _FLOAT32_TOLERANCE, 0)
    if row_count < 2 or np.ptp(differences) == 0 or is_same_model:
        return np.nan, np.nan
    statistic = differences.mean() / differences.std(ddof=1) * np.sqrt(row_count)
    return float(statistic), float(2 * stdtr(row_count - 1, -abs(statistic)))


def bootstrap(
    y_true: Any,
    predictions: Mapping[str, Any],
    items: Any = None,
    *,
    sample_weight: Any = None,
    metrics: Sequence[str] = METRICS,
    k: int = PAGE_SIZE,
    n_resamples: int = RESAMPLE_COUNT,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> dict[str, dict[str, np.ndarray]]:
    """Compute several models' metrics on the same resamples of the items.

    Pass one result to `interval` for a metric's interval, or the difference of two results for
    that of the difference between two models. With under ten items, single reviews are resampled,
    and the within-item metrics are NaN.

    Parameters
    ----------
    y_true : array-like
        Rows where it is NaN are skipped.
    predictions : dict
        Each model's name and its predictions.
    items : array-like, optional
        Each review's item. A review without one is resampled on its own.
    sample_weight : array-like, optional
    metrics : sequence of str, default=METRICS
    k : int, default=5
        The depth of "ndcg".
    n_resamples : int, default=500
    random_state : int, default=0
    n_jobs : int, optional
        Threads; all cores by default. The result does not depend on it.

    Returns
    -------
    dict
        ``result[model][metric]`` holds one value for each resample.

    Examples
    --------
    >>> y = np.linspace(0, 1, 100)
    >>> samples = bootstrap(y, {"near": y + 0.1, "far": y + 0.2})
    >>> np.round(interval(samples["far"]["mse"] - samples["near"]["mse"]), 2).tolist()
    [0.03, 0.03]
    """
    for metric in metrics:
        check_metric_name(metric)
    models = build_scored_rows(y_true, predictions, items, sample_weight, k)
    if not any(len(rows.y) for rows in models.values()):
        raise InputError("there is no prediction for a voted review to resample")
    metrics_by_model = dict.fromkeys(models, metrics)
    samples = resample_metrics(models, metrics_by_model, n_resamples, random_state, n_jobs)
    return {name: {metric: samples[name][metric] for metric in metrics} for name in models}


def resample_metrics(
    models: Mapping[str, ScoredRows],
    metrics_by_model: Mapping[str, Sequence[str]],
    n_resamples: int,
    random_state: int | None,
    n_jobs: int | None,
) -> dict[str, dict[str, np.ndarray]]:
    """Return each model's `METRICS` in each resample; NaN for those not in `metrics_by_model`."""
    samples = {name: {key: np.full(n_resamples, np.nan) for key in METRICS} for name in models}
    units = next(iter(models.values())).items
    row_count = len(units.codes)
    skipped_metrics: tuple[str, ...] = ()
    if units.count < MIN_ITEMS:
        units, skipped_metrics = RowGroups(np.arange(row_count)), ITEM_METRICS
        models = {name: replace(rows, items=units) for name, rows in models.items()}

    def compute_batch(batch: slice, multiplicities: np.ndarray) -> None:
        for name, rows in models.items():
            resampled = ResampledMetrics(rows, multiplicities)
            for metric in metrics_by_model[name]:
                if metric not in skipped_metrics:
                    samples[name][metric][batch] = resampled.compute_metric(metric)

    for_each_batch(compute_batch, units.count, row_count, n_resamples, random_state, n_jobs)
    return samples


def for_each_batch(
    function: Callable[[slice, np.ndarray], None],
    unit_count: int,
    row_count: int,
    n_resamples: int,
    random_state: int | None,
    n_jobs: int | None,
) -> None:
    """Call `function(batch, multiplicities)` on threads, for each batch of bootstrap resamples.

    `multiplicities` has shape (`unit_count`, batch size). The batch size falls with `row_count`,
    the length of the arrays that `function` allocates.
    """
    seeds = np.random.SeedSequence(random_state).spawn(n_resamples)
    batch_size = max(_MIN_BATCH_SIZE, _BATCH_CELLS // row_count)

    def run_batch(start: int) -> None:
        batch = slice(start, start + batch_size)
        function(
            batch, np.column_stack([_draw_multiplicities(unit_count, s) for s in seeds[batch]])
        )

    map_threads(run_batch, range(0, n_resamples, batch_size), n_jobs)


def check_resampling(k: int, n_resamples: int) -> None:
    """Validate these parameters before any model is fitted."""
    check_scalar(k, "k", Integral, min_val=1)
    check_scalar(n_resamples, "n_resamples", Integral, min_val=0)


def interval(values: np.ndarray, confidence: float = CONFIDENCE) -> Interval:
    """Return the percentile interval of resampled values; NaN if half or more are undefined."""
    defined = values[~np.isnan(values)]
    if 2 * len(defined) <= len(values):
        return np.nan, np.nan
    low, high = np.quantile(defined, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def expand_confidence(unit_count: int) -> float:
    """Return the percentile level whose coverage is near `CONFIDENCE` with `unit_count` units.

    A percentile interval is too narrow on few units. This widens it to Student's t interval.
    """
    degrees_of_freedom = max(unit_count - 1, 1)
    quantile = stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)
    return float(2 * ndtr(quantile * np.sqrt(1 + 1 / degrees_of_freedom)) - 1)


def _draw_multiplicities(unit_count: int, seed: np.random.SeedSequence) -> np.ndarray:
    """Return how often each unit occurs in `unit_count` draws with replacement."""
    indices = np.random.default_rng(seed).integers(unit_count, size=unit_count)
    return np.bincount(indices, minlength=unit_count).astype(float)
