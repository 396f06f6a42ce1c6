"""Convert a source's tables to the review schema, following its plan."""

import re
import string
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.arrays import (
    STRING,
    Column,
    cast_column,
    cast_to_string,
    compose_accents,
    may_start_with,
    normalize_ids,
)
from helpful.io.inference.dates import has_relative_dates, parse_time_column
from helpful.io.inference.numbers import parse_rating_column, parse_vote_column, strip_zero_decimals
from helpful.io.inference.roles import format_override
from helpful.io.inference.row_warnings import RowWarnings, quote_cells
from helpful.io.inference.schema import ConversionPlan
from helpful.io.output import escape_for_terminal
from helpful.io.vocabulary import PLACEHOLDER_AUTHORS
from helpful.schema import IMPUTED_VOTES_COLUMN, is_valid_vote

_TOTALS_LABEL = re.compile(r"\s*((grand |sub)?totals?|sum|average):?\s*", re.IGNORECASE)
_SCIENTIFIC_NOTATION = r"^\d[.,]\d+[eE]\+\d\d$"
_EMPTY_TEXT_PARTS = ["", "No Positive", "No Negative"]  # Booking.com writes the last two.
_WHITESPACE = string.whitespace.encode()
_VOTE_ROLES = ("helpful_votes", "total_votes", "unhelpful_votes")


def convert_table(
    plan: ConversionPlan, table: pa.Table, row_offset: int
) -> tuple[pa.Table, RowWarnings]:
    """Return the reviews in `table`, which follows `row_offset` rows of its source."""
    converter = _TableConverter(plan, table, np.arange(row_offset + 1, row_offset + len(table) + 1))
    try:
        return converter.convert(), converter.warnings
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        cause = escape_for_terminal(error)[:200]
        raise InputError(f"{plan.source} has a column that cannot be converted: {cause}") from None


@dataclass
class _TableConverter:
    plan: ConversionPlan
    table: pa.Table
    row_numbers: np.ndarray
    warnings: RowWarnings = field(default_factory=RowWarnings)

    def convert(self) -> pa.Table:
        plan, columns = self.plan, dict[str, Column]()
        if not plan.source.is_typed:
            self._drop_non_review_rows()
        roles, row_count = plan.roles.columns, len(self.table)
        for role in ("review_id", "user", "item"):
            if role in roles:
                columns[role] = self._convert_ids(role)
        for role in ("title", "text"):
            if role in plan.schema.names:
                columns[role] = self._convert_text(role)
        if plan.roles.layout.is_item_in_file_name and "item" not in roles and plan.source.file:
            stem = plan.source.file.stem.encode(errors="replace")
            columns["item"] = pa.repeat(pa.scalar(stem, STRING), row_count)
        if "rating" in roles:
            ratings = parse_rating_column(self._get_column("rating"))
            self._warn("left without a rating, which is unparsable", np.isinf(ratings), "rating")
            columns["rating"] = _mask_non_finite(ratings)
        if "time" in roles:
            columns["time"] = self._convert_times()
        if IMPUTED_VOTES_COLUMN in plan.schema.names:
            columns[IMPUTED_VOTES_COLUMN] = pa.repeat(False, row_count)
        if "helpful_votes" in roles or plan.is_blank_vote_zero:
            columns |= self._convert_votes()
        present_names = set(self.table.column_names)
        for output_name, name in plan.passthrough_names.items():
            if name in present_names:
                columns[output_name] = self.table[name]
        arrays = [
            cast_column(columns[name], data_type)
            if name in columns
            else pa.nulls(row_count, data_type)
            for name, data_type in zip(plan.schema.names, plan.schema.types, strict=True)
        ]
        return pa.Table.from_arrays(arrays, schema=plan.schema)

    def _get_named_column(self, name: str | None) -> pa.ChunkedArray:
        if name in self.table.column_names:
            return self.table[name]
        return pa.chunked_array([pa.nulls(len(self.table), STRING)])

    def _get_column(self, role: str) -> pa.ChunkedArray:
        return self._get_named_column(self.plan.roles.get_name(role))

    def _warn(self, cause: str, mask: np.ndarray, *roles: str) -> None:
        """Record the rows in `mask`, with the first one's cells for `roles` as the example."""
        if len(indices := np.flatnonzero(mask)):
            names = [self.plan.roles.get_name(role) or "" for role in roles]
            names = [name for name in names if name in self.table.column_names]
            example = quote_cells(self.table, names or self.table.column_names[:3], int(indices[0]))
            self.warnings.add_rows(cause, self.row_numbers[indices], example)

    def _get_row_cells(self, index: int) -> list[str]:
        return [cell for column in self.table.columns if (cell := column[index].as_py())]

    def _drop_non_review_rows(self) -> None:
        """Drop empty rows, copies of the header, a row of units and a final row of totals."""
        table = self.table
        is_empty = np.full(len(table), all(column.null_count for column in table.columns))
        for column in table.columns if is_empty.any() else ():
            is_empty &= column.is_null().to_numpy()
        is_header = np.zeros(len(table), bool)
        names = [name for name in table.column_names if not name.startswith("Unnamed: ")]
        if (
            table.num_columns > 1
            and names
            and all(may_start_with(table[name], name.encode()[:1]) for name in names)
        ):
            matches = [pc.equal(table[name], name).fill_null(False).to_numpy() for name in names]
            is_header = np.all(matches, axis=0)
        is_totals = np.zeros(len(table), bool)
        for last_index in np.flatnonzero(~is_empty)[-1:].tolist():
            label, *cells = self._get_row_cells(last_index)
            if _TOTALS_LABEL.fullmatch(label) and not re.search(r"[^\W\d]", "".join(cells)):
                texts = (self._get_column(role)[last_index].as_py() for role in ("title", "text"))
                # A review whose whole text is "Average" is kept.
                is_totals[last_index] = "average" not in "".join(filter(None, texts)).lower()
        if len(table) > 1 and self.row_numbers[0] == 1 and "text" in self.plan.roles.columns:
            texts = (self._get_named_column(name)[0] for name in self.plan.roles.columns["text"])
            if not any(text.is_valid for text in texts) and (cells := self._get_row_cells(0)):
                is_header[0] = not re.search(r"\d|\w{4}", " ".join(cells))
        self._warn("dropped as part or a copy of the header", is_header)
        self._warn("dropped as a row of totals", is_totals)
        if (is_dropped := is_empty | is_header | is_totals).any():
            self.table, self.row_numbers = table.filter(~is_dropped), self.row_numbers[~is_dropped]

    def _convert_ids(self, role: str) -> Column:
        column = self._get_column(role)
        ids, is_rounded = normalize_ids(column), None
        if not self.plan.source.is_typed:
            if may_start_with(ids, _WHITESPACE, or_end_with=True):
                ids = pc.ascii_trim_whitespace(ids)
                ids = pc.if_else(pc.equal(ids, ""), None, ids)
            ids = compose_accents(strip_zero_decimals(ids, ".0"))
            if pc.any(pc.match_substring(ids[:1000], "+")).as_py():
                is_rounded = pc.match_substring_regex(ids, _SCIENTIFIC_NOTATION)
        elif pa.types.is_floating(column.type):
            exact_limit = 2.0 ** (53 if column.type == pa.float64() else 24)
            is_rounded = pc.greater(pc.abs(column), exact_limit)
        if is_rounded is not None:
            cause = f"with {role} rounded to a floating-point number, so distinct ids may be merged"
            self._warn(cause, is_rounded.fill_null(False).to_numpy(), role)
        if role != "user":
            return ids
        is_anonymous = pc.is_in(ids, _list_placeholders(self.plan.roles.layout.anonymous_user))
        return pc.if_else(is_anonymous, None, ids) if pc.any(is_anonymous).as_py() else ids

    def _convert_text(self, role: str) -> Column:
        names = self.plan.roles.columns.get(role, [None])
        texts, *other_parts = (_decode_text(self._get_named_column(name)) for name in names)
        if other_parts:
            texts = _join_text_parts([texts, *other_parts])
        if texts.nbytes > limits.MAX_REVIEW_BYTES:
            is_too_long = pc.binary_length(texts).to_numpy() > limits.MAX_REVIEW_BYTES
            if is_too_long.any():
                raise InputError(
                    f"{self.plan.source}, row {self.row_numbers[is_too_long][0]}: the {role} is "
                    f"longer than {limits.MAX_REVIEW_BYTES // 10**6} MB, the limit"
                )
        return texts

    def _convert_times(self) -> Column:
        column = self._get_column("time")
        has_scrape_times = "scrape_time" in self.plan.roles.columns
        scrape_times = self._get_column("scrape_time") if has_scrape_times else None
        times, is_unparsable = parse_time_column(column, self.plan.day_first, scrape_times)
        cause = "left without a date, which is unparsable"
        if is_unparsable.any() and has_relative_dates(column.filter(is_unparsable)):
            override = format_override("scrape_time", "COLUMN")
            cause = f"left without a date (a relative date needs a scrape date: {override})"
        self._warn(cause, is_unparsable, "time")
        return times

    def _convert_votes(self) -> dict[str, Column]:
        """Return the vote columns. A row with invalid counts has neither count."""
        roles = self.plan.roles.columns
        helpful, total = parse_vote_column(self._get_column("helpful_votes"))
        is_blank = np.isnan(helpful)
        is_imputed = is_blank & self.plan.is_blank_vote_zero
        if "total_votes" in roles:
            counts, pair_totals = parse_vote_column(self._get_column("total_votes"))
            total = counts if pair_totals is None else pair_totals
        elif "unhelpful_votes" in roles:
            unhelpful = parse_vote_column(self._get_column("unhelpful_votes"))[0]
            # Beside a stated count, a blank means that nobody voted that way.
            is_imputed |= is_blank & ~np.isnan(unhelpful)
            total = np.where(is_imputed, 0, helpful) + np.where(np.isnan(unhelpful), 0, unhelpful)
        elif total is None:
            total = np.full(len(helpful), np.nan)
        if is_imputed.any():
            helpful = np.where(is_imputed, 0, helpful)
            total = np.where(is_imputed & np.isnan(total), 0, total)
        # A missing count is replaced by a valid one, so that only the stated counts are checked.
        has_total = ~np.isnan(total)
        stated_helpful = np.where(np.isnan(helpful), 0, helpful)
        stated_total = np.where(has_total, total, stated_helpful)
        is_invalid = ~is_valid_vote(stated_helpful, stated_total)
        is_invalid |= (np.floor(stated_helpful) < helpful) | (np.floor(stated_total) < total)
        self._warn("left unvoted, as the votes are invalid", is_invalid, *_VOTE_ROLES)
        if "total_votes" in self.plan.schema.names:
            lacks_total = (helpful > 0) & ~has_total & ~is_invalid
            self._warn("with helpful votes but no total, left unvoted", lacks_total, *_VOTE_ROLES)
        if is_invalid.any():
            helpful, total = np.where(is_invalid, np.nan, [helpful, total])
        if IMPUTED_VOTES_COLUMN in self.table.column_names:  # The output of an earlier run.
            is_imputed |= parse_rating_column(self.table[IMPUTED_VOTES_COLUMN]) == 1
        return {
            "helpful_votes": _mask_non_finite(helpful),
            "total_votes": _mask_non_finite(total),
            IMPUTED_VOTES_COLUMN: pa.array(is_imputed),
        }


@cache
def _list_placeholders(layout_placeholder: str | None) -> pa.Array:
    """Return the usual capitalizations of each placeholder author."""
    placeholders = {"", layout_placeholder or ""}
    for name in PLACEHOLDER_AUTHORS:
        prefix, _, last_word = name.rpartition(" ")
        variants = [name, name.upper(), name.title(), name.capitalize()]
        variants.append(f"{prefix.title()} {last_word}".lstrip())
        placeholders.update(variants)
        placeholders.update(variant.replace("Tripadvisor", "TripAdvisor") for variant in variants)
    return pa.array(sorted(placeholders), STRING)


def _decode_text(column: pa.ChunkedArray) -> Column:
    is_binary = column.type in (pa.binary(), pa.large_binary())
    texts = column.cast(STRING) if is_binary else cast_to_string(column)
    return texts.fill_null("") if texts.null_count else texts


def _join_text_parts(parts: list[Column]) -> Column:
    """Join each row's non-empty parts with line breaks."""
    empty, line_break = pa.scalar("", STRING), pa.scalar("\n", STRING)
    joined = pa.repeat(empty, len(parts[0]))
    for part in map(pc.utf8_trim_whitespace, parts):
        part = pc.if_else(pc.is_in(part, pa.array(_EMPTY_TEXT_PARTS, STRING)), empty, part)
        separator = pc.if_else(pc.or_(pc.equal(joined, ""), pc.equal(part, "")), empty, line_break)
        joined = pc.binary_join_element_wise(joined, part, separator)
    return joined


def _mask_non_finite(values: np.ndarray) -> pa.Array:
    is_finite = np.isfinite(values)
    return pa.array(values, mask=None if is_finite.all() else ~is_finite)
