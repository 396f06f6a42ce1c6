"""The reviews that the report shows, as JSON data for its script."""

import html
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
lazy from jinja2.utils import htmlsafe_json_dumps

from helpful.corpus.votes import VotedCorpus
from helpful.explain.inputs import select_rows
from helpful.explain.labels import WRITING_GROUPS
from helpful.explain.page_summary import BaselineOrder
from helpful.explain.reasons import count_votes, describe_positions, select_reasons
from helpful.explain.templates import SEPARATOR
from helpful.features.reasons import ITEM, REASONS
from helpful.io import escape_for_terminal
from helpful.models.base import ReviewRegressor
from helpful.ranking.order import PAGE_SIZE
from helpful.ranking.page import Page

MAX_TEXT_LENGTH = 1000
_MAX_NAME_LENGTH = 150
_MAX_ITEMS, _MAX_UNVOTED = 400, 10
_MAX_ITEM_BYTES = 4_000_000  # The rest of the report takes well under 1 MB.
_MARKED_TERM_COUNT = 4
_LINE_BREAK = re.compile(r"<br\s*/?>|\r\n?", re.IGNORECASE)
_ENTITY = re.compile(r"&(\w+|#\d{1,7}|#x[\da-fA-F]{1,6});")

# Returns the input rows, including their text, at the given indices.
type RowReader = Callable[[np.ndarray], pd.DataFrame]


def collect_cards(
    model: ReviewRegressor,
    voted: VotedCorpus,
    page: Page,
    baseline: BaselineOrder,
    read_rows: RowReader,
) -> dict[str, list[dict[str, Any]]]:
    """Return both pages of the most reviewed "items", and the best "unvoted" reviews."""
    table = voted.corpus.table
    _, codes, sizes = np.unique(table.item, return_inverse=True, return_counts=True)
    listed_codes = np.argsort(-sizes, kind="stable")[:_MAX_ITEMS]
    is_on_page = np.minimum(page.columns["rank"], baseline.rank) <= PAGE_SIZE
    page_rows = np.flatnonzero(np.isin(codes, listed_codes) & is_on_page)
    unvoted_rows = _select_unvoted_rows(voted, page, len(sizes))
    rows = np.union1d(page_rows, unvoted_rows)
    records = dict(zip(rows, read_rows(rows).to_dict("records"), strict=True))
    explanations = _explain_rows(model, voted, page, rows)
    cards = {
        row: _build_card(records[row], page, row) | explanation
        for row, explanation in zip(rows, explanations, strict=True)
    }

    def get_item_name(row: int) -> str:
        name = to_plain_text(records[row].get("item"))
        return name or ("No item" if table.item.any() else "All reviews")

    class_counts = np.bincount(3 * codes + page.rating_classes, minlength=3 * len(sizes))
    items, byte_count = [], 0
    for code in listed_codes:
        item_rows = page_rows[codes[page_rows] == code]
        item = {
            "name": get_item_name(item_rows[0]),
            "size": int(sizes[code]),
            "classCounts": class_counts[3 * code : 3 * code + 3].tolist(),
            "reviews": [cards[row] | {"baseline": int(baseline.rank[row])} for row in item_rows],
        }
        if (byte_count := byte_count + len(htmlsafe_json_dumps(item))) > _MAX_ITEM_BYTES:
            break
        items.append(item)
    unvoted = [cards[row] | {"item": get_item_name(row)} for row in unvoted_rows]
    return {"items": items, "unvoted": unvoted}


def to_plain_text(value: Any, max_length: int = _MAX_NAME_LENGTH) -> str:
    """Return `value` with line breaks and HTML entities decoded, truncated to `max_length`."""
    text = "" if pd.isna(value) else str(value)
    prefix = _LINE_BREAK.sub("\n", text[: 2 * max_length])
    lines = _ENTITY.sub(lambda match: html.unescape(match[0]), prefix).split("\n")
    prefix = "\n".join(escape_for_terminal(line.strip()) for line in lines if line.strip())
    return prefix[:max_length] + "…" * (len(prefix) > max_length or len(text) > 2 * max_length)


def _select_unvoted_rows(voted: VotedCorpus, page: Page, item_count: int) -> np.ndarray:
    """Return the best reviews without a vote; one per item if there are enough items."""
    table, is_unvoted = voted.corpus.table, count_votes(voted) == 0
    rows = np.flatnonzero(is_unvoted & ~page.is_copy & ~is_unvoted.all())
    rows = rows[np.lexsort((table.key[rows], -page.columns["blended"][rows]))]
    rows = rows[~pd.Index(table.duplicate_key[rows]).duplicated()]
    if item_count >= _MAX_UNVOTED:
        rows = rows[~pd.Index(table.item[rows]).duplicated()]
    return rows[:_MAX_UNVOTED]


def _build_card(record: dict[str, Any], page: Page, row: int) -> dict[str, Any]:
    rating = pd.to_numeric(record.get("rating", np.nan), errors="coerce")
    names = "blended_lower", "blended", "blended_upper"
    return {
        "title": to_plain_text(record.get("title")),
        "text": to_plain_text(record["text"], MAX_TEXT_LENGTH),
        "date": to_plain_text(record.get("time"))[:10],
        "rating": round(float(rating), 2) if pd.notna(rating) and np.isfinite(rating) else None,
        "ratingClass": int(page.rating_classes[row]),
        "posterior": [round(float(page.columns[name][row]), 3) for name in names],
        "model": int(page.columns["rank"][row]),
    }


def _explain_rows(
    model: ReviewRegressor, voted: VotedCorpus, page: Page, rows: np.ndarray
) -> list[dict[str, Any]]:
    """Return the reasons, position clauses and marked terms of each of the sorted `rows`."""
    corpus = select_rows(voted.corpus, rows)
    summary = model.context_summary.with_lengths(voted.corpus.table)
    # The item's record is the same for every review on a page.
    reasons = select_reasons(model, summary, corpus, out_of_fold=True, excluded_group=ITEM)
    statements = list(map(to_plain_text, reasons.statements.to_pylist()))
    positions = describe_positions(voted, page, rows).to_pylist()
    names, terms = [], np.empty((len(rows), 2, 0), int)
    if effects := model.word_effects:
        names = list(map(to_plain_text, effects.names.to_pylist()))
        terms = effects.find_terms(corpus, True, _MARKED_TERM_COUNT)
    return [
        {
            "reasons": [
                [statements[index], round(float(size), 3), REASONS[group] in WRITING_GROUPS]
                for index, size, group in zip(indices, contributions, groups, strict=True)
                if index >= 0
            ],
            "position": position.split(SEPARATOR) if position else [],
            "terms": [[names[index] for index in side if index >= 0] for side in sides],
        }
        for indices, contributions, groups, position, sides in zip(
            reasons.indices, reasons.contributions, reasons.groups, positions, terms, strict=True
        )
    ]
