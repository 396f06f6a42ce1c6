"""Damaged state with valid checksums is rejected on loading."""

import io
import json

import numpy as np
import pytest

import helpful
from helpful.errors import InputError
from helpful.models import registry
from tests.persistence.archives import KEPT_PATHS, read_entries, write_entries

# Arrays whose length no other attribute determines.
UNCONSTRAINED_LENGTHS = {
    "oof_prediction_",
    "stop_word_hashes",
    "log_likelihoods",  # Checked only by the HMM-LDA regressor.
    "cluster_centers_",
    "GibbsLDA.components_",
}
# Integer arrays that hold counts, for which a large value is valid.
COUNT_ARRAYS = {"counts", "document_counts", "length", "sparse_counts.data"}
OPTIONAL_ATTRIBUTES = {"oof_prediction_"}


def iter_nodes(node, label=""):
    """Yield each JSON object in a state, labelled with its nearest `Class.attribute`."""
    if isinstance(node, list):
        for child in node:
            yield from iter_nodes(child, label)
    elif isinstance(node, dict):
        yield label, node
        ((tag, content),) = node.items()
        if tag == "instance":
            for name, child in content[1].items():
                yield from iter_nodes(child, f"{content[0]}.{name}")
        elif tag.startswith("csr_"):
            for name, child in zip(("data", "indices", "indptr"), content, strict=False):
                yield f"{label}.{name}", child
        else:
            yield from iter_nodes(content, label)


def is_listed(label, names):
    return label in names or label.partition(".")[2] in names


def iter_damaged_arrays(array, label):
    if len(array) > 1 and not is_listed(label, UNCONSTRAINED_LENGTHS):
        yield "halved", array[: len(array) // 2]
    yield "wrong dtype", array.astype(np.complex64)
    if array.dtype.kind == "i" and array.size:
        yield "negative", np.full_like(array, np.iinfo(array.dtype).min)
        if not is_listed(label, COUNT_ARRAYS):
            yield "too large", np.full_like(array, np.iinfo(array.dtype).max)


def is_rejected(entries, directory):
    try:
        helpful.load_model(write_entries(entries, directory / "damaged.helpful"))
    except InputError as error:
        assert "\n" not in str(error)
        return True
    return False


@pytest.fixture(params=KEPT_PATHS, ids=lambda path: path.stem)
def entries(request, tmp_path):
    """The entries of a kept model, saved again in the current format."""
    helpful.save_model(helpful.load_model(request.param), tmp_path / "model.helpful")
    entries = read_entries(tmp_path / "model.helpful")
    assert not is_rejected(entries, tmp_path)
    return entries


def test_damaged_array_is_rejected(entries, tmp_path):
    nodes = iter_nodes(json.loads(entries["state.json"]))
    # One array per label: the fold models repeat the same classes.
    array_indices = {label: node["array"] for label, node in nodes if "array" in node}
    accepted = []
    for label, index in array_indices.items():
        name = f"arrays/{index}.npy"
        for damage, array in iter_damaged_arrays(np.load(io.BytesIO(entries[name])), label):
            np.save(buffer := io.BytesIO(), array)
            if not is_rejected(entries | {name: buffer.getvalue()}, tmp_path):
                accepted.append(f"{label}: {damage}")
    assert not accepted


def test_missing_attribute_is_rejected(entries, tmp_path):
    state = json.loads(entries["state.json"])
    class_name, attributes = state["instance"]
    accepted = []
    for name in attributes.keys() - OPTIONAL_ATTRIBUTES:
        remaining = {key: value for key, value in attributes.items() if key != name}
        edited = json.dumps({"instance": [class_name, remaining]})
        if not is_rejected(entries | {"state.json": edited}, tmp_path):
            accepted.append(f"{class_name}.{name}: missing")
    assert not accepted


@pytest.mark.parametrize("class_name", registry.SAVED_CLASSES)
def test_saved_class_validates_its_state(class_name):
    cls = registry.get_class(class_name)
    assert cls.__name__ == class_name and callable(cls.validate_state)
