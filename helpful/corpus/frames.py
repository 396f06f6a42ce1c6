"""Operations on the user's frame, which may be pandas or polars."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any
lazy from importlib.metadata import entry_points

import pandas as pd
import pyarrow as pa

from helpful.corpus.checks import check_columns
from helpful.errors import InputError, InputWarning
from helpful.schema import COLUMNS, FEATURE_PREFIX, IMPUTED_VOTES_COLUMN, SIDE_PREFIXES
lazy from helpful.io import column_to_arrow, normalize_ids, read_reviews


def find_frame_backend(frame: Any) -> Callable[..., Any] | None:
    """Return the plugin that encodes this kind of frame, such as Dask's; None if there is none."""
    package = type(frame).__module__.partition(".")[0]
    return None if package in ("pandas", "polars", "builtins") else _load_backend(package)


@cache
def _load_backend(package: str) -> Callable[..., Any] | None:
    matches = entry_points(group="helpful.frame_backends", name=package)
    return matches[package].load() if matches else None


def get_extra_features(estimator: Any) -> tuple[str, ...]:
    """Return the `extra_features` of `estimator`, which need not have that parameter."""
    names = getattr(estimator, "extra_features", None)
    if isinstance(names, str):
        raise InputError(f"extra_features must be a list of column names; got {names!r}")
    return () if names is None else tuple(names)


def find_feature_column(frame: Any, name: str) -> str:
    """Return the name in `frame` of the extra feature `name`, which the reader may have renamed."""
    if name in frame.columns:
        return name
    for role, original in getattr(frame, "attrs", {}).get("columns", {}).items():
        if original == name and role in frame.columns:
            return role
    raise InputError(
        f"the table has no column {name!r}, which `extra_features` names; "
        f"its columns are {', '.join(map(repr, frame.columns))}"
    )


def select_review_columns(frame: Any, extra_features: Sequence[str] = ()) -> pa.Table:
    """Return the columns that estimators read, in their canonical types. Votes are never read.

    A frame with ids needs no other column, because an update may bring only votes.
    """
    if not hasattr(frame, "columns"):
        raise InputError(f"X must be a pandas or polars frame; got {type(frame).__name__}")
    if "text" not in frame.columns:
        if "review_id" not in frame.columns:
            check_columns(["text"], frame.columns)
        extra_features = ()
    names = [n for n in frame.columns if n in COLUMNS or str(n).startswith(SIDE_PREFIXES)]
    if IMPUTED_VOTES_COLUMN in frame.columns:
        names.append(IMPUTED_VOTES_COLUMN)
    sources = {name: name for name in names}
    sources |= {f"{FEATURE_PREFIX}{n}": find_feature_column(frame, n) for n in extra_features}
    counts = Counter(frame.columns)
    if repeated := [name for name in sources.values() if counts[name] > 1]:
        raise InputError(f"X has two columns named {repeated[0]!r}")
    columns = {name: column_to_arrow(frame[source]) for name, source in sources.items()}
    return pa.table({name: _cast_column(name, column) for name, column in columns.items()})


def _cast_column(name: str, column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if name not in COLUMNS:
        return column
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if name not in ("rating", "time"):
        return normalize_ids(column)
    expected_type = pa.float64() if name == "rating" else pa.timestamp("us")
    if column.null_count == len(column):
        return pa.nulls(len(column), expected_type)
    if name == "rating":
        is_parsed = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    else:
        is_parsed = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    if not is_parsed:
        parsed = read_reviews(pd.DataFrame({"text": "-", name: column.to_pandas()}))
        column = pa.array(parsed[name], from_pandas=True)
    return column.cast(expected_type, safe=False)


def append_columns(frame: Any, columns: Mapping[str, Any]) -> Any:
    """Return `frame` with `columns` appended. A column with one of those names gets a prefix."""
    new_names = {}
    for name in columns:
        if name in frame.columns:
            new_names[name] = name
            while new_names[name] in frame.columns:
                new_names[name] = f"input_{new_names[name]}"
            message = f"the input's own {name!r} column is kept as {new_names[name]!r}"
            warnings.warn(message, InputWarning, stacklevel=2)
    if isinstance(frame, pd.DataFrame):
        return frame.rename(columns=new_names).assign(**columns)
    return frame.rename(new_names).with_columns(**columns)
