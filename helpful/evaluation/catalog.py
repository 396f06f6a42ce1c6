"""The names of the models and orders that `evaluate` compares."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from helpful.corpus.table import Table
from helpful.errors import InputError
from helpful.evaluation import baselines
from helpful.evaluation.orders import LongestFirst, NewestFirst
from helpful.features.base import ReviewEstimator
from helpful.models.registry import REGRESSORS

BASELINES: dict[str, Callable[[], Any]] = {
    "omahony-2009": baselines.OMahonyBaseline,
    "lu-2010": baselines.LuBaseline,
    "kim-2006": baselines.KimBaseline,
    "liu-2008": baselines.LiuBaseline,
    "mean": baselines.MeanBaseline,
}
ORDERS: dict[str, Callable[[], Any]] = {"newest-first": NewestFirst, "longest-first": LongestFirst}
MODELS: dict[str, Callable[[], Any]] = {**REGRESSORS, **BASELINES, **ORDERS}
_RESERVED_NAMES = {"helpfulness", "weight"}  # Columns of `Evaluation.predictions`.


def check_model_name(name: str) -> None:
    if name not in MODELS:
        raise InputError(f"there is no model named {name!r}; choose from {', '.join(MODELS)}")


def create_model(name: str, random_state: int = 0, n_jobs: int | None = None, **params: Any) -> Any:
    """Return a new estimator for a name in `MODELS`, with those parameters that it accepts."""
    check_model_name(name)
    model = MODELS[name]()
    params |= {"random_state": random_state, "n_jobs": n_jobs}
    return model.set_params(**{key: params[key] for key in params.keys() & model.get_params()})


def merge_models(
    models: Iterable[str] | Mapping[str, Any], added_models: Mapping[str, Any]
) -> dict[str, Any]:
    """Return one dict from display names to names in `MODELS`, estimators or scores."""
    if models is MODELS or not isinstance(models, Mapping):
        models = {name: name for name in ([models] if isinstance(models, str) else models)}
    merged = {**models, **added_models}
    if conflicts := (models.keys() & added_models) | (_RESERVED_NAMES & merged.keys()):
        raise InputError(f"the model name {min(conflicts)!r} is already in use")
    if not merged:
        raise InputError("there is no model to evaluate")
    for model in merged.values():
        if isinstance(model, str):
            check_model_name(model)
    return merged


def add_default_orders(models: Mapping[str, Any], table: Table) -> dict[str, Any]:
    """Return `models`, followed by those of `ORDERS` that are absent and defined for `table`."""
    undefined = {"newest-first"} if np.isnan(table.time).all() else set()
    return {**models, **{name: name for name in ORDERS if name not in {*models, *undefined}}}


def is_external_estimator(model: Any) -> bool:
    """Return whether `model` is an estimator that needs a frame, and not a `Corpus`."""
    return hasattr(model, "fit") and not isinstance(model, ReviewEstimator)
