"""Files that earlier releases wrote load, and reproduce their recorded outputs."""

import numpy as np
import pandas as pd
import pytest

import helpful
from tests.persistence.archives import KEPT_DIRECTORY, KEPT_PATHS
from tests.persistence.kept import write

REGRESSOR_PATHS = [path for path in KEPT_PATHS if path.with_name("predictions.parquet").exists()]
VARIANT_PATHS = [path for path in KEPT_PATHS if path not in REGRESSOR_PATHS]


def save_and_load(model, directory):
    helpful.save_model(model, directory / "model.helpful")
    return helpful.load_model(directory / "model.helpful")


def test_no_kept_file_is_missing():
    assert len(list(KEPT_DIRECTORY.glob("format-1-*/*.helpful"))) == 23
    assert REGRESSOR_PATHS and VARIANT_PATHS


@pytest.mark.parametrize("path", REGRESSOR_PATHS, ids=lambda path: path.stem)
def test_kept_regressor_predicts_as_recorded(path, tmp_path):
    reviews = pd.read_parquet(path.with_name("predictions.parquet"))
    model = helpful.load_model(path)
    np.testing.assert_allclose(model.predict(reviews), reviews[path.stem], atol=1e-5)
    updated = model.partial_fit(reviews).predict(reviews)
    assert np.isfinite(updated).all()
    np.testing.assert_array_equal(save_and_load(model, tmp_path).predict(reviews), updated)


@pytest.mark.parametrize("path", VARIANT_PATHS, ids=lambda path: path.stem)
def test_kept_variant_reproduces_recorded_results(path, tmp_path):
    reviews = write.select_inputs(pd.read_parquet(path.with_name("reviews.parquet")), path.stem)
    model = helpful.load_model(path)
    results = write.compute_results(model, reviews)
    with np.load(path.with_suffix(".npz")) as recorded:
        for name, expected in recorded.items():
            if name.endswith("_text"):  # The words that an explanation quotes are not predictions.
                continue
            if expected.dtype.kind == "U":
                np.testing.assert_array_equal(results[name], expected, name)
            else:
                np.testing.assert_allclose(results[name], expected, 1e-5, 1e-5, err_msg=name)
    np.testing.assert_array_equal(
        write.compute_output(save_and_load(model, tmp_path), reviews),
        write.compute_output(model, reviews),
    )
