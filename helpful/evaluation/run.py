"""`evaluate`: compare models and sort orders on held-out reviews or held-out votes."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from narwhals.dependencies import is_into_dataframe

from helpful.corpus.frames import get_extra_features
from helpful.corpus.votes import encode_voted
from helpful.errors import InputError
from helpful.evaluation.catalog import (
    BASELINES,
    add_default_orders,
    is_external_estimator,
    merge_models,
)
from helpful.evaluation.held_out_votes import RankingComparison, VoteSplit, compare_rankings
from helpful.evaluation.metrics import encode_item_hashes
from helpful.evaluation.result import Evaluation
from helpful.evaluation.split_evaluator import SplitEvaluator
from helpful.evaluation.splits import (
    LatestPerUserSplit,
    RandomSplit,
    Split,
    TimeSplit,
)
from helpful.evaluation.uncertainty import RESAMPLE_COUNT, check_resampling
from helpful.models.registry import REGRESSORS
from helpful.ranking.order import PAGE_SIZE
from helpful.runtime.progress import report_progress

PROTOCOLS: dict[str, Any] = {
    cls.name: cls for cls in (TimeSplit, RandomSplit, LatestPerUserSplit, VoteSplit)
}


def evaluate(
    reviews: Any,
    models: Iterable[str] | Mapping[str, Any] | None = None,
    protocol: str | Split | VoteSplit = "time",
    *,
    add: Mapping[str, Any] | None = None,
    min_votes: int | None = None,
    extra_features: Sequence[str] | None = None,
    as_of: Any = None,
    context: bool = True,
    weighted: bool = True,
    k: int = PAGE_SIZE,
    n_resamples: int = RESAMPLE_COUNT,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Evaluation | RankingComparison:
    """Fit models on part of a table's votes, and compare them with sort orders on the rest.

    The text is tokenised once for all of this library's models, which are fitted as in
    ``helpful fit``.

    Parameters
    ----------
    reviews : DataFrame or iterator of DataFrames
        Reviews with ``helpful_votes`` and, optionally, ``total_votes``.
    models : list of str or dict, optional
        Names from `MODELS`, or a dict from display names to such names, estimators or scores. By
        default all, or "default" for "held-out-votes". The first is the reference, and the sort
        orders are always appended. An estimator is cloned. One from another library receives the
        frame's voted rows (all, if it accepts NaN in `y`), without any column that reveals their
        votes. Scores, one for each review, are evaluated as an order, with the highest first and
        NaN last.
    protocol : {"time", "random", "latest-per-user", "held-out-votes"} or splitter, default="time"
        Pass a `TimeSplit`, `RandomSplit`, `LatestPerUserSplit` or `VoteSplit` to configure it.
    add : dict, optional
        More models, as for `models`, to append to those.
    min_votes : int, optional
        For a named protocol: the votes that a share needs to be fitted or scored. The default is 1,
        except that "latest-per-user" needs 5 to score and 20 to fit.
    extra_features : list of str, optional
        Columns to use as features, in the named models that take this parameter.
    as_of : date or str, optional
        The day on which the votes were counted, for the named models that take this parameter.
    context : bool, default=True
        Add the test reviews' ratings, dates and text to each model's context, as
        ``helpful predict`` does. Their votes are never added.
    weighted : bool, default=True
        Weight a share of ``n`` votes by ``n / (n + 4)``, in the fits and in the metrics. The
        metrics of "latest-per-user" are never weighted.
    k : int, default=5
        The depth of NDCG.
    n_resamples : int, default=500
        Bootstrap resamples for the intervals; 0 for none.
    random_state : int, default=0
        Seeds the named models, a named protocol and the bootstrap.
    n_jobs : int, optional
        Threads for the named models; all cores by default. With up to 250,000 training reviews,
        three or more of them are fitted concurrently, so their times are for one core.

    Returns
    -------
    Evaluation or RankingComparison
        The latter for "held-out-votes", to which `context`, `weighted` and `k` do not apply.

    Examples
    --------
    >>> import helpful
    >>> reviews = helpful.datasets.make_reviews(1000)
    >>> result = evaluate(reviews, ["lu-2010", "mean"])
    >>> result.metrics["lu-2010"]["mse"] < result.metrics["mean"]["mse"]
    True
    """
    check_resampling(k, n_resamples)
    split = _resolve_protocol(protocol, min_votes, random_state)
    if models is None:
        models = ["default"] if isinstance(split, VoteSplit) else [*REGRESSORS, *BASELINES]
    selected = merge_models(models, add or {})
    if any(map(is_external_estimator, selected.values())) and not is_into_dataframe(reviews):
        raise InputError("an estimator from another library needs `reviews` as one in-memory frame")
    model_params = {"extra_features": extra_features, "as_of": as_of}
    features = [name for model in selected.values() for name in get_extra_features(model)]
    voted = encode_voted(reviews, n_jobs, list(dict.fromkeys([*(extra_features or ()), *features])))
    resampling: dict[str, Any] = {
        "n_resamples": n_resamples,
        "random_state": random_state,
        "n_jobs": n_jobs,
    }
    if isinstance(split, VoteSplit):
        return compare_rankings(voted, selected, split, **resampling, **model_params)

    table = voted.corpus.table
    selected = add_default_orders(selected, table)
    evaluator = SplitEvaluator(reviews, voted, split, context, weighted)
    predictions = {}
    report_progress("Fitting the models", 0, len(selected))
    results = evaluator.run_models(selected, n_jobs, random_state=random_state, **model_params)
    for name, model_predictions in results:
        predictions[name] = model_predictions
        report_progress("Fitting the models", len(predictions), len(selected))
    report_progress("Resampling")
    rows = np.flatnonzero(evaluator.is_scored)
    targets = pd.DataFrame({"helpfulness": evaluator.y[rows]}, rows)
    if evaluator.weight is not None and split.has_weighted_metrics:
        targets["weight"] = evaluator.weight[rows]
    return Evaluation.from_predictions(
        targets,
        encode_item_hashes(table.item[rows]),
        {name: predictions[name] for name in selected},
        split=split,
        target=evaluator.target,
        sizes=evaluator.count_rows(),
        k=k,
        **resampling,
    )


def _resolve_protocol(
    protocol: str | Split | VoteSplit, min_votes: int | None, random_state: int
) -> Split | VoteSplit:
    if isinstance(protocol, Split | VoteSplit):
        if min_votes is not None:
            raise ValueError("`min_votes` applies to a named `protocol`; pass it to the splitter")
        return protocol
    return create_split(protocol, random_state, min_votes=min_votes)


def create_split(protocol: str, random_state: int = 0, **params: Any) -> Split | VoteSplit:
    """Return the splitter of a named protocol. A parameter that is None keeps its default."""
    if protocol not in PROTOCOLS:
        raise ValueError(f"`protocol` must be one of {', '.join(PROTOCOLS)}; got {protocol!r}")
    accepted = inspect.signature(PROTOCOLS[protocol]).parameters
    params = {name: value for name, value in params.items() if value is not None}
    if unsupported := params.keys() - accepted:
        raise InputError(f'`{min(unsupported)}` does not apply to `protocol="{protocol}"`')
    if "random_state" in accepted:
        params["random_state"] = random_state
    return PROTOCOLS[protocol](**params)
