"""The wrapper around every command: common options, thread limits, progress and error output."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

lazy import pyarrow as pa
lazy from threadpoolctl import threadpool_limits

from helpful.cli.messages import report_errors
from helpful.cli.options import CommonOptions
from helpful.cli.progress import display_progress


def make_command(function: Callable[..., None]) -> Callable[..., None]:
    """Return a Typer command that calls `function(CommonOptions(...), ...)`.

    A parameter of `function` overrides the common option of the same name.
    """
    _, *command_parameters = inspect.signature(function).parameters.values()
    common_parameters = dict(inspect.signature(CommonOptions).parameters)
    for parameter in command_parameters:
        common_parameters.pop(parameter.name, None)

    @wraps(function)
    def run_command(**arguments: Any) -> None:
        with (
            report_errors(_list_user_values(arguments)),
            display_progress(),
            _limit_native_threads(arguments["jobs"]),
        ):
            options = CommonOptions(**{name: arguments.pop(name) for name in common_parameters})
            function(options, **arguments)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*command_parameters, *common_parameters.values())
    ]
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _list_user_values(arguments: dict[str, Any]) -> list[str]:
    lists = (value if isinstance(value, list) else [value] for value in arguments.values())
    return [str(value) for values in lists for value in values]


@contextmanager
def _limit_native_threads(thread_count: int | None) -> Iterator[None]:
    """Limit the thread pools of BLAS and Arrow, which `n_jobs` does not control."""
    if thread_count is None:
        yield
        return
    import scipy.linalg  # noqa: F401  # threadpoolctl limits only the libraries already loaded.

    previous_count = pa.cpu_count()
    pa.set_cpu_count(thread_count)
    try:
        with threadpool_limits(thread_count):
            yield
    finally:
        pa.set_cpu_count(previous_count)
