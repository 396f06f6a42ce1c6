"""Exit on SIGINT and SIGTERM with status 128 + the signal number, and without a traceback."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
lazy from threading import Timer

_RETRY_DELAY_SECONDS = 0.01


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Unwind the stack on either signal, so that temporary files and workers are cleaned up."""
    received: list[int] = []

    def handle_signal(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def handle_unraisable(event: sys.UnraisableHookArgs) -> None:
        # Python discards an exception raised in a finalizer, and imports run many finalizers.
        if received and event.exc_type is KeyboardInterrupt:
            Timer(_RETRY_DELAY_SECONDS, signal.raise_signal, received[:1]).start()
        else:
            sys.__unraisablehook__(event)

    try:
        sys.unraisablehook = handle_unraisable
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, handle_signal)
        yield
    except BaseException:
        # An interrupted extension module may raise ImportError instead of KeyboardInterrupt.
        if received:
            raise SystemExit(128 + received[0]) from None
        raise
