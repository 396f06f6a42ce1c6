"""The `reasons` column: the facts behind each review's score, and what set its position."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from helpful.corpus.encoding import Corpus
from helpful.corpus.frames import append_columns
from helpful.corpus.ratings import CRITICAL, POSITIVE
from helpful.corpus.votes import VotedCorpus, encode_for_model
from helpful.explain.facts import FactTable
from helpful.explain.templates import SEPARATOR, render_clauses, render_template
from helpful.features.reasons import REASONS
from helpful.models.base import ReviewRegressor
from helpful.models.context_summary import ContextSummary
from helpful.models.explanation import compute_clipped_contributions
from helpful.models.words import join_names
from helpful.ranking.page import Page, build_page
from helpful.runtime.progress import report_progress
lazy from helpful.models.default.regressor import HelpfulnessRegressor

_REASON_COUNT = 3
_MIN_CONTRIBUTION = 0.0051  # A smaller one could be printed as 0.00, or as a factor of 1.00.
_MIN_RELATIVE_SIZE = 0.1  # Of the review's leading reason.


@dataclass(frozen=True)
class Reasons:
    """Each review's leading reasons. The NumPy arrays have shape (n, 3), in descending size."""

    statements: pa.Array
    indices: np.ndarray  # Into `statements`; -1 where a review has fewer reasons.
    groups: np.ndarray  # Into `REASONS`.
    contributions: np.ndarray


def leading_reasons(model: ReviewRegressor, X: Any, out_of_fold: bool = False) -> pd.Series:
    """Return up to three statements of fact for each review, separated by semicolons.

    An example is ``22 words, against 55 for this item (-0.06)``. In brackets is the contribution
    of the statement's group in `model.explain`; for counts, the factor on 1 + votes (``x1.40``).

    Parameters
    ----------
    model : regressor
        A fitted model. Typical values are computed from the reviews in its context.
    X : DataFrame
    out_of_fold : bool, default=False
        Explain `predict_out_of_fold`, and not `predict`.
    """
    corpus = model.encode_fitted(X)
    summary = model.context_summary.with_lengths(corpus.table)
    return convert_to_series(_format_reasons(model, summary, corpus, out_of_fold), X, "reasons")


def explain_ranking(reviews: Any, model: ReviewRegressor | None = None, **options: Any) -> Any:
    """Return the result of `rank_reviews` with a ``reasons`` column, as ``rank --explain`` does.

    The out-of-fold `leading_reasons` are followed by what else set the review's position: its
    votes, the rating quota, being a copy, or exploration. `options` are those of `rank_reviews`.
    """
    if model is None:
        model = HelpfulnessRegressor(random_state=options.get("random_state", 0))
    model, voted = copy.deepcopy(model), encode_for_model(model, reviews)
    page = build_page(model, voted, **options)
    reasons = explain_page(model, voted, page, np.ones(len(voted.corpus), bool))
    return append_columns(reviews, {**page.columns, "reasons": reasons})


def explain_page(model: ReviewRegressor, voted: VotedCorpus, page: Page, mask: np.ndarray) -> Any:
    """Return the `reasons` of `explain_ranking` as a pandas array, null where `mask` is false."""
    corpus = model.encode_fitted(voted.corpus)
    summary = model.context_summary.with_lengths(corpus.table)
    scores = _format_reasons(model, summary, corpus.select(mask), True).to_pandas()
    positions = describe_positions(voted, page, np.flatnonzero(mask)).to_pandas()
    reasons = (scores + SEPARATOR + positions).str.strip(SEPARATOR).array
    return reasons.take(np.where(mask, mask.cumsum() - 1, -1), allow_fill=True)


def describe_positions(voted: VotedCorpus, page: Page, rows: np.ndarray) -> pa.Array:
    """Return what set the position of each of `rows`, apart from its score."""
    codes, _ = pd.factorize(voted.corpus.table.item)
    class_counts = np.bincount(3 * codes + page.rating_classes)
    classes, item_codes = page.rating_classes[rows], codes[rows]
    fields = {"share": class_counts[3 * item_codes + classes] / np.bincount(codes)[item_codes]}
    conditions = []
    if (votes := voted.votes) and (count_votes(voted) > 0).any():
        fields |= {"helpful": votes.helpful[rows], "total": count_votes(voted)[rows]}
        if votes.total is None:
            conditions.append(("{helpful:helpful vote|helpful votes}", fields["total"] > 0))
        else:
            template = "{helpful:,.0f} of {total:voter|voters} found it helpful"
            conditions.append((template, fields["total"] > 0))
        conditions.append(("no votes yet", fields["total"] == 0))
    for rating_class, name in (CRITICAL, "critical"), (POSITIVE, "positive"):
        template = f"moved up by the rating quota: {{share:.0%}} of the item's reviews are {name}"
        conditions.append((template, page.is_promoted[rows] & (classes == rating_class)))
    conditions += [
        ("moved up for exploration: it needs more votes", page.is_explored[rows]),
        ("moved last: a copy of a higher review", page.is_copy[rows]),
    ]
    clauses = [(template, np.flatnonzero(mask)) for template, mask in conditions]
    return render_clauses(clauses, fields, len(rows))


def count_votes(voted: VotedCorpus) -> np.ndarray:
    """Return each review's number of votes; 0 where it is unknown."""
    if voted.votes is None:
        return np.zeros(len(voted.corpus))
    return np.nan_to_num(voted.votes.helpful if voted.votes.total is None else voted.votes.total)


def select_reasons(
    model: ReviewRegressor,
    summary: ContextSummary,
    corpus: Corpus,
    out_of_fold: bool,
    suffix: str = "",
    excluded_group: str | None = None,
) -> Reasons:
    """Return the largest contributions that have a fact, except that of `excluded_group`.

    `suffix` is appended to each template, and may use the fields `contribution` and `factor`.
    """
    contributions = compute_clipped_contributions(model, corpus, out_of_fold)[:, 1:]
    by_group = dict(zip(REASONS, contributions.T, strict=True))
    table = FactTable(model, summary, corpus, by_group, out_of_fold)
    fact_indices = np.full(contributions.shape[::-1], -1)
    for index, fact in reversed(list(enumerate(table.facts))):
        mask = np.broadcast_to(fact.mask & (fact.group != excluded_group), len(corpus))
        fact_indices[REASONS.index(fact.group), mask] = index
    sizes = abs(contributions) * (fact_indices.T >= 0)
    min_sizes = np.maximum(_MIN_RELATIVE_SIZE * sizes.max(axis=1, keepdims=True), _MIN_CONTRIBUTION)
    fact_indices = np.where(sizes >= min_sizes, fact_indices.T, -1)
    groups = np.argsort(-sizes, axis=1, kind="stable")[:, :_REASON_COUNT]
    selected = np.take_along_axis(fact_indices, groups, axis=1)

    indices, statements, offset = np.full(groups.shape, -1), [pa.array([], pa.large_string())], 0
    for index in np.unique(selected[selected >= 0]):
        fact, (rows, columns) = table.facts[index], np.nonzero(selected == index)
        values = contributions[:, REASONS.index(fact.group)]
        fields = table.fields | {"contribution": values, "factor": np.exp(values)}
        statements.append(render_template(fact.template + suffix, fields, rows))
        indices[rows, columns] = np.arange(offset, offset := offset + len(rows))
    selected_contributions = np.take_along_axis(contributions, groups, axis=1)
    return Reasons(pa.concat_arrays(statements), indices, groups, selected_contributions)


def map_batches(function: Callable[[Corpus], pa.Array], corpus: Corpus) -> pa.ChunkedArray:
    """Return the strings that `function` gives for each batch of `corpus`, reporting progress."""
    chunks: list[pa.Array] = []
    for batch in corpus.iter_batches():
        report_progress("Explaining", sum(map(len, chunks)), len(corpus))
        chunks.append(function(batch))
    return pa.chunked_array(chunks, pa.large_string())


def convert_to_series(strings: pa.ChunkedArray, X: Any, name: str) -> pd.Series:
    """Return `strings` as a series, with the index of `X` if that is a pandas frame."""
    series = strings.to_pandas().rename(name)
    return series.set_axis(X.index) if isinstance(X, pd.DataFrame) else series


def _format_reasons(
    model: ReviewRegressor, summary: ContextSummary, corpus: Corpus, out_of_fold: bool
) -> pa.ChunkedArray:
    suffix = " ({contribution:+.2f})" if model.target_ == "ratio" else " (x{factor:.2f})"

    def format_batch(batch: Corpus) -> pa.Array:
        reasons = select_reasons(model, summary, batch, out_of_fold, suffix)
        return join_names(reasons.statements, reasons.indices, SEPARATOR)

    return map_batches(format_batch, corpus)
