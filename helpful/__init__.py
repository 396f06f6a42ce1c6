"""Predict how helpful a review will be, rank an item's reviews by it, and say why."""

from functools import partial
from importlib import import_module
from typing import Any

from helpful.models import registry as _registry

__version__ = "0.2.0.dev0"

# Names are imported on first use, so that `import helpful` and `helpful --help` load no library.
_MODULE_BY_NAME = {
    "InputError": "errors",
    "InputWarning": "errors",
    "ReviewKFold": "models.voted_rows",
    "VotedRowsRegressor": "models.voted_rows",
    "compute_vote_weights": "schema",
    "helpfulness": "schema",
    "load_model": "models.files",
    "rank_reviews": "ranking.page",
    "read_reviews": "io",
    "save_model": "models.files",
}
_SUBPACKAGES = ("datasets", "evaluation", "explain")
# Saved classes of the layer above the registry, which only the package root may add to it.
_EVALUATION_CLASSES = {
    "Blend": "evaluation.tuning",
    "KimBaseline": "evaluation.baselines",
    "LiuBaseline": "evaluation.baselines",
    "LuBaseline": "evaluation.baselines",
    "MeanBaseline": "evaluation.baselines",
    "OMahonyBaseline": "evaluation.baselines",
}

__all__ = sorted([*_registry.ESTIMATORS, *_MODULE_BY_NAME])


def _import_attribute(module: str, name: str) -> Any:
    return getattr(import_module(f"helpful.{module}"), name)


for _name, _module in _EVALUATION_CLASSES.items():
    _registry.register_class(_name, partial(_import_attribute, _module, _name))


def __getattr__(name: str) -> Any:
    if name in _registry.ESTIMATORS:
        return _registry.get_class(name)
    if name in _MODULE_BY_NAME:
        return _import_attribute(_MODULE_BY_NAME[name], name)
    if name in _SUBPACKAGES:
        return import_module(f"helpful.{name}")
    raise AttributeError(f"module 'helpful' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
