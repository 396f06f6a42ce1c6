"""Time, peak memory, CPU shares and bytes moved when `helpful rank` fits and ranks a large table.

    python benchmarks/scale.py 500k 2m    one process, 100 words a review
    python benchmarks/scale.py 5m+        with a `+`: two workers of 8 GB, 60 words a review
    python benchmarks/scale.py imdb       one process of two threads, then two workers
    python benchmarks/scale.py sample     held-out error by training sample size
    python benchmarks/scale.py serial     the share of a fit that runs on one thread

Generated tables are cached in `--directory`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pyarrow.parquet as pq
from common import get_data_directory, print_table

import helpful
from helpful.corpus import sampling
from helpful.corpus.encoding import encode_reviews
from helpful.datasets import review_blocks
from helpful.models.votes import fit_votes
from helpful.runtime import threads

_POLL_INTERVAL_SECONDS = 0.1
_SIMULATED_CORES = 16


def generate_table(directory, size, mean_words):
    """Return a directory of Parquet files with the paper's ratios of reviews, users and items."""
    target = directory / f"reviews-{size}-{mean_words}"
    if not target.exists():
        staging = Path(tempfile.mkdtemp(dir=directory))
        shape = {"n_users": size * 57 // 290, "n_items": size * 19 // 290, "voted_share": 0.2}
        blocks = review_blocks(size, mean_words=mean_words, vocabulary_size=50_000, **shape)
        for index, block in enumerate(blocks):
            pq.write_table(block, staging / f"{index:05}.parquet", compression="zstd")
        staging.rename(target)
    return target


def count_loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return sum(counter.bytes_sent for name, counter in counters.items() if name.startswith("lo"))


def read_cpu_seconds(processes):
    return Counter({process.pid: sum(process.cpu_times()[:2]) for process in processes})


def measure_rank(table, flags, client=None):
    """Run `helpful rank`, and poll the memory and CPU time of its process and of the workers.

    With a `client`, this process is the scheduler.
    """
    peaks, cpu_seconds, initial_bytes_sent = Counter(), Counter(), count_loopback_bytes()
    benchmark = psutil.Process()
    initial_cpu_seconds = read_cpu_seconds([benchmark, *benchmark.children(recursive=True)])
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        arguments = "rank", table, "-o", f"{directory}/out.parquet", *flags
        command = subprocess.Popen(
            [sys.executable, "-m", "helpful", *arguments], stdout=subprocess.DEVNULL
        )
        while command.poll() is None:
            with suppress(psutil.Error):
                processes = benchmark.children(recursive=True) + ([benchmark] if client else [])
                cpu_seconds |= read_cpu_seconds(processes) - initial_cpu_seconds
                rss_by_pid = {process.pid: process.memory_info().rss for process in processes}
                usage = Counter(all=sum(rss_by_pid.values()))
                usage["command"] = rss_by_pid.pop(command.pid, 0)
                usage["scheduler"] = rss_by_pid.pop(benchmark.pid, 0)
                peaks |= Counter(usage, worker=max(rss_by_pid.values(), default=0))
            time.sleep(_POLL_INTERVAL_SECONDS)
        seconds = time.perf_counter() - start
    if command.returncode:
        raise SystemExit(f"helpful rank exited with status {command.returncode}")
    row_count = sum(pq.read_metadata(file).num_rows for file in table.glob("*.parquet"))
    on_cluster = "--scheduler" in flags
    return {
        "reviews": f"{row_count:,}",
        "run on": "two workers" if on_cluster else "one process",
        "seconds": round(seconds, 1) if seconds < 100 else round(seconds),
        "µs a review": seconds / row_count * 1e6,
        "command GB": peaks["command"] / 1e9,
        "scheduler GB": peaks["scheduler"] / 1e9 if client else "",
        "largest worker GB": peaks["worker"] / 1e9 if on_cluster else "",
        "all GB": peaks["all"] / 1e9,
        "command's CPU share": cpu_seconds[command.pid] / cpu_seconds.total(),
        "scheduler's CPU share": cpu_seconds[benchmark.pid] / cpu_seconds.total() if client else "",
        "CPU seconds": round(cpu_seconds.total()),
        "GB moved": (count_loopback_bytes() - initial_bytes_sent) / 1e9 if on_cluster else "",
    }


def measure_sample_error():
    """Yield the held-out error for several values of `sampling.MAX_ROWS`."""
    reviews = helpful.datasets.make_reviews(850_000, mean_words=20, voted_share=0.8)
    y = helpful.helpfulness(reviews)
    is_held_out = y.notna() & (y.index % 10 == 0)
    corpus = encode_reviews(reviews)
    for max_rows in (75_000, sampling.MAX_ROWS, y[~is_held_out].count()):
        model = helpful.HelpfulnessRegressor(random_state=0)
        model.cross_fit = False
        with patch.object(sampling, "MAX_ROWS", max_rows):
            scores = model.fit(corpus, y.mask(is_held_out)).predict(
                corpus.select(is_held_out.to_numpy())
            )
        yield {
            "voted reviews": f"{max_rows:,}",
            "MSE": f"{((scores - y[is_held_out]) ** 2).mean():.5f}",
        }


class SequentialPool:
    """Replaces `map_in_pool`: runs tasks one by one, and estimates the time that threads save."""

    def __init__(self):
        self.parallel_seconds = self.saved_seconds = 0.0

    def __call__(self, function, values, thread_count, buffer_size=None):
        parallel_before, saved_before = self.parallel_seconds, self.saved_seconds
        results, durations, longest_path = [], [], 0.0
        for value in values:
            start, saved = time.process_time(), self.saved_seconds
            results.append(function(value))
            durations.append(time.process_time() - start)
            longest_path = max(longest_path, durations[-1] - (self.saved_seconds - saved))
        total = sum(durations)
        # These totals include those of any nested maps.
        self.parallel_seconds = parallel_before + total
        self.saved_seconds = saved_before + total - max(longest_path, total / thread_count)
        return results


def measure_serial_share():
    """Yield the share of a fit's CPU time outside any parallel map, and a bound on the speed-up."""
    fit_votes(helpful.HelpfulnessRegressor(), helpful.datasets.make_reviews(500))  # Lazy imports.
    for mean_words in (20, 200):
        reviews, pool = (
            helpful.datasets.make_reviews(250_000, mean_words=mean_words),
            SequentialPool(),
        )
        model = helpful.HelpfulnessRegressor(n_jobs=_SIMULATED_CORES, random_state=0)
        with patch.object(threads, "map_in_pool", pool):
            start = time.process_time()
            fit_votes(model, reviews)
            seconds = time.process_time() - start
        yield {
            "words a review": mean_words,
            "CPU seconds": seconds,
            "serial share": 1 - pool.parallel_seconds / seconds,
            f"speed-up bound on {_SIMULATED_CORES} cores": seconds / (seconds - pool.saved_seconds),
        }


def run_benchmark(name, directory, flags):
    if name == "serial":
        yield from measure_serial_share()
        return
    if name == "sample":
        yield from measure_sample_error()
        return
    if name == "imdb":
        yield measure_rank(get_data_directory() / "imdb", [*flags, "--jobs", "2"])
        yield measure_rank(
            get_data_directory() / "imdb", [*flags, "--jobs", "2", "--scheduler", "local"]
        )
        return
    size = int(float(name.rstrip("+").replace("k", "e3").replace("m", "e6")))
    if not name.endswith("+"):
        yield measure_rank(generate_table(directory, size, 100), flags)
        return
    from helpful.distributed import cluster

    table = generate_table(directory, size, 60)
    with cluster("local", n_workers=2, memory_limit="8GB") as client:
        yield measure_rank(table, [*flags, "--scheduler", client.scheduler.address], client)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", nargs="*", default=["500k"])
    parser.add_argument("--directory", type=Path, help="by default a temporary one")
    parser.add_argument("--estimator", default="default")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = arguments.directory or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.mkdir(parents=True, exist_ok=True)
        flags = ["--estimator", arguments.estimator]
        print_table(
            [row for name in arguments.runs for row in run_benchmark(name, directory, flags)]
        )


if __name__ == "__main__":
    main()
