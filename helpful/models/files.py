"""Saving and loading of fitted estimators."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
lazy from sklearn.utils.validation import check_is_fitted

from helpful.errors import InputError
from helpful.models import registry
from helpful.persistence.archive import read_archive, write_archive


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator of this library to a file that every later release can load.

    The write is atomic, and the same model always gives the same bytes.

    Parameters
    ----------
    model : estimator
        A fitted regressor or transformer from ``helpful``.
    path : str or path
        The output file. An existing file is replaced.
    """
    class_name = registry.get_class_name(type(model))
    check_is_fitted(model)
    params = model.get_params(deep=False)
    metadata = {
        "estimator": class_name,
        "target": getattr(model, "target_", None),
        "columns": [str(column) for column in getattr(model, "columns_", ())],
        "settings": {name: _format_parameter(value) for name, value in params.items()},
    }
    write_archive(model, Path(path), metadata, registry)


def load_model(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save_model` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
        A file from `save_model`, ``helpful fit`` or ``helpful update``.

    Raises
    ------
    InputError
        If the file is missing, is not a model, is damaged, or needs a newer release.
    """
    model = read_archive(Path(path).expanduser(), registry)
    if not hasattr(model, "get_params"):
        raise InputError(f"{path} holds no model")
    return model


def _format_parameter(value: Any) -> Any:
    """Return a deterministic JSON value for the manifest: no memory address, no set order."""
    if type(value) in (str, int, bool, type(None)):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if isinstance(value, np.random.RandomState):
        return "RandomState"
    return str(sorted(value) if isinstance(value, set | frozenset) else value)
