"""`helpful evaluate`."""

import json
from enum import StrEnum
from typing import Annotated, Any

lazy import pandas as pd

from helpful.cli.messages import print_result
from helpful.cli.options import CommonOptions, ReviewsArgument, make_option
from helpful.errors import InputError
lazy from helpful import evaluation
lazy from helpful.evaluation.catalog import BASELINES, check_model_name
lazy from helpful.evaluation.run import create_split


class Protocol(StrEnum):
    RANDOM = "random"
    TIME = "time"
    LATEST_PER_USER = "latest-per-user"
    HELD_OUT_VOTES = "held-out-votes"


def _make_count_option(help: str, minimum: int = 1) -> Any:
    return make_option(help=help, metavar="N", min=minimum, max=100_000)


def run_evaluate(
    options: CommonOptions,
    reviews: ReviewsArgument,
    protocol: Annotated[
        Protocol, make_option(help="What to hold out; time by default.")
    ] = Protocol.TIME,
    as_json: Annotated[bool, make_option("--json", help="Print the result as JSON.")] = False,
    models: Annotated[
        str | None,
        make_option(
            help="The models to run, as in default,mean. The first is the reference.",
            metavar="NAMES",
        ),
    ] = None,
    current_score: Annotated[
        str | None,
        make_option(help="Also evaluate this column's order, highest first.", metavar="COLUMN"),
    ] = None,
    current_rank: Annotated[
        str | None,
        make_option(help="Also evaluate this column's order, lowest first.", metavar="COLUMN"),
    ] = None,
    test_size: Annotated[
        float | None,
        make_option(
            help="The fraction held out: 0.2 by time, 0.15 at random, 0.75 of the votes.",
            metavar="FRACTION",
        ),
    ] = None,
    min_votes: Annotated[
        int | None,
        _make_count_option(
            "The minimum votes to fit or score a share; 1, or 5 for latest-per-user."
        ),
    ] = None,
    min_train_votes: Annotated[
        int | None,
        _make_count_option(
            "For latest-per-user: a training review's minimum votes; 20 by default."
        ),
    ] = None,
    latest: Annotated[
        int | None, _make_count_option("For latest-per-user: test reviews per user; 3 by default.")
    ] = None,
    top: Annotated[int, _make_count_option("The NDCG cutoff; 5 by default.")] = 5,
    resamples: Annotated[int, _make_count_option("Bootstrap resamples; 500 by default.", 0)] = 500,
) -> None:
    """Compare the models with baselines and sort orders, on held-out reviews or votes."""
    split = create_split(
        protocol.value,
        options.seed,
        test_size=test_size,
        min_votes=min_votes,
        min_train_votes=min_train_votes,
        n_latest=latest,
    )
    names = _select_model_names(models, options.estimator, protocol)
    parameters: dict[str, Any] = {
        "k": top,
        "n_resamples": resamples,
        "random_state": options.seed,
        "n_jobs": options.jobs,
        **options.model_parameters,
    }
    if current_score or current_rank:
        if options.scheduler:
            raise InputError("--current-score and --current-rank do not work with --scheduler")
        frame = options.read_frame(reviews)
        columns = ("current-score", current_score, 1), ("current-rank", current_rank, -1)
        orders = {
            name: sign * _get_numeric_column(frame, column)
            for name, column, sign in columns
            if column
        }
        result = evaluation.evaluate(frame, names, split, add=orders, **parameters)
    else:
        with options.open_source(reviews) as source:
            result = evaluation.evaluate(source.encode(), names, split, **parameters)
    text = json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else repr(result)
    for line in text.splitlines():
        print_result(line)


def _select_model_names(
    models: str | None, estimator: str | None, protocol: Protocol
) -> list[str] | None:
    """Return the models to run; None means the protocol's default. `estimator` comes first."""
    names = [str(estimator)] if estimator else []
    if models is None:
        baselines = [] if protocol is Protocol.HELD_OUT_VOTES else list(BASELINES)
        return names + baselines if names else None
    names += [name.strip() for name in models.split(",")]
    for name in names:
        check_model_name(name)  # Before the table is read.
    return names


def _get_numeric_column(frame: pd.DataFrame, column: str) -> pd.Series:
    roles = (role for role, original in frame.attrs["columns"].items() if original == column)
    name = next(roles, column)
    if name not in frame.columns:
        raise InputError(f"there is no column {column!r} among {', '.join(map(repr, frame))}")
    try:
        return pd.to_numeric(frame[name]).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the column {column!r} must be numeric: {error}") from error
