"""Results on a cluster of worker processes equal those of a single process."""

import copy
import os
import signal
import time
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

import helpful
from helpful.cli.app import app
from helpful.corpus.encoding import encode_reviews
from helpful.corpus.votes import encode_voted
from helpful.distributed import ClusterPartitions, cluster
from helpful.distributed.directory import format_part_name
from helpful.models.votes import fit_votes
from helpful.ranking.page import build_page
from helpful.runtime import groups
from helpful.runtime.partitions import Partitions
from helpful.runtime.progress import listen_to_progress
from tests.estimators import create_test_estimator
from tests.runtime.test_groups import assert_steps_match_whole_table

REVIEWS = helpful.datasets.make_reviews(1500, random_state=0, mean_words=25)
HMM_LDA, DEFAULT = "HMMLDAHelpfulnessRegressor", "HelpfulnessRegressor"


@pytest.fixture(scope="module")
def client():
    with cluster("local", n_workers=2) as client:
        yield client


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(groups, "MIN_SHARD_ROWS", 10)
    monkeypatch.setattr(groups, "MAX_SHARD_ROWS", 500)


@cache
def fit_locally(name):
    return create_test_estimator(name).fit(REVIEWS, helpful.helpfulness(REVIEWS))


def assert_matches_local_fit(name, partition_count):
    frame = dd.from_pandas(REVIEWS, npartitions=partition_count)
    model = create_test_estimator(name).fit(frame, helpful.helpfulness(frame))
    np.testing.assert_allclose(model.oof_prediction_, fit_locally(name).oof_prediction_, atol=1e-6)
    np.testing.assert_allclose(model.predict(frame), fit_locally(name).predict(REVIEWS), atol=1e-6)


def run_command(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_dask_frame_needs_no_cluster():
    assert_matches_local_fit(HMM_LDA, 3)


def test_cluster_partitions_match_local_partitions(client):
    values, large_array = [np.arange(3) + n for n in range(5)], np.arange(30_000).reshape(-1, 3)

    def run_operations(partitions):
        mapped = partitions.map(np.add, large_array).map(
            np.multiply, partitions.distribute(range(5))
        )
        return [
            mapped.sum(),
            *mapped.merge_adjacent(np.hstack, 2).gather(),
            *partitions.gather(),
            mapped.take(slice(1, 4)).sum(),
            *partitions.transpose(partitions.take(slice(3))).gather(),
        ]

    results = run_operations(ClusterPartitions(values, client))
    for actual, expected in zip(results, run_operations(Partitions(values)), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("group_count", [1, 40])
def test_steps_by_group_match_whole_table(client, monkeypatch, group_count):
    monkeypatch.setattr(groups, "MIN_SHARD_ROWS", 10)
    monkeypatch.setattr(groups, "MAX_SHARD_ROWS", 100)
    assert_steps_match_whole_table(ClusterPartitions(range(3), client), group_count)


@pytest.mark.parametrize("target", ["ratio", "count"])
def test_sharded_page_equals_local_page(client, request, target):
    reviews = pd.concat([REVIEWS, REVIEWS[:20]], ignore_index=True)
    reviews["user"] = reviews.user.mask(reviews.index % 9 == 0)
    reviews["rating"] = reviews.rating + reviews.index % 7 / 7
    if target == "count":  # One item leaves the other shards empty.
        reviews = reviews.drop(columns="total_votes").assign(item="only")
    expected = build_page(create_test_estimator(DEFAULT), encode_voted(reviews), explore=1)
    request.getfixturevalue("small_shards")
    model = create_test_estimator(DEFAULT)
    page = build_page(model, encode_voted(dd.from_pandas(reviews, npartitions=3)), explore=1)
    np.testing.assert_equal(vars(page), vars(expected))
    assert page.is_copy.any() and page.is_explored.any()
    # A copy holds no futures, and builds its own index.
    scores = copy.deepcopy(model).predict_out_of_fold(reviews)
    np.testing.assert_array_equal(scores, page.columns["score"])


def test_tokens_are_distributed_over_workers_that_listen_on_loopback(client):
    corpus = encode_reviews(dd.from_pandas(REVIEWS, npartitions=4))
    workers = set(client.run(os.getpid).values())
    assert set(corpus.tokens.map(lambda _: os.getpid()).gather()) == workers
    assert len(workers) == 2 and os.getpid() not in workers
    sockets = [
        connection
        for pid in (*workers, None)
        for connection in psutil.Process(pid).net_connections()
    ]
    assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {
        "127.0.0.1"
    }


@pytest.mark.parametrize(("name", "partition_count"), [(HMM_LDA, 1), (HMM_LDA, 5), (DEFAULT, 4)])
def test_cluster_fit_matches_local_fit(client, name, partition_count):
    assert_matches_local_fit(name, partition_count)


def test_votes_and_weights_may_come_from_the_frame(client):
    frame = dd.from_pandas(REVIEWS, npartitions=3)
    frame = frame[frame.time > REVIEWS.time.median()]  # Leaves a partition empty.
    expected = fit_votes(create_test_estimator(HMM_LDA), frame.compute()).oof_prediction_
    np.testing.assert_allclose(
        fit_votes(create_test_estimator(HMM_LDA), frame).oof_prediction_, expected
    )
    y, weight = helpful.helpfulness(frame), frame.total_votes / (frame.total_votes + 4)
    model = create_test_estimator(HMM_LDA).fit(
        frame, dd.from_pandas(pd.Series(np.asarray(y)), 2), weight
    )
    np.testing.assert_allclose(model.oof_prediction_, expected)


def test_command_writes_the_same_model_and_ranks(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    table = REVIEWS.assign(blended=0)
    table.loc[1499, "helpful_votes"] = 10**6
    for index in range(3):
        table[500 * index : 500 * (index + 1)].to_parquet(f"in/{index}.parquet")
    cluster_flags = "--scheduler", client.scheduler.address
    run_command("fit", "in", "-o", "local.helpful")
    run_command("fit", "in", "-o", "cluster.helpful", *cluster_flags)
    assert (tmp_path / "cluster.helpful").read_bytes() == (tmp_path / "local.helpful").read_bytes()
    expected = run_command("rank", "in", "--model", "local.helpful", "-o", "out.parquet")
    ranked = pd.read_parquet("out.parquet")
    for _ in range(2):  # It replaces a file, and then its own directory.
        result = run_command(
            "rank", "in", "--model", "local.helpful", "-o", "out.parquet", *cluster_flags
        )
        assert result.stdout == expected.stdout and result.stderr.count("Warning") == 2
        assert sorted(os.listdir("out.parquet")) == [format_part_name(index) for index in range(3)]
        pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), ranked)
    run_command("rank", "in", "--model", "local.helpful", "-o", "out.csv", *cluster_flags)
    assert pd.read_csv("out.csv")["rank"].tolist() == ranked["rank"].tolist()
    (tmp_path / "out.parquet" / "unrelated.txt").touch()
    assert (
        "other files"
        in run_command("rank", "in", "-o", "out.parquet", *cluster_flags, status=1).stderr
    )


@pytest.mark.parametrize(
    ("name", "fatal_stage"), [(HMM_LDA, "Finding facets"), (DEFAULT, "Growing trees")]
)
def test_worker_killed_during_fit_does_not_change_the_result(
    client, small_shards, name, fatal_stage
):
    fit_locally(name)
    client.wait_for_workers(2)
    worker_pids = set(client.run(os.getpid).values())

    def kill_one_worker(stage, completed, total):
        if stage == fatal_stage and len(worker_pids) == 2:
            os.kill(worker_pids.pop(), signal.SIGKILL)

    with listen_to_progress(kill_one_worker):
        assert_matches_local_fit(name, 4)
    assert len(worker_pids) == 1


def test_single_worker_matches_local_fit(client):
    client.cluster.scale(1)
    while len(client.nthreads()) != 1:
        time.sleep(0.05)
    assert_matches_local_fit(HMM_LDA, 2)
