import os

import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info

from helpful.corpus.source import ReviewSource
from helpful.runtime import threads


@pytest.mark.parametrize(
    "command_line",
    [
        "rank in.csv --explain -o out.csv",
        "rank in.csv --estimator hmm-lda -o out.parquet",
        "fit in.csv --estimator trees -o out",
        "predict {model} in.csv --explain -o out.jsonl",
        "update {model} in.csv -o out",
        "report in.csv --model {model} -o out.html",
        "evaluate in.csv --models default,mean --resamples 10",
    ],
)
def test_jobs_limits_every_thread_pool(
    run_command, reviews, model_path, tmp_path, monkeypatch, command_line
):
    monkeypatch.chdir(tmp_path)
    reviews.to_csv("in.csv", index=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "7")  # The thread count wherever `n_jobs` is not passed.
    create_pool, pool_sizes = threads.ThreadPoolExecutor, set()
    monkeypatch.setattr(
        threads, "ThreadPoolExecutor", lambda size: pool_sizes.add(size) or create_pool(size)
    )
    run_command(*command_line.format(model=model_path).split(), "--jobs", 1)
    assert pool_sizes <= {1}


def test_jobs_limits_blas_and_arrow_without_the_environment(
    run_command, reviews_path, model_path, monkeypatch
):
    def get_thread_state():
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return blas, pa.cpu_count(), dict(os.environ)

    encode, states = ReviewSource.encode, []
    monkeypatch.setattr(
        ReviewSource, "encode", lambda source: states.append(get_thread_state()) or encode(source)
    )
    initial_state = get_thread_state()
    run_command("rank", reviews_path, "--model", model_path, "--jobs", 1)
    assert states == [({1}, 1, initial_state[2])]
    assert get_thread_state() == initial_state
