"""Start a local Dask cluster, or connect to a running one."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dask
from distributed import Client, KilledWorker, LocalCluster, Worker, WorkerPlugin
from threadpoolctl import threadpool_limits

from helpful import __version__
from helpful.errors import InputError
from helpful.runtime.progress import report_progress
from helpful.runtime.threads import get_thread_count

_LOOPBACK = "127.0.0.1"
_CONNECT_TIMEOUT_SECONDS = 5
_WORKER_TIMEOUT_SECONDS = 30
_DASK_CONFIG = {
    # A task embeds its inputs, so that it can be recomputed.
    "distributed.admin.large-graph-warning-threshold": "1TB",
    # Partitions are already balanced, and stealing a task would transfer its tokens.
    "distributed.scheduler.work-stealing": False,
    # Serve no HTTP routes.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}
# Dask exports these variables in the parent process each time that it spawns a worker.
_PRE_SPAWN_KEY = "distributed.nanny.pre-spawn-environ"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@contextmanager
def cluster(
    scheduler: str = "local", n_workers: int | None = None, memory_limit: str = "auto"
) -> Iterator[Client]:
    """Yield a Dask client, which estimators then use for Dask frames.

    Parameters
    ----------
    scheduler : str, default="local"
        The address of a running scheduler, or "local" to start single-threaded workers that listen
        on the loopback address only and stop at the end of the block. A script that starts local
        workers needs an ``if __name__ == "__main__":`` guard.
    n_workers : int, optional
        For "local": the number of workers. By default, one per core.
    memory_limit : str, default="auto"
        For "local": each worker's limit, such as "8GB". By default, an equal share of the memory.
    """
    is_local = scheduler == "local"
    report_progress("Starting the cluster" if is_local else "Connecting to the cluster")
    with (
        dask.config.set(_DASK_CONFIG),
        _start_local_cluster(n_workers, memory_limit)
        if is_local
        else _connect(scheduler) as client,
    ):
        try:
            yield client
        except KilledWorker as error:
            message = "one task killed several workers in a row; they probably need more memory"
            raise InputError(message) from error


class _SingleThreadPlugin(WorkerPlugin):
    """Limits the native thread pools that a worker loaded before its environment was set."""

    def setup(self, worker: Worker) -> None:
        threadpool_limits(1)


@contextmanager
def _start_local_cluster(n_workers: int | None, memory_limit: str) -> Iterator[Client]:
    """Start workers whose thread limits do not apply to this process."""
    pre_spawn_variables = {
        name: value
        for name, value in dask.config.get(_PRE_SPAWN_KEY).items()
        if name not in _THREAD_VARIABLES
    }
    with ExitStack() as stack:
        for name in {*pre_spawn_variables, "PYTHONHASHSEED"} - os.environ.keys():
            stack.callback(os.environ.pop, name, None)
        stack.enter_context(dask.config.set({_PRE_SPAWN_KEY: pre_spawn_variables}))
        local_cluster = LocalCluster(
            n_workers=get_thread_count(n_workers),
            threads_per_worker=1,
            memory_limit=memory_limit,
            env=dict.fromkeys(_THREAD_VARIABLES, "1"),
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            worker_dashboard_address=f"{_LOOPBACK}:0",
            silence_logs=logging.CRITICAL,
        )
        client = stack.enter_context(Client(stack.enter_context(local_cluster)))
        client.register_plugin(_SingleThreadPlugin())
        yield client


@contextmanager
def _connect(address: str) -> Iterator[Client]:
    if ":" not in address:
        raise InputError(
            f"`scheduler` must be 'local' or an address such as tcp://HOST:8786; got {address!r}"
        )
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot connect to a Dask scheduler at {address}") from error
    with client:
        _check_worker_versions(client, address)
        yield client


def _check_worker_versions(client: Client, address: str) -> None:
    # A nested function is pickled by value, so it also runs on workers without this package.
    def get_version() -> str | None:
        try:
            import helpful
        except ImportError:
            return None
        return helpful.__version__

    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise InputError(f"the scheduler at {address} has no workers") from None
    for worker, version in client.run(get_version).items():
        if version != __version__:
            raise InputError(
                f"worker {worker} needs helpful-reviews {__version__}, and has {version or 'none'}"
            )
