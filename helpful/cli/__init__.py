"""The `helpful` command. Its modules import the numerical libraries only when a command runs."""

import gc
import io
import sys

from helpful.cli.signals import exit_on_signals
lazy from helpful.cli.app import app


def main() -> None:
    """Run the command line. This changes process-wide state, such as signal handlers."""
    with exit_on_signals():
        # Imports allocate about a million objects, and almost none becomes garbage.
        gc.set_threshold(100_000)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        try:
            app(prog_name="helpful")
        finally:
            gc.freeze()  # Skips the cycle collection at interpreter shutdown.
