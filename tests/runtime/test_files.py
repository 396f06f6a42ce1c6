import errno
import os
import resource
import subprocess
import sys
import threading

import pytest

from helpful.errors import InputError
from helpful.runtime.files import atomic_write, lock_file

BLOCKED_WRITER = """
import sys
from helpful.runtime.files import atomic_write, lock_file
with lock_file(sys.argv[1]), atomic_write(sys.argv[1]) as temporary:
    temporary.write_text("partial")
    print(temporary, flush=True)
    sys.stdin.read()
"""


def write_text(path, text):
    with atomic_write(path) as temporary:
        temporary.write_text(text)


def test_part_file_is_removed_only_after_its_writer_is_killed(tmp_path):
    path = tmp_path / "model[1].helpful"
    unrelated = tmp_path / f".{path.name}.notes.part"
    unrelated.touch()
    command = [sys.executable, "-c", BLOCKED_WRITER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        part = writer.stdout.readline().strip()
        write_text(path, "first")
        assert os.path.exists(part)
        writer.kill()
    with lock_file(path):  # The killed process no longer holds the lock.
        write_text(path, "second")
    assert list(tmp_path.glob("*.part")) == [unrelated]
    assert path.read_text() == "second"


def test_nested_writers_in_one_process_do_not_interfere(tmp_path):
    with atomic_write(tmp_path / "output") as temporary:
        temporary.write_text("outer")
        write_text(tmp_path / "output", "inner")
    assert (tmp_path / "output").read_text() == "outer"


def test_failed_write_names_the_file_and_keeps_the_old_content(tmp_path):
    path = tmp_path / "output"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match=f"cannot write {path}: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            write_text(path, "x" * 2000)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize(
    "error", [ConnectionResetError(errno.ECONNRESET, "reset"), OSError(errno.ENOSPC, "full", "log")]
)
def test_unrelated_error_is_not_attributed_to_the_output(error, tmp_path):
    with pytest.raises(OSError) as raised, atomic_write(tmp_path / "output"):
        raise error
    assert raised.value is error and not list(tmp_path.iterdir())


def test_lock_survives_replacement_and_follows_symlinks(tmp_path):
    path, link = tmp_path / "model", tmp_path / "link"
    path.write_text("a")
    link.symlink_to(path)

    def append_through_link():
        with lock_file(link):
            write_text(link, link.read_text() + "d")

    thread = threading.Thread(target=append_through_link)
    with lock_file(path):
        write_text(path, "ab")
        thread.start()
        thread.join(0.2)
        write_text(path, path.read_text() + "c")
    thread.join()
    assert path.read_text() == "abcd"


def test_lock_in_a_missing_directory_is_an_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot lock"), lock_file(tmp_path / "missing" / "model"):
        pass
    assert not list(tmp_path.iterdir())
