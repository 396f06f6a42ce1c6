"""Formatting of results as text and as JSON data. An undefined value is "-" or None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MIN_P_VALUE = 1e-16


def format_number(value: float, digits: int = 3) -> str:
    return "-" if np.isnan(value) else f"{value:z.{digits}f}"


def format_with_interval(value: float, interval: tuple[float, float], digits: int = 3) -> str:
    if np.isnan(interval).any():
        return format_number(value, digits)
    low, high = (format_number(bound, digits) for bound in interval)
    return f"{format_number(value, digits)} ({low} to {high})"


def format_p_value(value: float) -> str:
    return (
        "-" if np.isnan(value) else f"<{_MIN_P_VALUE}" if value < _MIN_P_VALUE else f"{value:.2g}"
    )


def format_table(rows: Sequence[Mapping[str, str]]) -> list[str]:
    """Return a header and `rows` as lines, with the first column left-aligned."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return [
        "  ".join(["", name.ljust(name_width), *map(str.rjust, cells, widths, strict=True)])
        for name, *cells in lines
    ]


def convert_to_json_data(value: Any) -> Any:
    """Return `value` with intervals as lists, and None for non-finite numbers and intervals."""
    if isinstance(value, dict):
        return {key: convert_to_json_data(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return list(value) if np.isfinite(value).all() else None
    return None if isinstance(value, float) and not np.isfinite(value) else value
