"""The result of evaluating models on held-out reviews, as data and as text."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpful.evaluation.formatting import (
    convert_to_json_data,
    format_number,
    format_p_value,
    format_table,
    format_with_interval,
)
from helpful.evaluation.metrics import METRICS, ORDER_METRICS, build_scored_rows
from helpful.evaluation.resamples import ResampledMetrics
from helpful.evaluation.splits import Split
from helpful.evaluation.uncertainty import (
    CONFIDENCE,
    MIN_ITEMS,
    Interval,
    interval,
    paired_t_test,
    resample_metrics,
)
from helpful.evaluation.verdict import classify_difference, format_verdict


@dataclass(frozen=True)
class ModelPredictions:
    """One model's scores for the voted test reviews."""

    scores: np.ndarray
    is_order: bool
    fit_seconds: float
    predict_seconds: float


@dataclass(frozen=True)
class Comparison:
    """One model against the reference. Every value is this model's minus the reference's."""

    t_statistic: float  # Of the paired t-test on squared errors.
    p_value: float
    differences: dict[str, float]
    intervals: dict[str, Interval]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of `evaluate` on held-out reviews. Print it for the verdict and the tables.

    An undefined value, such as the MSE of an order, is NaN. For counts, MSE, the squared
    correlation and the t-test are computed on ``log1p``, so that outliers do not dominate them.

    Attributes
    ----------
    metrics, intervals : dict
        By model and then by metric: its value, and its 95% interval.
    comparisons : dict of Comparison
        By model: each metric's difference from `reference`, its interval, and the paired t-test.
    seconds : dict
        By model: ``fit_seconds`` and ``predict_seconds``, excluding tokenisation.
    predictions : DataFrame
        The voted test reviews, indexed by row position: ``helpfulness``, its ``weight`` if the
        metrics are weighted, and each model's score.
    sizes : dict
        ``reviews``, ``train``, ``train_voted``, ``test``, ``test_voted`` and ``test_items``.
    split : splitter
    target : {"ratio", "count"}
    k : int
        The depth of NDCG.
    resampled : {"items", "reviews"}
        The bootstrap's unit: reviews only if there are under ten items.
    """

    metrics: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, Interval]]
    comparisons: dict[str, Comparison]
    seconds: dict[str, dict[str, float]]
    predictions: pd.DataFrame
    sizes: dict[str, int]
    split: Split
    target: str
    k: int
    resampled: str

    @classmethod
    def from_predictions(
        cls,
        targets: pd.DataFrame,
        items: np.ndarray,
        predictions: Mapping[str, ModelPredictions],
        *,
        split: Split,
        target: str,
        sizes: dict[str, int],
        k: int,
        **resampling: Any,
    ) -> Evaluation:
        """Compute the metrics. `targets` has ``helpfulness`` and, optionally, ``weight``."""
        scores = {name: model.scores for name, model in predictions.items()}
        weight, log = targets.get("weight"), target == "count"
        models = build_scored_rows(targets["helpfulness"], scores, items, weight, k, log)
        metrics_by_model = {
            name: ORDER_METRICS if model.is_order else METRICS
            for name, model in predictions.items()
        }
        metrics = {name: dict.fromkeys(METRICS, np.nan) for name in models}
        for name, rows in models.items():
            original = ResampledMetrics(rows)
            for metric in metrics_by_model[name]:
                metrics[name][metric] = float(original.compute_metric(metric)[0])
        samples = resample_metrics(models, metrics_by_model, **resampling)
        reference, *other_names = models

        def compare_with_reference(name: str) -> Comparison:
            t_test = np.nan, np.nan
            if not (predictions[name].is_order or predictions[reference].is_order):
                reference_scores = models[reference].values[1]
                t_test = paired_t_test(*models[name].values, reference_scores, sample_weight=weight)
            return Comparison(
                *t_test,
                {key: metrics[name][key] - metrics[reference][key] for key in METRICS},
                {key: interval(samples[name][key] - samples[reference][key]) for key in METRICS},
            )

        return cls(
            metrics=metrics,
            intervals={
                name: {key: interval(samples[name][key]) for key in METRICS} for name in models
            },
            comparisons={name: compare_with_reference(name) for name in other_names},
            seconds={
                name: {"fit_seconds": model.fit_seconds, "predict_seconds": model.predict_seconds}
                for name, model in predictions.items()
            },
            predictions=targets.assign(**scores),
            sizes=sizes,
            split=split,
            target=target,
            k=k,
            resampled="items" if models[reference].items.count >= MIN_ITEMS else "reviews",
        )

    @property
    def reference(self) -> str:
        """The model with which the others are compared: the first."""
        return next(iter(self.metrics))

    @property
    def outcomes(self) -> dict[str, str]:
        """By order: whether `reference` "beats" it, "may tie with" it or "loses to" it."""
        return {
            name: classify_difference(comparison.intervals[self._verdict_metric])
            for name, comparison in self.comparisons.items()
            if np.isnan(self.metrics[name]["mse"])
        }

    @property
    def verdict(self) -> str:
        """The `outcomes` as one sentence."""
        scope = "all" if self._verdict_metric == "spearman" else "each item's"
        return format_verdict(f"At ordering {scope} test reviews", self.reference, self.outcomes)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each model, with its metrics and times."""
        rows = {name: values | self.seconds[name] for name, values in self.metrics.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")

    def to_dict(self) -> dict[str, Any]:
        """Return what ``helpful evaluate --json`` prints. None stands for NaN."""
        models: dict[str, dict[str, Any]] = {
            name: {**values, **self.seconds[name], "intervals": self.intervals[name]}
            for name, values in self.metrics.items()
        }
        for name, comparison in self.comparisons.items():
            models[name]["against_reference"] = asdict(comparison)
        settings = vars(self.split).items()
        return convert_to_json_data(
            {
                "verdict": self.verdict,
                "outcomes": self.outcomes,
                "protocol": self.split.name,
                "settings": {
                    key: value for key, value in settings if isinstance(value, int | float)
                },
                "target": self.target,
                "weighted": "weight" in self.predictions,
                "sizes": self.sizes,
                "k": self.k,
                "confidence": CONFIDENCE,
                "resampled": self.resampled,
                "reference": self.reference,
                "models": models,
            }
        )

    def __repr__(self) -> str:
        return "\n".join(self._format_lines())

    @property
    def _verdict_metric(self) -> str:
        """The within-item correlation if it has an interval, and otherwise the overall one."""
        low, _ = self.intervals[self.reference]["within_item_spearman"]
        return "spearman" if np.isnan(low) else "within_item_spearman"

    def _format_lines(self) -> Iterator[str]:
        yield self.verdict
        for name in self.outcomes:
            comparison, metric = self.comparisons[name], self._verdict_metric
            low, high = comparison.intervals[metric]
            lead = format_with_interval(-comparison.differences[metric], (-high, -low))
            yield f"  Lead in Spearman over {name}: {lead}"
        yield from ("", *self._format_sizes(), "")
        if error_rows := self._build_error_rows():
            yield (
                "Predicting the share of helpful votes"
                if self.target == "ratio"
                else "Predicting the count of helpful votes (MSE and corr² are of log1p)"
            )
            yield from (*format_table(error_rows), "")
        yield from ("Ordering the reviews", *format_table(self._build_order_rows()), "")
        if "weight" in self.predictions:
            yield "A share of n votes weighs n / (n + 4)."
        if not np.isnan([list(values.values()) for values in self.intervals.values()]).all():
            yield f"In brackets: 95% intervals, from a bootstrap over {self.resampled}."
        if len(error_rows) > 1:
            yield f"p: the paired t-test of squared errors against {self.reference}."

    def _format_sizes(self) -> Iterator[str]:
        sizes, min_votes = self.sizes, self.split.min_votes
        train_threshold, test_threshold = (
            "a count" if self.target == "count" else f"{count} or more votes"
            for count in (getattr(self.split, "min_train_votes", min_votes), min_votes)
        )
        unused_count = sizes["reviews"] - sizes["train"] - sizes["test"]
        unused = f"; {unused_count:,} are on neither side" if unused_count else ""
        item_count = sizes["test_items"]
        items = f", on {item_count:,} item{'s' * (item_count > 1)}" if item_count else ""
        yield f"Split: {self.split.name}, of {sizes['reviews']:,} reviews{unused}."
        yield f"Train: {sizes['train']:,} reviews, {sizes['train_voted']:,} with {train_threshold}."
        yield (
            f"Test: {sizes['test']:,} reviews, scored on the {sizes['test_voted']:,} "
            f"with {test_threshold}{items}."
        )

    def _build_error_rows(self) -> list[dict[str, str]]:
        p_values = {name: comparison.p_value for name, comparison in self.comparisons.items()}
        return [
            {
                "model": name,
                "MSE": format_with_interval(values["mse"], self.intervals[name]["mse"], 4),
                "RMSLE": format_number(values["rmsle"], 4),
                "corr²": format_number(values["squared_correlation"]),
                "p": format_p_value(p_values.get(name, np.nan)),
                "fit (s)": format_number(self.seconds[name]["fit_seconds"], 2),
            }
            for name, values in self.metrics.items()
            if not np.isnan(values["mse"])
        ]

    def _build_order_rows(self) -> list[dict[str, str]]:
        return [
            {
                "model": name,
                "Spearman": format_number(values["spearman"]),
                "Kendall": format_number(values["kendall"]),
                "lift": format_number(values["decile_lift"], 2),
                "Gini": format_number(values["normalised_gini"]),
                "Spearman within items": format_with_interval(
                    values["within_item_spearman"], self.intervals[name]["within_item_spearman"]
                ),
                f"NDCG@{self.k}": format_number(values["ndcg"]),
            }
            for name, values in self.metrics.items()
        ]
