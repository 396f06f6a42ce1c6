"""The held-out-votes protocol: rank with some of each review's votes, and score on the rest."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone
lazy from scipy.stats import binom

from helpful.corpus.table import Table
from helpful.corpus.votes import VotedCorpus, Votes
from helpful.errors import InputError
from helpful.evaluation.catalog import (
    add_default_orders,
    create_model,
    is_external_estimator,
    merge_models,
)
from helpful.evaluation.formatting import (
    convert_to_json_data,
    format_number,
    format_table,
    format_with_interval,
)
from helpful.evaluation.orders import Order, compute_vote_orders, convert_scores
from helpful.evaluation.page_metrics import (
    MIN_ITEM_REVIEWS,
    PAGE_METRICS,
    PageScorer,
    compute_page_metrics,
)
from helpful.evaluation.splits import (
    MIN_VOTED_ROWS,
    check_test_size,
    clear_profile_leaks,
    require_votes,
)
from helpful.evaluation.uncertainty import CONFIDENCE, RESAMPLE_COUNT, Interval, interval
from helpful.evaluation.verdict import classify_difference, format_verdict
from helpful.ranking.page import compute_rank_columns
from helpful.runtime.hashing import combine_hashes, draw_seed, hash_to_uniform
from helpful.runtime.progress import report_progress
from helpful.schema import MIN_VOTES

_SIZES_TEMPLATE = """\
Split: {kept_votes:,} votes kept and {held_out_votes:,} held out, on {reviews:,} reviews.
Test: {test_voted:,} reviews. Items with reviews to compare: {test_items:,}."""
_LEGEND_TEMPLATE = """\
Gini: 1 for the order of the held-out votes within each item, and 0 for a random order.
top 5: the held-out {scale} of the first five, on items with {size} or more reviews.
no critical: of those with 10% or more critical reviews, the share with none in the first five.
mix error: the mean difference between the critical share of the first five and the item's.
bias: the mean of blended minus the held-out share, on reviews without a kept vote."""


@dataclass(frozen=True)
class VoteSplit:
    """Hold out each vote independently at random. Row order has no effect.

    Parameters
    ----------
    test_size : float, default=0.75
        The probability that a vote is held out.
    min_votes : int, default=1
        The kept votes that a share needs to be fitted, and the held-out votes that it needs to be
        scored.
    random_state : int, default=0
    """

    name: ClassVar[str] = "held-out-votes"
    test_size: float = 0.75
    min_votes: int = MIN_VOTES
    random_state: int = 0

    def split_votes(self, table: Table, votes: Votes) -> tuple[Votes, Votes]:
        """Return the kept votes and the held-out votes of the rows of `table`.

        Copies and edits of a review share one random draw, so none keeps a vote that another holds
        out.
        """
        check_test_size(self.test_size)
        keys = pd.Series(table.duplicate_key).groupby(table.key, sort=False).transform("min")
        seed = draw_seed(self.random_state)

        def draw_kept_votes(counts: np.ndarray, stream: int) -> np.ndarray:
            rows, kept = np.flatnonzero(counts >= 1), counts * 0
            uniforms = hash_to_uniform(combine_hashes(stream, keys.to_numpy()[rows]), seed)
            kept[rows] = binom.isf(uniforms, np.floor(counts[rows]), 1 - self.test_size)
            return kept

        kept_helpful = draw_kept_votes(votes.helpful, 0)
        held_out_helpful = votes.helpful - kept_helpful
        if votes.total is None:
            return Votes(kept_helpful, None), Votes(held_out_helpful, None)
        kept_total = kept_helpful + draw_kept_votes(votes.total - votes.helpful, 1)
        return Votes(kept_helpful, kept_total), Votes(held_out_helpful, votes.total - kept_total)


@dataclass(frozen=True, repr=False)
class RankingComparison:
    """The result of the held-out-votes protocol. Print it for the verdict and the table.

    The metrics are ``gini``, ``top5``, ``no_critical``, ``mix_error`` and ``bias``. An undefined
    value is NaN.

    Attributes
    ----------
    metrics, intervals : dict
        By model or order and then by metric: its value, and its 95% interval.
    differences, difference_intervals : dict
        The same for each other model's or order's metrics minus those of `reference`.
    outcomes : dict
        By order: whether `reference` "beats" it, "may tie with" it or "loses to" it, by the
        interval of the difference in ``gini``.
    sizes : dict
        ``reviews``, ``kept_votes``, ``held_out_votes``, ``test_voted`` and ``test_items``.
    split : VoteSplit
    target : {"ratio", "count"}
    resampled : {"items", "reviews"}
        The bootstrap's unit: reviews only if under ten items have reviews to compare.
    """

    metrics: dict[str, dict[str, float]]
    intervals: dict[str, dict[str, Interval]]
    differences: dict[str, dict[str, float]]
    difference_intervals: dict[str, dict[str, Interval]]
    outcomes: dict[str, str]
    sizes: dict[str, int]
    split: VoteSplit
    target: str
    resampled: str

    @property
    def reference(self) -> str:
        """The model with which the others are compared: the first."""
        return next(iter(self.metrics))

    @property
    def verdict(self) -> str:
        """The `outcomes` as one sentence."""
        return format_verdict("On held-out votes", self.reference, self.outcomes)

    def to_frame(self) -> pd.DataFrame:
        """Return a row of metrics for each model and order."""
        return pd.DataFrame.from_dict(self.metrics, orient="index").rename_axis("model")

    def to_dict(self) -> dict[str, Any]:
        """Return what ``helpful evaluate --json`` prints. None stands for NaN."""
        models: dict[str, dict[str, Any]] = {
            name: {**values, "intervals": self.intervals[name]}
            for name, values in self.metrics.items()
        }
        for name, differences in self.differences.items():
            models[name]["against_reference"] = {
                "differences": differences,
                "intervals": self.difference_intervals[name],
            }
        return convert_to_json_data(
            {
                "verdict": self.verdict,
                "outcomes": self.outcomes,
                "protocol": self.split.name,
                "settings": asdict(self.split),
                "target": self.target,
                "sizes": self.sizes,
                "confidence": CONFIDENCE,
                "resampled": self.resampled,
                "reference": self.reference,
                "models": models,
            }
        )

    def __repr__(self) -> str:
        return "\n".join(self._format_lines())

    def _format_lines(self) -> Iterator[str]:
        yield self.verdict
        for name in self.outcomes:
            low, high = self.difference_intervals[name]["gini"]
            lead = format_with_interval(-self.differences[name]["gini"], (-high, -low))
            yield f"  Lead in Gini over {name}: {lead}"
        yield ""
        yield from _SIZES_TEMPLATE.format(**self.sizes).splitlines()
        rows = [
            {
                "model": name,
                "Gini": format_with_interval(values["gini"], self.intervals[name]["gini"]),
                "top 5": format_with_interval(values["top5"], self.intervals[name]["top5"]),
                "no critical": format_number(values["no_critical"]),
                "mix error": format_number(values["mix_error"]),
                "bias": format_number(values["bias"]),
            }
            for name, values in self.metrics.items()
        ]
        yield from ("", *format_table(rows), "")
        scale = "helpful share" if self.target == "ratio" else "log1p count"
        yield from _LEGEND_TEMPLATE.format(scale=scale, size=MIN_ITEM_REVIEWS).splitlines()
        if not np.isnan(self.intervals[self.reference]["gini"]).any():
            yield f"In brackets: 95% intervals, from a bootstrap over {self.resampled}."


def compare_rankings(
    voted: VotedCorpus,
    models: Iterable[str] | Mapping[str, Any] = ("default",),
    split: VoteSplit | None = None,
    *,
    n_resamples: int = RESAMPLE_COUNT,
    random_state: int = 0,
    n_jobs: int | None = None,
    **model_params: Any,
) -> RankingComparison:
    """Rank `voted` with the kept votes, and compare the page with the sort orders on the rest.

    `models` is as in `evaluate`, and `model_params` configure the named ones. An estimator is
    cloned and fitted on the kept votes, so its fitted state is neither used nor modified. Raise
    `InputError` if there are too few votes to compare.
    """
    split = split or VoteSplit(random_state=random_state)
    votes = require_votes(voted.votes)
    corpus, _ = clear_profile_leaks(voted)
    kept, held_out = split.split_votes(corpus.table, votes)
    scorer, sizes = _create_scorer(corpus.table, kept, held_out, split.min_votes)
    vote_orders = compute_vote_orders(kept)
    selected = add_default_orders(merge_models(merge_models(models, {}), vote_orders), corpus.table)

    terms, order_names, rankers = {}, [], {}
    for name, model in selected.items():
        if isinstance(model, str):
            model = create_model(model, random_state, n_jobs, **model_params)
        if is_external_estimator(model):
            raise InputError(
                f'`protocol="held-out-votes"` needs an estimator of this library; got {name}'
            )
        if hasattr(model, "fit") and not isinstance(model, Order):
            rankers[name] = clone(model)
            continue
        score = model.predict(corpus) if isinstance(model, Order) else model
        terms[name] = scorer.compute_terms(convert_scores(name, score, len(corpus)))
        order_names.append(name)
    bias_mask = None if kept.total is None else kept.total == 0
    for name in list(rankers):
        columns = compute_rank_columns(
            rankers.pop(name), VotedCorpus(corpus, kept), min_votes=split.min_votes
        )
        terms[name] = scorer.compute_terms(columns["blended"], columns["rank"], bias_mask)

    report_progress("Resampling")
    samples = scorer.resample(terms, n_resamples, random_state, n_jobs)
    values = {name: compute_page_metrics(terms[name]) for name in selected}
    reference, *other_names = selected
    difference_intervals = {
        name: _label_intervals(samples[name] - samples[reference], scorer.confidence)
        for name in other_names
    }
    return RankingComparison(
        metrics={name: _label_values(values[name]) for name in selected},
        intervals={name: _label_intervals(samples[name], scorer.confidence) for name in selected},
        differences={name: _label_values(values[name] - values[reference]) for name in other_names},
        difference_intervals=difference_intervals,
        outcomes={
            name: classify_difference(difference_intervals[name]["gini"])
            for name in order_names
            if name != reference
        },
        sizes=sizes,
        split=split,
        target=votes.kind,
        resampled=scorer.resampled,
    )


def _create_scorer(
    table: Table, kept: Votes, held_out: Votes, min_votes: int
) -> tuple[PageScorer, dict[str, int]]:
    """Return the scorer of the `held_out` votes, and `RankingComparison.sizes`."""
    kept_counts, held_out_counts = (
        np.nan_to_num(votes.helpful if votes.total is None else votes.total)
        for votes in (kept, held_out)
    )
    y, weight = held_out.compute_target(min_votes)
    is_scored = ~np.isnan(y)
    voted_count = (is_scored & (held_out_counts > 0)).sum()
    if voted_count < MIN_VOTED_ROWS:
        raise InputError(
            f"too few voted reviews for the {VoteSplit.name} split: {voted_count:,} of "
            f"{len(table):,} have enough held-out votes, and it needs {MIN_VOTED_ROWS}"
        )
    if held_out.kind == "count":
        scorer = PageScorer(table, np.log1p(y), is_scored.astype(float), by_period=True)
    else:
        scorer = PageScorer(table, y, np.where(is_scored, weight, 0), by_period=False)
    if not scorer.rankable_item_count:
        raise InputError(
            "there is no order to evaluate: no item has two reviews whose held-out votes differ; "
            'try `protocol="random"`'
        )
    return scorer, {
        "reviews": len(table),
        "kept_votes": int(kept_counts.sum()),
        "held_out_votes": int(held_out_counts.sum()),
        "test_voted": int(is_scored.sum()),
        "test_items": scorer.rankable_item_count,
    }


def _label_values(values: np.ndarray) -> dict[str, float]:
    return dict(zip(PAGE_METRICS, values.tolist(), strict=True))


def _label_intervals(samples: np.ndarray, confidence: float) -> dict[str, Interval]:
    return dict(zip(PAGE_METRICS, (interval(row, confidence) for row in samples), strict=True))
