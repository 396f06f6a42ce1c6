"""`helpful inspect`, and the lines on a model's error that `helpful update` prints too."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from helpful.cli.messages import format_count, print_result
from helpful.cli.options import CommonOptions, ModelArgument, make_option
lazy from helpful.models.base import ReviewRegressor
lazy from helpful.models.monitoring import VoteError, inspect_model


def run_inspect(
    options: CommonOptions,
    model_path: ModelArgument,
    reviews: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="REVIEWS", help="Newer reviews with votes, to measure the error on."
        ),
    ] = None,
    as_json: Annotated[bool, make_option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Show what a model was fitted on, and how it does on newer votes."""
    model = options.load_model(model_path)
    if reviews:
        with options.open_source(reviews) as source:
            description = inspect_model(model, source.encode())
    else:
        description = inspect_model(model)
    if as_json:
        for line in json.dumps(description, indent=2, allow_nan=False).splitlines():
            print_result(line)
        return
    _print_description(description)
    if reviews:
        print_error(model, description["new_votes"] and VoteError(**description["new_votes"]))
    print_refit_advice(description["refit_reasons"])


def print_error(model: ReviewRegressor, error: VoteError | None) -> None:
    """Print the error on newer votes beside the error at fitting time."""
    if error is None:
        print_result("No error was measured: that needs reviews with both votes and text.")
        return
    summary = model.fit_summary_
    print_result(
        f"On the votes of {format_count(error.reviews, 'review')}: "
        f"{_format_error(error.mse, error.bias)}. "
        f"At fitting time: {_format_error(summary.mse, summary.bias)}."
    )


def print_refit_advice(reasons: list[str]) -> None:
    if reasons:
        print_result(f"A refit is due: {'; '.join(reasons)}.")


def _print_description(description: dict[str, Any]) -> None:
    fitted, scale = description["fitted"], description["rating_scale"]
    is_ratio = description["target"] == "ratio"
    lines = {
        "Model": f"{description['estimator']}, for the "
        f"{'share' if is_ratio else 'count'} of helpful votes",
        "Fitted on": _format_table(fitted),
        "Holds now": _format_table(description["current"]),
        "Updates": description["updates"],
        "Columns": ", ".join(description["columns"]),
        "Features": ", ".join(description["features"]) or None,
        "Rating scale": scale and "{:g} to {:g}".format(*scale),
        "Minimum votes": description["min_votes"] if is_ratio else None,
        "Ages as of": description["as_of"],
        "Error at fit": _format_error(fitted["mse"], fitted["bias"]),
    }
    for title, value in lines.items():
        if value is not None:
            print_result(f"{title + ':':<15}{value}")


def _format_table(table: dict[str, Any]) -> str:
    dates = f", from {table['first_date']} to {table['last_date']}" if table["first_date"] else ""
    return (
        f"{format_count(table['reviews'], 'review')}, {table['voted_reviews']:,} with votes{dates}"
    )


def _format_error(mse: float | None, bias: float | None) -> str:
    return "not recorded" if mse is None else f"MSE {mse:.4f}, bias {bias:+.4f}"
