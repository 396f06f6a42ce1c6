"""Alignment of a Dask frame's rows with its targets. Each row's target equals its rating."""

from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import helpful
from helpful.distributed import cluster
from helpful.distributed.frames import encode_frame

ROW_COUNT = 200
REVIEWS = pd.DataFrame(
    {
        "text": [f"review {index}" for index in range(ROW_COUNT)],
        "item": (np.arange(ROW_COUNT) % 7).astype(str),
        "rating": np.arange(ROW_COUNT) / 256,
        "helpful_votes": np.arange(ROW_COUNT),
        "total_votes": 256,
    }
)
ITEMS = pd.DataFrame({"item": REVIEWS.item.unique(), "item__price": 1.0})
SHUFFLES = {
    "shuffle": lambda frame: frame.shuffle("item"),
    "merge": lambda frame: frame.merge(dd.from_pandas(ITEMS, 3), on="item", broadcast=False),
    "sort": lambda frame: frame.sort_values("item"),
}
# This order differs in every computation, whichever shuffle method Dask selects.
REORDERINGS = SHUFFLES | {"random": lambda frame: frame.map_partitions(pd.DataFrame.sample, frac=1)}


@pytest.fixture(scope="module", params=["no cluster", "cluster"], autouse=True)
def _start_cluster(request):
    with cluster("local", n_workers=2) if request.param == "cluster" else nullcontext():
        yield


def encode_table(frame, y, sample_weight=None):
    return encode_frame(frame, 1, (), False, (y, sample_weight)).corpus.table


def assert_aligned(table):
    assert len(table) == ROW_COUNT
    np.testing.assert_array_equal(table.y, table.rating)


@pytest.mark.parametrize("operation", REORDERINGS)
def test_lazy_targets_stay_with_their_rows(operation):
    frame = REORDERINGS[operation](dd.from_pandas(REVIEWS, 4))
    y = frame.helpful_votes / frame.total_votes
    table = encode_table(frame[["text", "rating"]], y, frame.rating + 1)
    assert_aligned(table)
    np.testing.assert_array_equal(table.weight, table.rating + 1)


def test_fit_keeps_helpfulness_with_its_rows():
    frame = REORDERINGS["random"](SHUFFLES["merge"](dd.from_pandas(REVIEWS, 4)))
    assert_aligned(helpful.ConsistencyFeatures().fit(frame, helpful.helpfulness(frame)).context_)


@pytest.mark.parametrize("operation", SHUFFLES)
def test_positional_target_is_rejected_after_a_shuffle(operation):
    frame = SHUFFLES[operation](dd.from_pandas(REVIEWS, 4))
    for y in (REVIEWS.rating, dd.from_pandas(REVIEWS.rating, 4)):
        with pytest.raises(helpful.InputError, match="`y` cannot be matched"):
            encode_table(frame, y)
    with pytest.raises(helpful.InputError, match="`sample_weight` cannot be matched"):
        encode_table(frame, frame.rating, np.ones(ROW_COUNT))


def test_shuffled_target_is_rejected():
    frame = dd.from_pandas(REVIEWS, 4)
    with pytest.raises(helpful.InputError, match="`y` cannot be matched"):
        encode_table(frame, frame.shuffle("item").rating)


def test_positional_target_is_accepted_if_the_order_is_stable():
    frame = dd.from_pandas(REVIEWS, 4)
    assert_aligned(encode_table(frame, dd.from_pandas(REVIEWS.rating, 3)))
    persisted = frame.shuffle("item").persist()
    assert_aligned(encode_table(persisted, persisted.rating.compute()))


def test_target_with_other_rows_is_rejected():
    frame = dd.from_pandas(REVIEWS, 4)
    with pytest.raises(helpful.InputError, match="has shape"):
        encode_table(frame[frame.item != "0"], frame.rating)
