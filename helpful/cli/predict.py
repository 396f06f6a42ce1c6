"""`helpful predict`."""

from pathlib import Path
from typing import Annotated, Any

from helpful.cli.messages import format_count, print_result
from helpful.cli.options import (
    TABLE_OUTPUT_HELP,
    CommonOptions,
    ExplainOption,
    ModelArgument,
    ReviewsArgument,
    make_option,
    make_output_option,
)
lazy from helpful.explain import leading_reasons, suggest_edits


def run_predict(
    options: CommonOptions,
    model_path: ModelArgument,
    reviews: ReviewsArgument,
    output: Annotated[Path, make_output_option(TABLE_OUTPUT_HELP, "OUT")],
    explain: ExplainOption = False,
    hints: Annotated[
        bool, make_option("--hints", help="Add a `hints` column: what the writer could improve.")
    ] = False,
) -> None:
    """Score reviews with a saved model.

    Writes the rows in input order, with a `score` column. Their votes are not read.
    """
    options.check_table_output(output, [model_path, *reviews])
    model = options.load_model(model_path)
    with options.open_source(reviews) as source:
        corpus = source.encode().corpus
        columns: dict[str, Any] = {"score": model.partial_fit(corpus).predict(corpus)}
        if explain:
            columns["reasons"] = leading_reasons(model, corpus).array
        if hints:
            columns["hints"] = suggest_edits(model, corpus).array
        source.write(columns, output)
    print_result(f"Scored {format_count(len(corpus), 'review')}, and wrote {output}.")
