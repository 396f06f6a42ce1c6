"""The Typer application, which registers every command."""

from typing import Annotated

import typer

from helpful import __version__
from helpful.cli.command import make_command
from helpful.cli.demo import run_demo
from helpful.cli.evaluate import run_evaluate
from helpful.cli.fit import run_fit
from helpful.cli.inspection import run_inspect
from helpful.cli.predict import run_predict
from helpful.cli.rank import run_rank
from helpful.cli.remove import run_remove
from helpful.cli.report import run_report
from helpful.cli.update import run_update

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Plain help does not import Rich, and so prints sooner.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"helpful {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Predict how helpful a review will be, rank an item's reviews by it, and say why.

    Start with `helpful demo`, or `helpful rank reviews.csv -o ranked.csv`.
    """


app.command("rank")(make_command(run_rank))
app.command("fit")(make_command(run_fit))
app.command("predict")(make_command(run_predict))
app.command("update")(make_command(run_update))
app.command("remove")(make_command(run_remove))
app.command("inspect")(make_command(run_inspect))
app.command("evaluate")(make_command(run_evaluate))
app.command("report")(make_command(run_report))
app.command("demo")(make_command(run_demo))
