import os

import pytest

from helpful.distributed.directory import format_part_name, write_directory_atomically


def test_failed_write_keeps_the_previous_directory(tmp_path):
    path, name = tmp_path / "out", format_part_name(0)
    with write_directory_atomically(path) as directory:
        (directory / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), write_directory_atomically(path) as directory:
        (directory / name).write_text("new")
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == ["out"]
    assert (path / name).read_text() == "old"
