"""Checks of loaded state. Kernels do not check bounds, so every array is validated on loading.

Each saved class has a `validate_state` method, which calls these and raises `ValueError`. The
loader calls it after it has constructed and validated the instance's attributes.
"""

from typing import Any

import numpy as np


def check_array(
    name: str,
    value: Any,
    dtype: Any,
    shape: tuple[int | None, ...],
    *,
    low: float | None = None,
    high: float | None = None,
    allow_nan: bool = False,
) -> np.ndarray:
    """Return `value` if it is a finite array of this `dtype` and `shape`, within the bounds.

    `dtype` may be abstract, such as `np.floating`. None in `shape` matches any size. `low` and
    `high` are inclusive.
    """
    if not isinstance(value, np.ndarray) or not np.issubdtype(value.dtype, dtype):
        actual = value.dtype if isinstance(value, np.ndarray) else type(value).__name__
        raise ValueError(f"{name} must be an array of {dtype.__name__}; got {actual}")
    if not value.dtype.isnative:
        raise ValueError(f"{name} must be in native byte order; got {value.dtype.str}")
    sizes = zip(shape, value.shape, strict=False)
    if value.ndim != len(shape) or any(expected not in (None, size) for expected, size in sizes):
        raise ValueError(f"{name} must have shape {shape}; got {value.shape}")
    if value.dtype.kind == "f" and (np.isinf(value) if allow_nan else ~np.isfinite(value)).any():
        raise ValueError(f"{name} must be finite")
    if (low is not None and (value < low).any()) or (high is not None and (value > high).any()):
        raise ValueError(
            f"{name} must be in [{low}, {high}]; got {np.nanmin(value)} to {np.nanmax(value)}"
        )
    return value


def check_sorted(name: str, values: np.ndarray) -> None:
    """Require strictly increasing `values`, as a binary search does."""
    if (values[1:] <= values[:-1]).any():
        raise ValueError(f"{name} must be strictly increasing")


def check_type(name: str, value: Any, expected: type | tuple[type, ...]) -> None:
    if not isinstance(value, expected):
        names = [
            each.__name__ for each in (expected if isinstance(expected, tuple) else [expected])
        ]
        raise ValueError(f"{name} must be {' or '.join(names)}; got {type(value).__name__}")


def check_equal(name: str, actual: Any, expected: Any) -> None:
    if actual != expected:
        raise ValueError(f"{name} must be {expected!r}; got {actual!r}")
