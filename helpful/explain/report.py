"""The report: one HTML file that needs no network."""

import base64
import copy
import hashlib
import math
import os
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
lazy import jinja2

from helpful import __version__
from helpful.corpus.votes import VotedCorpus, encode_for_model
from helpful.evaluation.formatting import format_number
from helpful.evaluation.held_out_votes import VoteSplit
from helpful.explain import cards, figures, page_summary, verdict
from helpful.explain.findings import collect_findings
from helpful.explain.importances import MAX_SAMPLE_ROWS
from helpful.explain.inputs import encode_with_target
from helpful.explain.reasons import count_votes
from helpful.features.aggregates import compute_nanmean
from helpful.io import check_output
from helpful.models.base import ReviewRegressor
from helpful.ranking.order import PAGE_SIZE
from helpful.ranking.page import Page, build_page
from helpful.runtime.files import atomic_write
from helpful.runtime.progress import report_progress
from helpful.schema import MIN_VOTES
lazy from helpful.models.default.regressor import HelpfulnessRegressor

SUFFIXES = (".html", ".htm")


def write_report(
    reviews: Any,
    path: str | os.PathLike,
    model: ReviewRegressor | None = None,
    *,
    title: str = "Your reviews",
    min_votes: int = MIN_VOTES,
    random_state: int = 0,
) -> None:
    """Write what ``helpful report`` writes: one HTML file that works offline.

    Parameters
    ----------
    reviews : DataFrame
        A pandas or polars frame, as from `read_reviews`. Votes are optional.
    path : path
        The output file, with the suffix ``.html``.
    model : regressor, optional
        As in `rank_reviews`: a fitted model, which is not modified, or one to fit a copy of.
    title : str, default="Your reviews"
        The name of the table in the report.
    min_votes : int, default=1
        Shares of fewer votes are neither learned from nor tested.
    random_state : int, default=0
        Seeds the held-out votes, and the default model.
    """
    check_output(path, (), SUFFIXES)
    if model is None:
        model = HelpfulnessRegressor(random_state=random_state)

    def read_rows(rows: np.ndarray) -> pd.DataFrame:
        is_pandas = isinstance(reviews, pd.DataFrame)
        return reviews.iloc[rows] if is_pandas else reviews[rows].to_pandas()

    voted = encode_for_model(model, reviews)
    rank_and_report(copy.deepcopy(model), voted, read_rows, path, title, min_votes, random_state)


def rank_and_report(
    model: ReviewRegressor,
    voted: VotedCorpus,
    read_rows: cards.RowReader,
    path: str | os.PathLike,
    title: str,
    min_votes: int,
    random_state: int,
) -> tuple[Page, str]:
    """Rank as `build_page` does, write the report, and return the page and the verdict."""
    is_saved_model = model.__sklearn_is_fitted__()
    page = build_page(model, voted, min_votes=min_votes, random_state=random_state)
    split = VoteSplit(min_votes=model.min_votes_, random_state=random_state)
    comparison = verdict.compare_with_orders(model, voted, split)
    report_progress("Drawing the report")
    voted, score = encode_with_target(model, voted), page.columns["score"]
    table, vote_counts = voted.corpus.table, count_votes(voted)
    headline = verdict.format_headline(comparison, bool(vote_counts.any()))
    baseline = page_summary.BaselineOrder.from_corpus(voted)
    text = _render_html(
        title=title,
        model_name=type(model).__name__,
        is_ratio=model.target_ == "ratio",
        is_saved_model=is_saved_model,
        is_prior_only=getattr(model, "is_prior_only_", False),
        review_count=len(table),
        item_count=len(pd.unique(table.item)) if table.item.any() else 0,
        unvoted_count=int((vote_counts == 0).sum()),
        headline=headline,
        comparison=comparison,
        order_results=comparison and verdict.list_order_results(comparison),
        baseline_label=baseline.label,
        page_shares=page_summary.compute_page_shares(voted, page, baseline),
        calibration=comparison and page_summary.compute_calibration_by_votes(voted, score, split),
        latent=_describe_latent_model(model),
        plots=figures.render_plots(model, voted, score),
        level_words=figures.list_level_words(model, voted),
        **collect_findings(model, voted),
        data={
            **cards.collect_cards(model, voted, page, baseline, read_rows),
            "pageSize": PAGE_SIZE,
            "isRatio": model.target_ == "ratio",
            "baselineLabel": baseline.label,
            "ratingScale": model.context_summary.rating_scale,
            "hasRatings": not np.isnan(table.rating).all(),
            "hasBinaryRatings": model.context_summary.has_binary_ratings,
        },
    )
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(text.encode())
    return page, headline


def _describe_latent_model(model: ReviewRegressor) -> dict[str, Any] | None:
    if not hasattr(model, "latent_"):
        return None
    return {
        "facet_count": len(model.latent_.coherence),
        "coherence": float(compute_nanmean(model.latent_.coherence, np.nan)),
        "levels_describe_style": model.latent_.levels_describe_style,
    }


def _render_html(**variables: Any) -> str:
    template, style, script = (
        (files(__package__) / f"report.{suffix}").read_text("utf-8")
        for suffix in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "number": format_number,
        "commas": "{:,}".format,
        "percent": "{:.0%}".format,
        "exp": math.exp,
        "plain_text": cards.to_plain_text,
    }
    environment.tests |= {"finite": math.isfinite}
    return environment.from_string(template).render(
        **variables,
        version=__version__,
        max_text_length=cards.MAX_TEXT_LENGTH,
        max_sample_rows=MAX_SAMPLE_ROWS,
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
