"""The table that `rank` and `demo` print: a few reviews of the most reviewed items."""

import shutil
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size

from helpful.cli.messages import format_count, print_result
from helpful.io import escape_for_terminal
from helpful.schema import VOTE_COLUMNS

_MAX_EXCERPT_LENGTH = 1000
_DEFAULT_TERMINAL_SIZE = (110, 24)
_MIN_LINE_WIDTH = 60
_REASON_INDENT = " " * 8


def format_table_size(items: np.ndarray) -> str:
    """Return the number of reviews and, if any has an item, of items."""
    reviews = format_count(len(items), "review")
    return f"{reviews} of {format_count(len(pd.unique(items)), 'item')}" if items.any() else reviews


def select_listed_rows(
    items: np.ndarray, ranks: np.ndarray, item_count: int, best_count: int, worst_count: int = 0
) -> np.ndarray:
    """Return the best and worst rows of the `item_count` most reviewed items, in display order."""
    unique_items, review_counts = np.unique(items, return_counts=True)
    selected = []
    for item in unique_items[np.argsort(-review_counts, kind="stable")[:item_count]]:
        rows = np.flatnonzero(items == item)
        rows = rows[(ranks[rows] <= best_count) | (ranks[rows] > len(rows) - worst_count)]
        selected.append(rows[np.argsort(ranks[rows])])
    return np.concatenate(selected)


def print_reviews(
    reviews: pd.DataFrame, rows: np.ndarray, items: np.ndarray, columns: Mapping[str, Any]
) -> None:
    """Print `reviews`, which are at the indices `rows` of `items` and of each of `columns`."""
    records = reviews.to_dict("records")
    cells = {
        "rank": [f"{value:,}" for value in columns["rank"][rows]],
        "blended": [f"{value:.2f}" for value in columns["blended"][rows]],
        "80% interval": [
            f"{lower:.2f} to {upper:.2f}"
            for lower, upper in zip(
                columns["blended_lower"][rows], columns["blended_upper"][rows], strict=True
            )
        ],
        "score": [f"{value:.2f}" for value in columns["score"][rows]],
        "votes": [_format_votes(record) for record in records],
    }
    padded_columns = [
        [cell.rjust(max(map(len, [name, *values]))) for cell in (name, *values)]
        for name, values in cells.items()
    ]
    header, *lines = ("  ".join(line) for line in zip(*padded_columns, strict=True))
    previous_item = None
    for record, line, row, item in zip(records, lines, rows, items[rows], strict=True):
        if item != previous_item:
            item_name = record["item"] if item else "No item" if items.any() else "All reviews"
            review_count = format_count(int((items == item).sum()), "review")
            print_result()
            print_result(_truncate_line(f"{item_name} ({review_count})"))
            print_result(f"  {header}  review")
            previous_item = item
        print_result(_truncate_line(f"  {line}  {_format_excerpt(record)}"))
        if "reasons" in columns:
            for reason_line in _wrap_reasons(columns["reasons"][row] or "no notable reason"):
                print_result(reason_line)
    print_result()


def _format_votes(review: dict[str, Any]) -> str:
    counts = [review[name] for name in VOTE_COLUMNS if name in review]
    if not counts or pd.isna(counts).any() or counts == [0, 0]:
        return "-"
    return "/".join(f"{count:,.0f}" for count in counts)


def _format_excerpt(review: dict[str, Any]) -> str:
    fields = (str(review.get(name) or "")[:_MAX_EXCERPT_LENGTH] for name in ("title", "text"))
    return " ".join(" | ".join(filter(str.strip, fields)).split()) or "(no text)"


def _wrap_reasons(reasons: str) -> list[str]:
    """Return indented lines that break between statements."""
    first, *statements = reasons.split("; ")
    lines = [_REASON_INDENT + first]
    for statement in statements:
        if cell_len(joined := f"{lines[-1]}; {statement}") <= _get_line_width():
            lines[-1] = joined
        else:
            lines.append(_REASON_INDENT + statement)
    return lines


def _get_line_width() -> int:
    return max(shutil.get_terminal_size(_DEFAULT_TERMINAL_SIZE).columns, _MIN_LINE_WIDTH)


def _truncate_line(line: str) -> str:
    line, width = escape_for_terminal(line), _get_line_width()
    return line if cell_len(line) <= width else set_cell_size(line, width - 3) + "..."
