"""`helpful report`."""

from pathlib import Path
from typing import Annotated

from helpful.cli.messages import print_result
from helpful.cli.options import CommonOptions, ModelOption, ReviewsArgument, make_output_option
lazy from helpful.explain.report import SUFFIXES, rank_and_report


def run_report(
    options: CommonOptions,
    reviews: ReviewsArgument,
    output: Annotated[Path, make_output_option("The report file to write.", "OUT.html")],
    model_path: ModelOption = None,
) -> None:
    """Write a report with a test on held-out votes, each item's page, and what voters reward.

    The report is one HTML file that works offline.
    """
    options.check_output(output, [model_path, *reviews], SUFFIXES)
    model = options.load_model(model_path) if model_path else options.create_model()
    with options.open_source(reviews) as source:
        _, verdict = rank_and_report(
            model,
            source.encode(),
            lambda rows: source.write({}, None, returned_rows=rows),
            output,
            format_report_title(reviews),
            options.min_votes,
            options.seed,
        )
    print_result(verdict)
    print_result(f"Wrote {output}.")


def format_report_title(paths: list[Path]) -> str:
    """Return a title without the parent directories, which a shared report should not disclose."""
    return paths[0].resolve().name + (f" and {len(paths) - 1:,} more" if paths[1:] else "")
