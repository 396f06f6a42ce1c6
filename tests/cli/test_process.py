"""Behaviour that needs a separate process: imports, signals, pipes and a terminal."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import helpful

COMMAND = [sys.executable, "-m", "helpful"]
# Runs the command, which signals itself after writing the model's first array.
SIGNAL_DURING_WRITE = """
import os, sys, numpy
from helpful.cli import main
number, write = int(sys.argv.pop(1)), numpy.lib.format.write_array
numpy.lib.format.write_array = lambda *a, **k: (write(*a, **k), os.kill(os.getpid(), number))
main()
"""
# Runs the command, which calls the function named by argv[2] when it imports the module argv[1].
INTERRUPT_DURING_IMPORT = """
import signal, sys, time, weakref
from helpful.cli import main

def interrupt():
    signal.raise_signal(signal.SIGINT)

def interrupt_extension():
    try:
        interrupt()
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None

def interrupt_finalizer():
    weakref.finalize(set(), interrupt)
    time.sleep(0.5)

module, pending = sys.argv.pop(1), [globals()[sys.argv.pop(1)]]
sys.addaudithook(
    lambda event, args: event == "import" and args[0] == module and pending and pending.pop()()
)
main()
"""


def run_python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("flag", "expected"), [("--help", "rank"), ("--version", helpful.__version__)]
)
def test_help_imports_no_numerical_library(flag, expected):
    result = run_python("-X", "importtime", "-m", "helpful", flag)
    modules = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert expected in result.stdout and "typer" in modules
    assert not modules & {"numpy", "pandas", "pyarrow", "sklearn", "rich"}


@pytest.mark.parametrize("module", ["typer", "numpy"])
@pytest.mark.parametrize("function", ["interrupt", "interrupt_extension", "interrupt_finalizer"])
def test_interrupt_during_startup_exits_with_130(reviews_path, module, function):
    result = run_python("-c", INTERRUPT_DURING_IMPORT, module, function, "rank", reviews_path)
    assert result.returncode == 130
    assert result.stderr in ("", "Interrupted.\n")


@pytest.mark.parametrize(
    ("command", "signal_number", "status"),
    [("fit", signal.SIGKILL, -9), ("update", signal.SIGTERM, 143), ("update", signal.SIGINT, 130)],
)
def test_signal_during_write_keeps_the_previous_model(
    reviews_path, model_path, tmp_path, command, signal_number, status
):
    path = tmp_path / "model"
    path.write_bytes(model_path.read_bytes())
    inputs = [path, reviews_path] if command == "update" else [reviews_path, "--seed", 1]
    result = run_python("-c", SIGNAL_DURING_WRITE, int(signal_number), command, *inputs, "-o", path)
    assert result.returncode == status and "Traceback" not in result.stderr
    assert path.read_bytes() == model_path.read_bytes()
    assert signal_number == signal.SIGKILL or not list(tmp_path.glob("*.part"))


def test_concurrent_updates_both_apply(reviews, model_path, tmp_path):
    path = tmp_path / "model"
    path.write_bytes(model_path.read_bytes())
    inputs = [tmp_path / f"{seed}.parquet" for seed in (1, 2)]
    for seed, input_path in enumerate(inputs, 1):
        helpful.datasets.make_reviews(50, random_state=seed).to_parquet(input_path)
    processes = [subprocess.Popen([*COMMAND, "update", path, file, "-o", path]) for file in inputs]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(helpful.load_model(path).context_) == len(reviews) + 100


def test_terminal_displays_progress_and_closed_pipe_is_not_an_error(reviews_path, model_path):
    master_fd, terminal_fd = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "rank", reviews_path, "--model", model_path],
        stdout=subprocess.PIPE,
        stderr=terminal_fd,
        env=os.environ | {"TERM": "xterm"},
    )
    process.stdout.close()
    os.close(terminal_fd)
    output = b""
    # Linux raises EIO when the terminal's other end is closed.
    with open(master_fd, "rb", buffering=0) as file, suppress(OSError):
        while chunk := file.read(4096):
            output += chunk
    process.wait()
    assert b"Starting" in output and b"Columns: " in output
    assert b"Error" not in output
    assert output.rindex(b"\x1b[?25h") > output.rindex(b"\x1b[?25l")  # The cursor is visible.
