"""`helpful demo`."""

from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np

from helpful.cli.messages import print_result
from helpful.cli.options import CommonOptions, make_output_option
from helpful.cli.report import format_report_title
lazy from helpful.cli.listing import format_table_size, print_reviews, select_listed_rows
lazy from helpful.corpus.votes import encode_for_model
lazy from helpful.datasets import make_reviews
lazy from helpful.explain.reasons import explain_page
lazy from helpful.explain.report import SUFFIXES, rank_and_report

_REVIEW_COUNT = 5000
_DEFAULT_OUTPUT = Path("demo-report.html")


def run_demo(
    options: CommonOptions,
    reviews: Annotated[
        list[Path] | None,
        typer.Argument(metavar="REVIEWS", help="Reviews to use instead of synthetic ones."),
    ] = None,
    output: Annotated[
        Path, make_output_option(f"The report file; {_DEFAULT_OUTPUT} by default.", "OUT.html")
    ] = _DEFAULT_OUTPUT,
) -> None:
    """Rank synthetic reviews, print a few items' best and worst, and write a report."""
    options.check_output(output, reviews or [], SUFFIXES)
    if reviews:
        frame = options.read_frame(reviews)
    else:
        print_result("These reviews are synthetic: their text and votes are generated.")
        frame = make_reviews(_REVIEW_COUNT, random_state=options.seed)
    model = options.create_model()
    voted = encode_for_model(model, frame)
    title = format_report_title(reviews) if reviews else "Synthetic reviews of headphones"
    page, verdict = rank_and_report(
        model, voted, frame.take, output, title, options.min_votes, options.seed
    )
    items = voted.corpus.table.item
    rows = select_listed_rows(
        items, page.columns["rank"], item_count=3, best_count=2, worst_count=1
    )
    reasons = explain_page(model, voted, page, np.isin(np.arange(len(items)), rows))
    print_reviews(frame.iloc[rows], rows, items, {**page.columns, "reasons": reasons})
    print_result(verdict)
    print_result(
        f"Ranked {format_table_size(items)}. To rank a file: helpful rank reviews.csv -o ranked.csv"
    )
    print_result(f"Wrote the report {output}. Open it in a browser.")
