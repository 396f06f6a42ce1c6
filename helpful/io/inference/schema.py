"""Infer what is decided once per input: roles, types, the order of dates and blank votes."""

import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from helpful.errors import InputError, InputWarning
from helpful.io import limits
from helpful.io.arrays import STRING, is_number, is_string
from helpful.io.column_names import MIN_ROLE_SCORE, get_role_score
from helpful.io.formats.sources import Source
from helpful.io.inference.dates import (
    TIMESTAMP,
    find_order_examples,
    has_relative_dates,
    resolve_day_first,
)
from helpful.io.inference.numbers import infer_type, parse_vote_column, unify_types
from helpful.io.inference.roles import (
    Overrides,
    RoleAssignment,
    assign_roles,
    format_override,
    suggest_columns,
)
from helpful.io.inference.samples import SAMPLE_ROWS, ColumnSample
from helpful.schema import COLUMNS, IMPUTED_VOTES_COLUMN, VOTE_COLUMNS

REVIEW_TYPES = dict.fromkeys(COLUMNS, STRING) | {"rating": pa.float64(), "time": TIMESTAMP}
REVIEW_TYPES |= dict.fromkeys(VOTE_COLUMNS, pa.float64())
# A frame stores every cell, so many nearly empty columns take far more memory than their file.
_MAX_SPARSE_COLUMNS, _MAX_SPARSE_CELLS, _SPARSE_SHARE = 200, 20_000_000, 0.01


@dataclass(frozen=True)
class ConversionPlan:
    """How to convert the tables of one source to reviews."""

    source: Source
    roles: RoleAssignment
    passthrough_names: dict[str, str]  # Output name to input name.
    is_blank_vote_zero: bool
    # The following are the same for every source.
    schema: pa.Schema
    day_first: bool
    attrs: dict[str, object]  # The `attrs` of each frame.


class SchemaInferrer:
    """Accumulates evidence from the batches of sources that have the same columns."""

    def __init__(self, source: Source, overrides: Overrides, require_text: bool) -> None:
        self.source, self.overrides, self.require_text = source, overrides, require_text
        self.samples: dict[str, ColumnSample] = {}
        self.types: dict[str, pa.DataType] = {}
        self.order_examples: dict[str, dict[str, str]] = {}  # By column name.
        self.row_count = 0
        self._value_counts = Counter[str]()
        self._pending: list[tuple[Source, pa.Table]] = []
        self._reset_vote_evidence()

    def _reset_vote_evidence(self) -> None:
        self._stated_vote_count = 0
        self._has_zero_votes = self._has_vote_pairs = self._has_lone_downvotes = False

    def add_batch(self, source: Source, table: pa.Table) -> None:
        """Add evidence. The first batches are buffered until they fill a sample."""
        if self._pending and not len(self._pending[-1][1]):
            self._pending.pop()
        self._pending.append((source, table))
        if self.row_count or sum(len(table) for _, table in self._pending) >= SAMPLE_ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        pending, self._pending = self._pending, []
        table = pa.concat_tables([table for _, table in pending], promote_options="default")
        limits.check_column_count(self.source, len(self.samples.keys() | table.column_names))
        self._update_roles(table)
        self._update_types(table)
        self._update_vote_evidence(table)
        for source, batch in pending:
            self._update_order_examples(source, batch)
        self.row_count += len(table)
        self._check_sparsity()

    def _update_roles(self, table: pa.Table) -> None:
        is_first = is_changed = not self.samples
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name not in self.samples or not self.samples[name].count:
                sample = ColumnSample(column, self.row_count)
                is_changed |= name not in self.samples or sample.count > 0
                self.samples[name] = sample
        if is_changed:
            vote_name = None if is_first else self.roles.get_name("helpful_votes")
            self.roles: RoleAssignment = assign_roles(
                self.source, self.samples, self.overrides, self.require_text
            )
            if self.roles.get_name("helpful_votes") != vote_name:
                self._reset_vote_evidence()

    def _update_types(self, table: pa.Table) -> None:
        consumed_names = self._get_consumed_names()
        for name, column in zip(table.column_names, table.columns, strict=True):
            data_type = column.type
            if not self.source.is_typed and name not in consumed_names:
                data_type = infer_type(name, column)
            self.types[name] = unify_types(self.types.get(name, data_type), data_type)
            self._value_counts[name] += len(column) - column.null_count

    def _get_column(self, table: pa.Table, role: str) -> pa.ChunkedArray | None:
        name = self.roles.get_name(role)
        return table[name] if name in table.column_names else None

    def _update_order_examples(self, source: Source, table: pa.Table) -> None:
        if (times := self._get_column(table, "time")) is None:
            return
        examples = self.order_examples.setdefault(self.roles.columns["time"][0], {})
        scrape_times = self._get_column(table, "scrape_time")
        is_relative = scrape_times is not None and has_relative_dates(times)
        for column in [times, scrape_times] if is_relative else [times]:
            for order, example in find_order_examples(column).items():
                examples.setdefault(order, f"{example!r} in {source}")

    def _update_vote_evidence(self, table: pa.Table) -> None:
        helpful = self._get_column(table, "helpful_votes")
        unhelpful = self._get_column(table, "unhelpful_votes")
        has_totals = self._has_vote_pairs or "total_votes" in self.roles.columns
        if (
            has_totals
            and self._has_zero_votes
            and unhelpful is None
            and not self.is_blank_vote_zero()
        ):
            return
        if helpful is None:
            helpful = pa.nulls(len(table), pa.float64())
        counts, totals = parse_vote_column(helpful)
        is_blank = np.isnan(counts)
        self._stated_vote_count += len(counts) - int(is_blank.sum())
        self._has_zero_votes |= bool((counts == 0).any())
        self._has_vote_pairs |= totals is not None
        if unhelpful is not None and is_blank.any():
            self._has_lone_downvotes |= not np.isnan(
                parse_vote_column(unhelpful)[0][is_blank]
            ).all()

    def _check_sparsity(self) -> None:
        if self.source.is_typed or len(self.types) <= _MAX_SPARSE_COLUMNS:
            return
        max_count = _SPARSE_SHARE * self.row_count
        names = [name for name, count in self._value_counts.items() if count < max_count]
        if len(names) > _MAX_SPARSE_COLUMNS and len(names) * self.row_count > _MAX_SPARSE_CELLS:
            raise InputError(
                f"{self.source} has {len(names):,} columns that are nearly always empty, such as "
                f"{names[-1][:40]!r}; they exceed the limit of {_MAX_SPARSE_CELLS:,} cells"
            )

    def _get_consumed_names(self) -> set[str]:
        """Return the input columns that become columns of the review schema."""
        columns = self.roles.columns
        return {name for role in columns if role in REVIEW_TYPES for name in columns[role]}

    def is_complete(self) -> bool:
        """Return whether further batches of a typed source could change nothing."""
        if (
            not self.source.is_typed
            or not self.row_count
            or "unhelpful_votes" in self.roles.columns
        ):
            return False
        for name, sample in self.samples.items():
            is_candidate = name not in REVIEW_TYPES and get_role_score(name) >= MIN_ROLE_SCORE
            if is_candidate and not sample.count:
                return False
        if (time_name := self.roles.get_name("time")) and is_string(self.types[time_name]):
            return False
        if self.roles.layout.omits_zero_votes:
            return self.has_imputed_votes()
        vote_name = self.roles.get_name("helpful_votes")
        return not vote_name or (is_number(self.types[vote_name]) and self._has_zero_votes)

    def is_blank_vote_zero(self) -> bool:
        """A site that omits zero counts leaves a column with blanks, counts and no zeros."""
        if self.roles.layout.omits_zero_votes and self.overrides.get("helpful_votes") != ():
            return True
        return self._stated_vote_count > 0 and not self._has_zero_votes

    def has_imputed_votes(self) -> bool:
        if self._has_lone_downvotes or IMPUTED_VOTES_COLUMN in self.types:
            return True
        return self.is_blank_vote_zero() and self._stated_vote_count < self.row_count

    def describe_roles(self) -> dict[str, str]:
        """Return the origin of each column of the review schema, for display."""
        layout = self.roles.layout
        origins = {role: " + ".join(names) for role, names in self.roles.columns.items()}
        has_file_name = self.source.format != "frame"
        if layout.is_item_in_file_name and has_file_name and "item" not in self.overrides:
            origins.setdefault("item", "the file's name")
        if layout.omits_zero_votes and "helpful_votes" not in self.overrides:
            origins.setdefault("helpful_votes", layout.columns["helpful_votes"])
        if "unhelpful_votes" in origins:
            origins["total_votes"] = f"{origins['helpful_votes']} + {origins['unhelpful_votes']}"
        elif self._has_vote_pairs and "total_votes" not in self.overrides:
            origins.setdefault("total_votes", origins["helpful_votes"])
        return {role: origin for role, origin in origins.items() if role in REVIEW_TYPES}

    def get_passthrough_names(self) -> dict[str, str]:
        """Map output names to the other input columns. A reserved name gets a suffix."""
        names, excluded_names = {}, self._get_consumed_names() | {IMPUTED_VOTES_COLUMN}
        for name, data_type in self.types.items():
            if name in excluded_names or (data_type == pa.null() and name.startswith("Unnamed: ")):
                continue
            output_name = name
            while output_name in REVIEW_TYPES or (
                output_name != name and output_name in self.types
            ):
                output_name += "_in_file"
            names[output_name] = name
        return names


class ConversionPlanner:
    """Infers one schema for several sources. Those with the same columns share their evidence."""

    def __init__(self, sources: list[Source], overrides: Overrides, require_text: bool) -> None:
        self._sources, self._overrides, self._require_text = sources, overrides, require_text
        self._inferrer_by_schema: dict[tuple[bool, pa.Schema], SchemaInferrer] = {}
        self._inferrer_by_index: dict[int, SchemaInferrer] = {}
        self._nonempty_indices: set[int] = set()

    def add_batch(self, source_index: int, table: pa.Table) -> bool:
        """Add a batch of one source, and return whether its remaining batches can be skipped."""
        source = self._sources[source_index]
        if source_index not in self._inferrer_by_index:
            inferrer = SchemaInferrer(source, self._overrides, self._require_text)
            key = (source.is_typed, table.schema)
            self._inferrer_by_index[source_index] = self._inferrer_by_schema.setdefault(
                key, inferrer
            )
        inferrer = self._inferrer_by_index[source_index]
        inferrer.add_batch(source, table)
        if len(table):
            self._nonempty_indices.add(source_index)
        return inferrer.is_complete()

    def build_plans(self, day_first: bool | None) -> dict[int, ConversionPlan]:
        """Return a plan by source index. Empty sources are omitted, unless all are empty."""
        if not self._inferrer_by_index:
            raise InputError(f"{self._sources[0]} is empty, and so is every other file")
        indices = sorted(self._nonempty_indices) or [min(self._inferrer_by_index)]
        inferrers = list(dict.fromkeys(self._inferrer_by_index[index] for index in indices))
        for inferrer in inferrers:
            inferrer.flush()
        schema, attrs = _merge_schemas(inferrers)
        if day_first is None:
            examples: dict[str, str] = {}
            for inferrer in reversed(inferrers):
                examples |= inferrer.order_examples.get(inferrer.roles.get_name("time") or "", {})
            day_first = resolve_day_first(examples)
        for inferrer in inferrers:
            _warn_about_missing_roles(inferrer)
        settings = {
            inferrer: (
                inferrer.roles,
                inferrer.get_passthrough_names(),
                inferrer.is_blank_vote_zero(),
            )
            for inferrer in inferrers
        }
        return {
            index: ConversionPlan(
                self._sources[index],
                *settings[self._inferrer_by_index[index]],
                schema,
                day_first,
                attrs,
            )
            for index in indices
        }


def _merge_schemas(inferrers: list[SchemaInferrer]) -> tuple[pa.Schema, dict[str, object]]:
    """Return the output schema and the frames' `attrs`."""
    origins: dict[str, dict[str, None]] = {}
    types: dict[str, pa.DataType] = {}
    unused_names: dict[str, None] = {}
    for inferrer in inferrers:
        for role, origin in inferrer.describe_roles().items():
            origins.setdefault(role, {})[origin] = None
        assigned_names = inferrer.roles.get_assigned_names()
        for output_name, name in inferrer.get_passthrough_names().items():
            types[output_name] = unify_types(
                types.get(output_name, pa.null()), inferrer.types[name]
            )
            if name not in assigned_names:
                unused_names[name] = None
    descriptions = {role: " or ".join(origins[role]) for role in REVIEW_TYPES if role in origins}
    fields = {role: REVIEW_TYPES[role] for role in descriptions}
    if "helpful_votes" in fields and any(inferrer.has_imputed_votes() for inferrer in inferrers):
        fields[IMPUTED_VOTES_COLUMN] = pa.bool_()
    fields |= {name: STRING if dtype == pa.null() else dtype for name, dtype in types.items()}
    return pa.schema(fields), {"columns": descriptions, "unused_columns": list(unused_names)}


def _warn_about_missing_roles(inferrer: SchemaInferrer) -> None:
    present_roles = inferrer.describe_roles()
    if "text" not in present_roles:
        return
    suggestions = suggest_columns(inferrer.samples, inferrer.roles, inferrer.overrides)
    for role, names in suggestions.items():
        if role not in present_roles:
            listed = " or ".join(repr(name[:40]) for name in names[:3])
            message = (
                f"{inferrer.source} has no recognized {role} column, but it could be {listed}; "
                f"select it with {format_override(role, names[0])}"
            )
            warnings.warn(message, InputWarning, stacklevel=2)
