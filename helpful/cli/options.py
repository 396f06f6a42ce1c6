"""The options that several commands share, and the readers and models that they configure."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from helpful.cli.messages import print_diagnostic
from helpful.errors import InputError
from helpful.models.registry import REGRESSORS
lazy from helpful.corpus.frames import get_extra_features
lazy from helpful.corpus.source import ReviewSource
lazy from helpful.distributed import ClusterSource, cluster
lazy from helpful.distributed.directory import check_output_directory
lazy from helpful.io import check_output, read_reviews
lazy from helpful.io.output import TABLE_SUFFIXES
lazy from helpful.models.base import ReviewRegressor
lazy from helpful.models.files import load_model, save_model
lazy from helpful.schema import COLUMNS, VOTE_COLUMNS

EstimatorName = StrEnum("EstimatorName", list(REGRESSORS))  # type: ignore[misc]
TABLE_OUTPUT_HELP = "The output table: a .csv, .jsonl or .parquet file."


def make_option(*names: str, help: str, metavar: str | None = None, **bounds: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **bounds)


def make_output_option(help: str, metavar: str) -> Any:
    return make_option("-o", "--output", help=help, metavar=metavar)


ReviewsArgument = Annotated[
    list[Path], typer.Argument(metavar="REVIEWS", help="Files or directories of reviews.")
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `helpful fit`.")]
ModelOption = Annotated[
    Path | None,
    make_option("--model", help="Use a saved model instead of fitting one.", metavar="MODEL"),
]
ModelOutputOption = Annotated[Path, make_output_option("The model file to write.", "MODEL")]
CheckpointOption = Annotated[
    Path | None,
    make_option(help="Save completed stages here, so that a killed fit resumes.", metavar="DIR"),
]
ExplainOption = Annotated[
    bool,
    make_option("--explain", help="Add a `reasons` column: the facts behind each score."),
]


@dataclass
class CommonOptions:
    """The options that every command takes."""

    estimator: Annotated[EstimatorName | None, make_option(help="The model to fit.")] = None
    column: Annotated[
        list[str] | None,
        make_option(help="Map a column, as in text=Body. Repeatable.", metavar="NAME=COLUMN"),
    ] = None
    feature: Annotated[
        list[str] | None,
        make_option(help="Use this column as a feature. Repeatable.", metavar="COLUMN"),
    ] = None
    min_votes: Annotated[
        int,
        make_option(help="The minimum votes to fit a share; 1 by default.", metavar="N", min=1),
    ] = 1
    as_of: Annotated[
        datetime | None,
        make_option(help="The day of the vote counts; the latest date by default.", metavar="DATE"),
    ] = None
    users: Annotated[Path | None, make_option(help="A user table to join.", metavar="FILE")] = None
    items: Annotated[Path | None, make_option(help="An item table to join.", metavar="FILE")] = None
    checkins: Annotated[Path | None, make_option(help="Check-ins to join.", metavar="FILE")] = None
    day_first: Annotated[
        bool | None,
        make_option("--day-first/--month-first", help="How to parse a date such as 03/04/2020."),
    ] = None
    encoding: Annotated[
        str | None, make_option(help="The text encoding of the files.", metavar="NAME")
    ] = None
    sheet: Annotated[str | None, make_option(help="The Excel sheet to read.", metavar="NAME")] = (
        None
    )
    jobs: Annotated[
        int | None, make_option(help="Cores to use; all by default.", metavar="N", min=1, max=4096)
    ] = None
    seed: Annotated[
        int, make_option(help="The random seed; 0 by default.", metavar="N", min=0, max=2**32 - 1)
    ] = 0
    scheduler: Annotated[
        str | None,
        make_option(help="Run on a new local or a running Dask cluster.", metavar="local|ADDRESS"),
    ] = None

    def __post_init__(self) -> None:
        if self.scheduler is not None and not find_spec("distributed"):
            raise InputError("--scheduler needs Dask: install this package with its [dask] extra")

    @property
    def reader_options(self) -> dict[str, Any]:
        """The keyword arguments for `read_reviews`."""
        names = ("users", "items", "checkins", "day_first", "encoding", "sheet")
        options = {name: getattr(self, name) for name in names}
        return options | {"columns": _parse_column_mapping(self.column or ()), "n_jobs": self.jobs}

    @property
    def model_parameters(self) -> dict[str, Any]:
        """`as_of` and `extra_features`, where their options are given."""
        parameters = {
            "as_of": self.as_of and self.as_of.isoformat().removesuffix("T00:00:00"),
            "extra_features": self.feature,
        }
        return {name: value for name, value in parameters.items() if value}

    def read_frame(self, paths: list[Path]) -> pd.DataFrame:
        """Return the whole table in memory, including its text."""
        frame = read_reviews(paths, **self.reader_options)
        self._print_columns(frame.attrs)
        return frame

    @contextmanager
    def open_source(self, paths: list[Path], **reader_options: Any) -> Iterator[ReviewSource]:
        """Yield the table as a stream, read by this process or by the cluster's workers."""
        options = self.reader_options | reader_options
        options["extra_features"] = self.feature or ()
        if self.scheduler is None:
            yield ReviewSource(paths, self._print_columns, **options)
            return
        source = ClusterSource(paths, self._print_columns, **options)
        with cluster(self.scheduler, self.jobs):
            yield source

    def create_model(self) -> ReviewRegressor:
        create = REGRESSORS[self.estimator or "default"]
        return create(random_state=self.seed, n_jobs=self.jobs, **self.model_parameters)

    def load_model(self, path: Path) -> ReviewRegressor:
        """Load a model. From then on, sources are encoded with its `extra_features`."""
        model = load_model(path)
        class_name = type(model).__name__
        if not isinstance(model, ReviewRegressor):
            raise InputError(f"{path} holds a {class_name}, which does not score reviews")
        if self.estimator and _get_model_kind(model) != _get_model_kind(self.create_model()):
            raise InputError(
                f"{path} holds a {class_name} that does not match --estimator {self.estimator}; "
                "omit that option"
            )
        features = list(get_extra_features(model))
        if self.feature and set(self.feature) != set(features):
            raise InputError(f"{path} was fitted with other features; omit --feature, or refit")
        if self.min_votes not in (1, model.min_votes_):
            raise InputError(f"{path} was fitted with --min-votes {model.min_votes_}; refit it")
        self.feature = features
        if self.as_of:
            model.set_params(as_of=self.model_parameters["as_of"])
        return _set_n_jobs(model, self.jobs)

    def save_model(self, model: ReviewRegressor, path: Path) -> None:
        """Save `model` with `n_jobs=None`, so that the file does not depend on `--jobs`."""
        save_model(_set_n_jobs(model, None), path)

    def check_output(
        self, path: Path, inputs: Sequence[Path | None], suffixes: Collection[str] | None
    ) -> None:
        """Raise `InputError` if `path` cannot be written, or is an input or a side table."""
        check_output(path, [*inputs, self.users, self.items, self.checkins], suffixes)

    def check_table_output(self, path: Path, inputs: Sequence[Path | None]) -> None:
        """Like `check_output`, but a cluster may replace a directory of Parquet parts."""
        if self.scheduler and path.suffix.lower() == ".parquet" and path.is_dir():
            check_output_directory(path, [*inputs, self.users, self.items, self.checkins])
        else:
            self.check_output(path, inputs, TABLE_SUFFIXES)

    def _print_columns(self, attrs: Mapping[Any, Any]) -> None:
        """Print each role's column, the missing roles, and the features and unused columns."""
        mapping, features = attrs["columns"], self.feature or []
        pairs = (name if name == column else f"{name}={column}" for name, column in mapping.items())
        groups = {
            "Columns": list(pairs),
            "Features": features,
            "Missing": [name for name in (*COLUMNS, *VOTE_COLUMNS) if name not in mapping],
            "Unused": [name for name in attrs.get("unused_columns", ()) if name not in features],
        }
        print_diagnostic(
            ". ".join(f"{title}: {', '.join(names)}" for title, names in groups.items() if names)
        )


def _parse_column_mapping(pairs: Sequence[str]) -> dict[str, str | list[str]]:
    """Return each role's column; a list for `text`, if it is given several."""
    mapping: dict[str, list[str]] = {}
    for pair in pairs:
        name, separator, column = pair.partition("=")
        if not separator:
            raise InputError(f"--column must be NAME=COLUMN, as in text=Body; got {pair!r}")
        if column not in (columns := mapping.setdefault(name.strip(), [])):
            columns.append(column)
        if len(columns) > 1 and name.strip() != "text":
            raise InputError(f"--column maps two columns to {name!r}")
    return {name: columns if columns[1:] else columns[0] for name, columns in mapping.items()}


def _get_model_kind(model: ReviewRegressor) -> tuple[type, str | None]:
    return type(model), model.get_params().get("variant")


def _set_n_jobs(model: ReviewRegressor, n_jobs: int | None) -> ReviewRegressor:
    return model.set_params(n_jobs=n_jobs) if "n_jobs" in model.get_params() else model
