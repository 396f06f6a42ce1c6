"""Steps by group give the same rows for any number of shards."""

import numpy as np
import pandas as pd
import pytest

from helpful.runtime import groups
from helpful.runtime.groups import GroupedIndex, Shards
from helpful.runtime.partitions import Partitions


def accumulate_by_group(columns, values):
    return {"total": pd.Series(values).groupby(columns["group"]).cumsum().to_numpy()}


def sum_by_group(columns):
    return pd.Series(columns["value"]).groupby(columns["group"]).sum()


def look_up_sums(columns, sums, factor):
    return {"total": factor * sums.reindex(columns["group"], fill_value=0).to_numpy()}


def assert_steps_match_whole_table(executor, group_count):
    """`executor` has three partitions."""
    rng = np.random.default_rng(0)
    group = rng.integers(group_count, size=300).astype(np.uint64)
    columns = {"group": group, "value": rng.integers(100, size=300)}
    shards, values = Shards.balance(executor, group), columns["value"]
    shuffled = shards.shuffle(executor.distribute(np.split(values, [0, 120])), (0, 120, 180))
    actual = shards.map({"group": group}, accumulate_by_group, shuffled)
    np.testing.assert_array_equal(actual["total"], accumulate_by_group(columns, values)["total"])

    index = GroupedIndex(executor, group, columns, sum_by_group)
    queries = rng.integers(group_count + 2, size=200).astype(np.uint64)
    expected = 2 * (queries[:, None] == group) @ columns["value"]
    arguments = queries, {"group": queries}, look_up_sums, 2
    np.testing.assert_array_equal(index.query(executor, *arguments)["total"], expected)
    results = index.query_partitions(executor, (150, 0, 50), *arguments).gather()
    for result, values in zip(results, np.split(expected, [150, 150]), strict=True):
        np.testing.assert_array_equal(result["total"], values)


@pytest.mark.parametrize("group_count", [1, 40])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_sharded_steps_match_whole_table(monkeypatch, n_jobs, group_count):
    monkeypatch.setattr(groups, "MIN_SHARD_ROWS", 10)
    monkeypatch.setattr(groups, "MAX_SHARD_ROWS", 40)
    assert_steps_match_whole_table(Partitions(range(3), n_jobs), group_count)
