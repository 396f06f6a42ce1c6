"""`helpful rank`."""

from pathlib import Path
from typing import Annotated, Any

lazy import numpy as np

from helpful.cli.messages import print_result
from helpful.cli.options import (
    TABLE_OUTPUT_HELP,
    CheckpointOption,
    CommonOptions,
    ExplainOption,
    ModelOption,
    ReviewsArgument,
    make_option,
    make_output_option,
)
lazy from helpful.cli.listing import format_table_size, print_reviews, select_listed_rows
lazy from helpful.explain.reasons import explain_page
lazy from helpful.ranking.page import build_page

_LISTED_REVIEWS_PER_ITEM = 3
_LISTED_ITEMS_WITH_OUTPUT = 3
_LISTED_ITEMS_WITHOUT_OUTPUT = 10


def run_rank(
    options: CommonOptions,
    reviews: ReviewsArgument,
    output: Annotated[Path | None, make_output_option(TABLE_OUTPUT_HELP, "OUT")] = None,
    top: Annotated[
        int | None, make_option(help="Keep only each item's N best reviews.", metavar="N", min=1)
    ] = None,
    no_balance: Annotated[
        bool, make_option("--no-balance", help="Do not keep ratings in proportion on the page.")
    ] = False,
    explore: Annotated[
        int,
        make_option(
            help="Give N of the first five positions to reviews with few votes.",
            metavar="N",
            min=0,
            max=5,
        ),
    ] = 0,
    model_path: ModelOption = None,
    explain: ExplainOption = False,
    checkpoint: CheckpointOption = None,
) -> None:
    """Order each item's reviews, most helpful first.

    Learns from the reviews' votes, if they have any, and adds five columns. `score` is the
    prediction without the review's own votes. `blended` is the estimate given those votes, and
    `blended_lower` and `blended_upper` bound its 80% interval. `rank` is the position within the
    item, from 1: by `blended_lower`, with ratings in proportion and copies last.
    """
    if output:
        options.check_table_output(output, [model_path, *reviews])
    saved_model = options.load_model(model_path) if model_path else None
    with options.open_source(reviews) as source:
        voted = source.encode()
        model = saved_model or options.create_model()
        page = build_page(
            model,
            voted,
            checkpoint,
            balance=not no_balance,
            explore=explore,
            min_votes=options.min_votes,
            random_state=options.seed,
        )
        columns: dict[str, Any] = dict(page.columns)
        items, ranks = voted.corpus.table.item, columns["rank"]
        item_count = _LISTED_ITEMS_WITH_OUTPUT if output else _LISTED_ITEMS_WITHOUT_OUTPUT
        rows = select_listed_rows(items, ranks, item_count, top or _LISTED_REVIEWS_PER_ITEM)
        if explain:
            # Explain only the rows that are written or printed.
            mask = ranks <= (top or len(ranks)) if output else np.isin(np.arange(len(ranks)), rows)
            columns["reasons"] = explain_page(model, voted, page, mask)
        listed_reviews = source.write(columns, output, ranks <= top if top else None, rows)
    print_reviews(listed_reviews, rows, items, columns)
    if output:
        print_result(f"Ranked {format_table_size(items)}, and wrote {output}.")
    else:
        print_result(f"Ranked {format_table_size(items)}. Add -o ranked.csv to save them.")
