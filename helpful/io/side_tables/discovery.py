"""Distinguish side tables from the files of reviews beside them."""

import re
from collections.abc import Collection
from dataclasses import replace

from helpful.errors import InputError
from helpful.io.column_names import get_role_score
from helpful.io.formats.sources import Source

# The other files of Yelp and Amazon: a word of the file name, and columns that reviews lack.
_SIDE_FILES = (
    ("users", "users?", {"average_stars", "review_count", "fans"}),
    ("items", "business(es)?", {"categories", "review_count", "latitude"}),
    ("checkins", "check.?ins?", {"checkin_info", "date", "time"}),
    ("ignored", "tips?|photos?", {"compliment_count", "likes", "photo_id"}),
)
_AMAZON_METADATA_NAME = re.compile(r"(?<![a-z])meta(data)?(?![a-z])")


def is_amazon_metadata(names: Collection[str]) -> bool:
    """Return whether the columns are those of Amazon's `meta_*` tables of items."""
    has_author = any(get_role_score(name, "user") >= 70 for name in names)
    markers = {"main_category", "also_buy", "imUrl", "salesRank", "categories", "rating_number"}
    has_key = "asin" in names or "parent_asin" in names
    return has_key and not markers.isdisjoint(names) and not has_author


def split_side_tables(sources: list[Source]) -> tuple[list[Source], dict[str, list[Source]]]:
    """Return the sources of reviews, and those of "users", "items" and "checkins"."""
    groups: dict[str, list[Source]] = {}
    for source in sources:
        groups.setdefault(_classify_source(source, len(sources) == 1), []).append(source)
    if "reviews" in groups:
        groups.pop("ignored", None)
        return groups.pop("reviews"), groups
    if groups.keys() == {"items"} and not sources[0].expected_names:
        raise InputError(
            f"{sources[0]} is a table of items, not of reviews; pass it as `items` with the reviews"
        )
    return sources, {}


def _classify_source(source: Source, is_alone: bool) -> str:
    stem = source.file.stem.lower() if source.file else ""
    if _AMAZON_METADATA_NAME.search(stem):
        names = _read_column_names(source)
        if is_amazon_metadata(names) and all(get_role_score(n, "text") < 85 for n in names):
            return "items"
    for kind, word, markers in () if is_alone else _SIDE_FILES:
        if re.search(f"(?<![a-z])({word})(?![a-z])", stem):
            names = _read_column_names(source)
            is_review = "text" in names and (kind != "ignored" or "stars" in names)
            if names & {"user_id", "business_id"} and names & markers and not is_review:
                return kind
    return "reviews"


def _read_column_names(source: Source) -> set[str]:
    table = next(replace(source, is_side_table=True).read_tables(), None)
    return set() if table is None else set(table.column_names)
