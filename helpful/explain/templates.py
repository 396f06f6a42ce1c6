"""Vectorised string templates: each distinct value is formatted once, and Arrow joins the parts."""

import re
from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.models.words import join_names

# By field name: a scalar, a NumPy or Arrow array by row, or a function of the row indices.
type Fields = Mapping[str, Any]
# A `str.format` template, and the indices of the rows that it applies to, in ascending order.
type Clause = tuple[str, np.ndarray]

SEPARATOR = "; "


def render_template(template: str, fields: Fields, rows: np.ndarray) -> pa.Array:
    """Return `template`, filled in for each of `rows`.

    Besides the numeric format specifications there are `{x:date}`, for days since 1970, and
    `{x:word|words}`, for a count and its noun.
    """
    parts = [pa.repeat(_to_scalar(""), len(rows))]
    for literal, name, spec, _ in Formatter().parse(template):
        parts.append(_to_scalar(literal))
        if name:
            parts.append(_format_field(fields[name], spec or "", rows))
    return pc.binary_join_element_wise(*parts, _to_scalar(""))


def render_clauses(clauses: Sequence[Clause], fields: Fields, row_count: int) -> pa.Array:
    """Return, for each of `row_count` rows, the clauses that apply to it as one string."""
    indices, strings, offset = np.full((row_count, len(clauses)), -1), [], 0
    for column, (template, rows) in enumerate(clauses):
        if len(rows):
            strings.append(render_template(template, fields, rows))
            indices[rows, column] = np.arange(offset, offset := offset + len(rows))
    return join_names(pa.concat_arrays(strings) if strings else [], indices, SEPARATOR)


def _format_field(field: Any, spec: str, rows: np.ndarray) -> pa.Array | pa.Scalar:
    if isinstance(field, pa.Array):
        return field.take(rows)
    if np.isscalar(field):
        return _format_field(np.array([field]), spec, np.zeros(1, int))[0]
    values = field(rows) if callable(field) else field[rows]
    if spec == "date":
        return _format_dates(values)
    if precision := re.search(r"\.(\d)([f%])", spec):
        values = np.round(values, int(precision[1]) + 2 * (precision[2] == "%"))
    distinct, codes = np.unique(values, return_inverse=True)
    strings = [_format_value(value, spec) for value in distinct.tolist()]
    return pa.array(strings, pa.large_string()).take(codes)


def _format_value(value: Any, spec: str) -> str:
    if "|" in spec:
        singular, plural = spec.split("|")
        return f"{value:,.10g} {singular if value == 1 else plural}"
    return format(value, spec)


def _format_dates(days: np.ndarray) -> pa.Array:
    return pa.array(np.floor(days).astype(np.int32), pa.date32()).cast(pa.large_string())


def _to_scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
