"""Checks of parameters and loaded state that several feature estimators share."""

import math
from collections.abc import Container
from numbers import Real
from typing import Any

from sklearn.utils import check_scalar

from helpful.persistence.validation import check_type


def check_real(name: str, value: Any, **bounds: Any) -> None:
    """Call `check_scalar` with `bounds`, and also reject NaN, which it accepts."""
    if math.isnan(check_scalar(value, name, Real, **bounds)):
        raise ValueError(f"{name} must not be NaN")


def check_names(name: str, values: Any, allowed: Container[str] | None = None) -> None:
    """Require a list of distinct strings, each in `allowed` if that is given."""
    check_type(name, values, list)
    for value in values:
        check_type(f"each of {name}", value, str)
        if allowed is not None and value not in allowed:
            raise ValueError(f"{name} must hold only computable features; got {value!r}")
    if len(set(values)) < len(values):
        raise ValueError(f"{name} must not hold duplicates")


def check_fill_values(fill_values: Any, allowed: Container[str]) -> None:
    """Require a dict from feature names in `allowed` to finite floats."""
    check_type("fill_values_", fill_values, dict)
    check_names("fill_values_", list(fill_values), allowed)
    for name, value in fill_values.items():
        if not (isinstance(value, float) and math.isfinite(value)):
            raise ValueError(f"fill_values_[{name!r}] must be a finite float; got {value!r}")
