"""Forward each `InputWarning` from a worker's task to the calling process.

`warnings.catch_warnings` is process-wide unless Python starts with `-X context_aware_warnings`, so
concurrent tasks cannot use it. One permanent `showwarning` hook routes by context variable instead.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from helpful.errors import InputWarning

_messages: ContextVar[list[str] | None] = ContextVar("input_warnings", default=None)


@dataclass(frozen=True)
class _WarningRouter:
    """A `showwarning` hook that diverts an `InputWarning` to the current context's list."""

    previous_hook: Callable[..., None]

    def __call__(self, message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if isinstance(message, InputWarning) and (messages := _messages.get()) is not None:
            messages.append(str(message))
        else:
            self.previous_hook(message, *args, **kwargs)


@contextmanager
def record_input_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the message of each `InputWarning` issued by this thread."""
    warnings.simplefilter("always", InputWarning, append=True)
    if not isinstance(warnings.showwarning, _WarningRouter):
        warnings.showwarning = _WarningRouter(warnings.showwarning)
    messages: list[str] = []
    with _messages.set(messages):
        yield messages


def reissue_input_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=2)
