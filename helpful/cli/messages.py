"""Terminal output: results on standard output; notes, warnings and errors on standard error."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import typer

from helpful.cli.flags import rewrite_parameters
from helpful.cli.progress import clear_progress
from helpful.errors import InputError, InputWarning
lazy from helpful.io import escape_for_terminal


def print_result(line: object = "") -> None:
    """Print `line` on standard output, with control characters escaped."""
    _print_line(escape_for_terminal(line), sys.stdout)


def print_diagnostic(line: object) -> None:
    """Print `line` on standard error, with control characters escaped."""
    _print_line(escape_for_terminal(line), sys.stderr)


def _print_line(line: str, stream: TextIO) -> None:
    clear_progress()
    print(line, file=stream, flush=True)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def report_errors(user_values: Sequence[str] = ()) -> Iterator[None]:
    """Print each distinct warning as one line; print an input error and exit with status 1.

    `user_values` are the command's arguments, which are never rewritten as flags.
    """
    printed: set[str] = set()

    def print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        if (line := _format_message(message, user_values)) not in printed:
            printed.add(line)
            print_diagnostic(f"Warning: {line}")

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = print_warning
        try:
            yield
        except BrokenPipeError:
            raise  # Typer exits silently, as `helpful rank ... | head` requires.
        except (InputError, OSError, MemoryError) as error:
            print_diagnostic(f"Error: {_format_message(error, user_values)}")
            raise typer.Exit(1) from error
        except KeyboardInterrupt:
            # Escaping would resume the import that may just have been interrupted.
            _print_line("Interrupted.", sys.stderr)
            raise


def _format_message(error: Exception | str, user_values: Sequence[str]) -> str:
    if isinstance(error, InputError | InputWarning):
        return rewrite_parameters(str(error), user_values)
    if isinstance(error, MemoryError):
        return "out of memory; use a machine with more memory, or --scheduler"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
