import gzip
import io
import lzma
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from helpful.io import estimate_size, limits


def compress_zip(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("reviews.csv", data)
    return buffer.getvalue()


COMPRESSORS = {
    "plain": bytes,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "gzip": lambda data: gzip.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": compress_zip,
}


@pytest.mark.parametrize("name", COMPRESSORS)
@pytest.mark.parametrize("distinct_count", [10, 10**9])
def test_the_estimate_is_independent_of_compression(write_file, monkeypatch, name, distinct_count):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr("helpful.io.size._MIN_STORED_BYTES", 200_000)
    numbers = np.random.default_rng(0).integers(distinct_count, size=80_000)
    data = ("text,stars\n" + "".join(f"Review {number:09},5\n" for number in numbers)).encode()
    size = estimate_size(write_file(COMPRESSORS[name](data)))
    assert size == pytest.approx((80_000, 17 * 80_000), rel=0.25)


def test_short_json_lines_are_counted_past_the_row_limit(write_file, small_blocks):
    path = write_file('{"text":"a"}\n' * 1000, "a.jsonl")
    assert estimate_size(path).rows == pytest.approx(1000, rel=0.05)


def test_a_large_json_document_is_counted(write_file, small_blocks):
    path = write_file('{"reviews": [' + ",".join(['{"text":"a"}'] * 1000) + "]}", "a.json")
    assert estimate_size(path).rows == 1000
