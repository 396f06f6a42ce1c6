import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import helpful
from helpful.errors import InputError
from helpful.models import registry
from helpful.persistence.archive import read_archive, write_archive
from tests.persistence.archives import read_entries, write_entries


def round_trip(value, directory):
    write_archive(value, directory / "state", {}, registry)
    return read_archive(directory / "state", registry)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text()


@given(
    st.recursive(
        LEAVES,
        lambda children: (
            st.lists(children)
            | st.tuples(children, children)
            | st.dictionaries(st.text(), children)
        ),
        max_leaves=10,
    )
)
def test_plain_values_round_trip(model_path, value):
    assert repr(round_trip(value, model_path.parent)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        np.float32(0.1),
        np.uint64(2**64 - 1),
        np.datetime64("2020-02-03"),
        np.array(["a", "né"], object),
        np.array(["a", "né"]),
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(9)[::2],
        np.zeros((0, 3), np.int16),
        pd.Timestamp("2020-02-03 04:05:06.000000007"),
        pd.Timedelta(days=3, seconds=1),
        frozenset({"the"}),
        slice(2, None),
    ],
    ids=repr,
)
def test_tagged_values_round_trip(value, tmp_path):
    assert repr(round_trip(value, tmp_path)) == repr(value)


def test_dates_matrices_and_generators_round_trip(tmp_path):
    matrix, generator = sparse.csr_array(np.eye(3, 4, dtype="f4")), np.random.RandomState(3)
    timestamp = pd.Timestamp("2020-06-01", tz="Asia/Tokyo")
    generator.normal()
    loaded = round_trip([matrix, generator, timestamp, datetime.date(2020, 1, 2)], tmp_path)
    np.testing.assert_array_equal(loaded[0].toarray(), matrix.toarray(), strict=True)
    assert loaded[1].normal(size=3).tolist() == generator.normal(size=3).tolist()
    assert loaded[2:] == [timestamp, pd.Timestamp("2020-01-02")]


def test_shared_values_are_stored_once_and_stay_shared(model, tmp_path):
    array = np.zeros(100_000)
    loaded = round_trip([array, model, {"again": array}, model], tmp_path)
    assert loaded[0] is loaded[2]["again"] and loaded[1] is loaded[3]
    assert loaded[0].flags.writeable
    assert (tmp_path / "state").stat().st_size < 1.1 * array.nbytes


def test_attributes_added_by_a_caller_are_not_saved(model_path, tmp_path):
    model = helpful.load_model(model_path)
    model.note = "temporary"
    assert not hasattr(round_trip(model, tmp_path), "note")


def test_output_configuration_round_trips(model_path, reviews, tmp_path):
    model = helpful.load_model(model_path).set_output(transform="pandas")
    assert isinstance(round_trip(model, tmp_path).transform(reviews), pd.DataFrame)


def test_random_state_position_is_validated(tmp_path):
    round_trip(np.random.RandomState(0), tmp_path)
    entries = read_entries(tmp_path / "state")
    entries["state.json"] = entries["state.json"].replace(b",624,", b",100000,")
    with pytest.raises(InputError, match="position must be in"):
        read_archive(write_entries(entries, tmp_path / "state"), registry)


def test_unfitted_estimator_is_valid_only_as_a_parameter(tmp_path):
    with pytest.raises(InputError, match="MetaFeatures"):
        round_trip(helpful.MetaFeatures(), tmp_path)
