"""Hints for a review's writer: only what they can change, and independent of the rating."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from helpful.corpus.encoding import Corpus, encode_reviews
from helpful.corpus.frames import get_extra_features
from helpful.explain.facts import compute_figures, list_length_comparisons
from helpful.explain.reasons import convert_to_series, map_batches
from helpful.explain.templates import render_clauses
from helpful.features.reasons import FACETS, REASONS, STRUCTURE, WORDING
from helpful.models.base import ReviewRegressor
from helpful.models.explanation import compute_clipped_contributions

_MIN_LOSSES = {"ratio": 0.03, "count": 0.1}  # On the fitted scale.


def suggest_edits(model: ReviewRegressor, X: Any) -> pd.Series:
    """Return hints for each review's writer, separated by semicolons; empty if there are none.

    An example is ``add detail: 22 words, against 55 for this item``. A hint is given where the
    text's structure or content lowers the score. The rating is not read, and no hint names a word,
    because advice on words would be advice on the opinion.

    Parameters
    ----------
    model : regressor
        A fitted model.
    X : DataFrame
        Drafts. Only ``text`` and any `extra_features` are required;
        with ``item``, lengths are compared within the item.
    """
    check_is_fitted(model)
    corpus = encode_reviews(X, getattr(model, "n_jobs", None), get_extra_features(model))
    table = replace(corpus.table, rating=np.full_like(corpus.table.rating, np.nan))
    # A draft may lack fitted columns, which are then read as null.
    schema = replace(corpus.schema, columns=tuple(model.columns_))
    corpus = model.encode_fitted(replace(corpus, table=table, schema=schema))
    strings = map_batches(lambda batch: _format_hints(model, batch), corpus)
    return convert_to_series(strings, X, "hints")


def _format_hints(model: ReviewRegressor, corpus: Corpus) -> pa.Array:
    values = compute_clipped_contributions(model, corpus, False)[:, 1:]
    contributions = dict(zip(REASONS, values.T, strict=True))
    summary = model.context_summary
    figures, length_sign = compute_figures(model, summary, corpus), summary.length_sign
    structure, content = contributions[STRUCTURE], contributions[WORDING] + contributions[FACETS]
    min_loss = _MIN_LOSSES[model.target_]
    has_structure_loss = structure <= -min_loss

    conditions = [
        (
            "remove padding: {effective_length:,.0f} of its {length:word|words} count",
            figures["is_padded"],
        )
    ]
    action = "add detail" if length_sign > 0 else "shorten it"
    is_pending = has_structure_loss
    for sign, comparison in list_length_comparisons(figures):
        mask = is_pending & (sign == -length_sign)
        conditions.append((f"{action}: {{effective_length:word|words}}, {comparison}", mask))
        is_pending = is_pending & ~mask
    conditions += [
        (
            "use fewer capitals: {capital_share:.0%} of its letters are",
            has_structure_loss & figures["has_capitals"],
        ),
        (
            "use fewer exclamation marks: it has {exclamations}",
            has_structure_loss & figures["has_exclamations"],
        ),
        (
            "be specific about the item and your experience with it",
            np.maximum(content, content + structure) <= -min_loss,
        ),
    ]
    clauses = [(template, np.flatnonzero(mask)) for template, mask in conditions]
    return render_clauses(clauses, figures, len(corpus))
