import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pandas as pd
import pytest

from helpful.distributed.encoding import encode_input
from helpful.errors import InputWarning


def test_threads_read_concurrently_and_record_their_own_warnings():
    barrier = Barrier(3, timeout=10)

    def read_frames(name):
        barrier.wait()
        for message in (name, "repeated"):
            warnings.warn(message, InputWarning, stacklevel=1)
        barrier.wait()
        yield pd.DataFrame({"text": [name]})

    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda name: encode_input(partial(read_frames, name), False), "abc")
        messages = [summary.warnings for summary, _ in results]
    assert messages == [[name, "repeated"] for name in "abc"]


def test_other_warning_categories_are_not_recorded():
    def read_frames():
        warnings.warn("unrelated", RuntimeWarning, stacklevel=1)
        yield pd.DataFrame({"text": ["a"]})

    with pytest.warns(RuntimeWarning, match="unrelated"):
        summary, _ = encode_input(read_frames, False)
    assert summary.warnings == []
