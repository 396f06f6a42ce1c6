"""Rewrite the Python parameters that a library message names in backticks as command-line flags."""

import ast
import re
import shlex
from collections.abc import Iterable
from typing import Any

# A pair has the flags for True and for False.
FLAGS: dict[str, str | tuple[str, str]] = {
    "as_of": "--as-of",
    "columns": "--column",
    "day_first": ("--day-first", "--month-first"),
    "encoding": "--encoding",
    "extra_features": "--feature",
    "min_train_votes": "--min-train-votes",
    "min_votes": "--min-votes",
    "n_latest": "--latest",
    "protocol": "--protocol",
    "scheduler": "--scheduler",
    "sheet": "--sheet",
    "test_size": "--test-size",
}

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_QUOTED_TEXT = rf"(?<!\w){_STRING}(?!\w)"
_PARAMETER = (
    rf"(?<![^\s(])`(?P<name>{'|'.join(FLAGS)})(?:=(?P<value>(?:{_STRING}|[^`'\"])+))?`"
    r"(?=[.,;:)]*(?:\s|$))"
)


def rewrite_parameters(message: str, user_values: Iterable[str] = ()) -> str:
    """Return `message` with each `name` or `name=literal` in `FLAGS` replaced by its flags.

    The user's own text is preserved: quoted strings, parts of a longer word or path, and
    occurrences of `user_values`, which are the command's arguments.
    """
    literals = [re.escape(value) for value in user_values if "`" in value]
    return re.sub("|".join([*literals, _QUOTED_TEXT, _PARAMETER]), _rewrite_match, message)


def _rewrite_match(match: re.Match[str]) -> str:
    if match["name"] is None:
        return match[0]
    flag = FLAGS[match["name"]]
    if match["value"] is None:
        return flag if isinstance(flag, str) else " or ".join(flag)
    try:
        value = ast.literal_eval(match["value"])
    except SyntaxError, TypeError, ValueError:
        return match[0]
    if not isinstance(flag, str):
        return flag[0] if value else flag[1]
    return " ".join(f"{flag} {shlex.quote(argument)}" for argument in _format_arguments(value))


def _format_arguments(value: Any) -> list[str]:
    """Return one argument per occurrence of a repeatable flag."""
    if isinstance(value, dict):
        return [f"{key}={text}" for key, item in value.items() for text in _format_arguments(item)]
    if isinstance(value, list | tuple):
        return [text for item in value for text in _format_arguments(item)]
    return ["" if value is None else "..." if value is ... else str(value)]
