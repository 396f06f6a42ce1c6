"""Find the records inside a JSON document: an API response, a map by id, or a pandas table."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.arrays import STRING, build_string_table, format_cells
from helpful.io.column_names import (
    MIN_ROLE_SCORE,
    TEXT_ROLES,
    count_known_names,
    deduplicate_names,
    get_role_score,
    has_word_class,
    normalize_name,
)
from helpful.io.formats._scan import ParseError, Scanner

type Members = dict[str, str]  # Key to value: a string's content, or any other value verbatim.

_ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")
_EMPTY_CONTAINER = re.compile(r"\[\s*\]|\{\s*\}|")
_CONTAINER_KEYS = ("reviews", "data", "results", "items", "records", "rows")
_MAX_DEPTH = 5
_MIN_ITEM_SCORE = 65
_PROBED_VALUE_COUNT = 20


def convert_members(columns: tuple[int, dict[str, tuple[bytes, bytes]]]) -> Members:
    """Return the result of `Scanner.scan_members` as a dict."""
    keys, values = (
        column.cast(pa.large_binary()).to_pylist() for column in build_string_table(*columns)
    )
    return {
        (key or b"").decode(errors="replace"): (value or b"").decode(errors="replace")
        for key, value in zip(keys, values, strict=True)
    }


def parse_objects(text: str | memoryview) -> list[pa.Table]:
    """Return the objects in `text`, in sequence or in an array, as string tables."""
    data = memoryview(text.encode()) if isinstance(text, str) else text
    scanner, tables = Scanner(), []
    while data:
        consumed, columns = scanner.scan_objects(data)
        if not consumed:
            raise ParseError(0, "an object is not closed")
        tables.append(build_string_table(*columns))
        data = data[consumed:]
    return tables


def _parse_first_object(text: str) -> Members:
    """Return the members of the first object in `text`, or none if it is not a valid object."""
    try:
        return convert_members(Scanner().scan_members(text[text.index("{") :].encode())[1])
    except ParseError:
        return {}


def _select_scalars(members: Members) -> Members:
    return {key: value for key, value in members.items() if not value.startswith(("[", "{"))}


def _find_item_members(members: Members, accept_generic: bool) -> Members:
    """Return the members that identify the item whose reviews the object contains.

    With `accept_generic`, its `id`, `name` and `title` are returned as `listing_id` and so on.
    """
    item_members = {}
    for key, value in members.items():
        is_item = get_role_score(key, "item") >= _MIN_ITEM_SCORE
        if is_item and value.startswith("{"):
            for name, nested_value in _find_item_members(_parse_first_object(value), True).items():
                item_members[f"{key}.{name.removeprefix('listing_')}"] = nested_value
        elif not value.startswith(("[", "{")):
            if is_item:
                item_members[key] = value
            elif accept_generic and normalize_name(key) in ("id", "name", "title"):
                item_members[f"listing_{key}"] = value
    return item_members


def _add_constant_column(table: pa.Table, name: str, value: str) -> pa.Table:
    if name in table.column_names:
        return table
    return table.append_column(name, pa.repeat(pa.scalar(value or None, STRING), len(table)))


@dataclass(frozen=True)
class RecordExtractor:
    file: object
    expected_names: Collection[str]

    def extract_records(self, members: Members, depth: int = 0) -> list[pa.Table] | None:
        """Return the records that an object contains, or None if it is not a container."""
        if depth > _MAX_DEPTH or not members or self.has_own_text(members):
            return None
        for extract in (self._extract_columns, self._extract_keyed, self._extract_nested):
            if (tables := extract(members, depth)) is not None:
                return tables
        return None

    def has_own_text(self, members: Members) -> bool:
        """Return whether the object is itself a review."""
        return any(
            get_role_score(key, "text") >= 85 and normalize_name(key) != "reviews"
            for key, value in _select_scalars(members).items()
            if not value.isdigit()
        )

    def _is_review(self, members: Members) -> bool:
        return any(
            key in self.expected_names
            or (value[:1] != "[" and get_role_score(key, *TEXT_ROLES) >= MIN_ROLE_SCORE)
            for key, value in members.items()
        )

    def _count_known(self, keys: Collection[str]) -> int:
        return count_known_names(list(keys)[: limits.MAX_COLUMNS // 10], self.expected_names)

    def _extract_columns(self, members: Members, _: int) -> list[pa.Table] | None:
        """Read pandas' `split` and `columns` formats, and an object of equally long arrays."""
        if not all(value[:1] in ("[", "{") for value in members.values()):
            return None
        try:
            if {"columns", "data"} <= members.keys() <= {"columns", "data", "index"}:
                names, rows = json.loads(members["columns"]), json.loads(members["data"])
                if not all(isinstance(row, list) for row in rows):
                    return None
                columns = list(zip(*rows, strict=True)) or [() for _ in names]
                names = deduplicate_names(map(str, names))
                return [self._build_table(dict(zip(names, columns, strict=True)))]
            if not self._count_known(members) or any(
                map(_ARRAY_OF_OBJECTS.match, members.values())
            ):
                return None
            return self._align_columns({key: json.loads(text) for key, text in members.items()})
        except json.JSONDecodeError:
            return None  # Python literals, which only records use.
        except ValueError as error:
            raise InputError(f"{self.file} has columns of different lengths: {error}") from None

    def _align_columns(self, columns: dict[str, Any]) -> list[pa.Table] | None:
        maps = [column for column in columns.values() if isinstance(column, dict)]
        if not maps:
            return [self._build_table(columns)]
        # Every column has the same row labels. Field names would mean one nested record.
        index = maps[0].keys()
        if len(maps) < len(columns) or any(column.keys() != index for column in maps):
            return None
        has_records = any(isinstance(v, dict | list) for v in columns.get("reviews", {}).values())
        is_envelope = len(columns) == 1 and any(isinstance(v, dict) for v in maps[0].values())
        if has_records or is_envelope or self._count_known(index) or index <= {"label", "value"}:
            return None
        return [self._build_table({k: list(map(v.get, index)) for k, v in columns.items()})]

    def _build_table(self, columns: dict[str, Any]) -> pa.Table:
        limits.check_column_count(self.file, len(columns))
        if len(lengths := set(map(len, columns.values()))) > 1:
            raise ValueError(sorted(lengths))
        cells = {name: (None if v == "" else v for v in column) for name, column in columns.items()}
        return pa.table({name: format_cells(values) for name, values in cells.items()})

    def _extract_keyed(self, members: Members, depth: int) -> list[pa.Table] | None:
        """Read a map from id to a record, or to a container of records. Ids become `key`."""
        members = {
            key: value for key, value in members.items() if not _EMPTY_CONTAINER.fullmatch(value)
        }
        if not members or self._count_known(members):
            return None
        values = list(members.values())
        if len(values) > 1 and all(map(_ARRAY_OF_OBJECTS.match, values)):
            probes = values[:_PROBED_VALUE_COUNT]
            if all(self._is_review(_parse_first_object(value)) for value in probes):
                return self._merge_groups(
                    {key: parse_objects(text) for key, text in members.items()}
                )
        if not all(value[0] == "{" for value in values):
            return None
        first_value = _parse_first_object(values[0])
        if self.extract_records(first_value, depth + 1) is not None:
            groups = {
                key: self.extract_records(_parse_first_object(text), depth + 1) or []
                for key, text in members.items()
            }
            return self._merge_groups(groups)
        has_ids = all(re.search(r"\d", key) for key in members)
        if not (self._is_review(first_value) or (has_ids and self._count_known(first_value))):
            return None
        tables, keys = parse_objects("".join(values)), list(members)
        if keys == list(map(str, range(len(keys)))):  # A default pandas index.
            return tables
        table = pa.concat_tables(tables, promote_options="default")
        return [
            table if "key" in table.column_names else table.append_column("key", format_cells(keys))
        ]

    def _merge_groups(self, groups: dict[str, list[pa.Table]]) -> list[pa.Table]:
        groups = {key: tables for key, tables in groups.items() if tables}
        return [
            _add_constant_column(table, "key", key) if len(groups) > 1 else table
            for key, tables in groups.items()
            for table in tables
        ]

    def _extract_nested(self, members: Members, depth: int) -> list[pa.Table] | None:
        """Read the member that holds the records, and copy the enclosing item to each of them."""
        candidates: dict[str, list[pa.Table]] = {}
        has_text = self._is_review(_select_scalars(members))
        is_envelope = not has_text and all(get_role_score(k, "user", "item") < 70 for k in members)
        review_words = ["review"] if has_text else ["review", "comment", "feedback"]
        for key, value in members.items():
            is_container_key = normalize_name(key) in _CONTAINER_KEYS
            if _ARRAY_OF_OBJECTS.match(value):
                is_candidate = is_envelope or has_word_class(key, *review_words)
                if is_container_key or (
                    is_candidate and self._is_review(_parse_first_object(value))
                ):
                    candidates[key] = parse_objects(value)
            elif normalize_name(key) == "reviews" and value and _EMPTY_CONTAINER.fullmatch(value):
                candidates[key] = []
            elif value[:1] == "{" and (is_container_key or is_envelope):
                tables = self.extract_records(_parse_first_object(value), depth + 1)
                if tables is not None:
                    candidates[key] = tables
        if len(candidates) > 1:
            keys = [key for key in candidates if normalize_name(key) == "reviews"]
            keys = keys or [key for key, tables in candidates.items() if self._has_reviews(tables)]
            if len(keys) != 1:
                raise InputError(f"{self.file} has records under each of {list(candidates)[:9]}")
            candidates = {keys[0]: candidates[keys[0]]}
        for tables in candidates.values():
            names = {name for table in tables for name in table.column_names}
            has_item = any(get_role_score(name, "item") >= _MIN_ITEM_SCORE for name in names)
            for name, value in _find_item_members(members, accept_generic=not has_item).items():
                tables = [_add_constant_column(table, name, value) for table in tables]
            return tables
        return None

    def _has_reviews(self, tables: list[pa.Table]) -> bool:
        return any(self._is_review(dict.fromkeys(table.column_names, "")) for table in tables)
