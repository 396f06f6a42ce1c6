import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import helpful
from helpful.errors import InputError
from tests.persistence.archives import read_entries, write_entries


def edit_entry(path, name, transform, compression=zipfile.ZIP_STORED):
    """Return a copy of the archive in which `transform` was applied to the entry `name`."""
    entries = read_entries(path)
    entries[name] = transform(entries[name])
    return write_entries(entries, path.with_name("edited"), compression)


def test_bytes_are_unchanged_by_loading_and_use(model_path, reviews, tmp_path):
    loaded = helpful.load_model(model_path)
    loaded.transform(reviews)
    helpful.save_model(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_path.read_bytes()


def test_manifest_describes_the_model(model, model_path):
    with zipfile.ZipFile(model_path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    assert (manifest["format"], manifest["estimator"]) == (2, "ConsistencyFeatures")
    assert manifest["columns"] == model.columns_
    assert manifest["settings"] == model.get_params()


def test_only_registered_fitted_estimators_are_saved(model, tmp_path):
    with pytest.raises(NotFittedError):
        helpful.save_model(helpful.ConsistencyFeatures(), tmp_path / "model")
    with pytest.raises(TypeError, match=r"cannot hold a sklearn\.pipeline\.Pipeline"):
        helpful.save_model(make_pipeline(model), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def make_npy_bytes(array, shape):
    file = io.BytesIO()
    header = np.lib.format.header_data_from_array_1_0(array) | {"shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + pickle.dumps(None).ljust(8)


@pytest.mark.parametrize(
    ("name", "transform", "cause"),
    [
        ("manifest.json", lambda old: old.replace(b'"format": 2', b'"format": 3'), "upgrade"),
        ("manifest.json", lambda old: old.replace(b'"format": 2', b'"format": 0'), "positive"),
        ("state.json", lambda old: old.replace(b'"n_jobs":null,', b""), "missing.*n_jobs"),
        ("state.json", lambda old: old.replace(b'"n_jobs"', b'"jobs"'), "unknown.*jobs"),
        ("state.json", lambda old: old.replace(b'"user":', b'"twin":'), "unknown.*twin"),
        ("manifest.json", lambda old: old.replace(b"helpful", b"another"), "not a model file"),
        ("state.json", lambda old: old.replace(b'"Table"', b'"os.system"'), "unknown.*os.system"),
        ("state.json", lambda old: old.replace(b'"columns_"', b'"__class__"'), "damaged"),
        ("state.json", lambda old: b'[{"array": 0}, {"array": 0}]', "damaged"),
        ("state.json", lambda old: b"[" * 100_000, "damaged"),
        ("state.json", lambda old: b"[]", "holds no model"),
        ("arrays/0.npy", lambda old: make_npy_bytes(np.zeros(1), (10**12,)), "does not match"),
        ("arrays/0.npy", lambda old: make_npy_bytes(np.zeros(1, object), (1,)), "allow_pickle"),
    ],
)
def test_edited_file_is_rejected(model_path, name, transform, cause):
    with pytest.raises(InputError, match=cause):
        helpful.load_model(edit_entry(model_path, name, transform))


def test_compressed_archive_is_rejected(model_path):
    with pytest.raises(InputError, match="more than its size"):
        helpful.load_model(
            edit_entry(model_path, "state.json", lambda _: b" " * 10**6, zipfile.ZIP_DEFLATED)
        )


@given(st.data())
def test_corruption_is_rejected_or_has_no_effect(model_path, data):
    content = bytearray(model_path.read_bytes())
    index = data.draw(st.integers(0, len(content) - 1))
    path = model_path.with_name("damaged")
    path.write_bytes(content[:index])
    with pytest.raises(InputError, match=r"damaged|not a model"):
        helpful.load_model(path)
    content[index] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        helpful.save_model(helpful.load_model(path), path)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert path.read_bytes() == model_path.read_bytes()
