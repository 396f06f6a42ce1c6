import os

from threadpoolctl import threadpool_info

from helpful.distributed import cluster
from helpful.runtime.threads import get_thread_count


def test_thread_limits_apply_to_workers_only(monkeypatch):
    def get_thread_counts():
        return {get_thread_count(None), *(pool["num_threads"] for pool in threadpool_info())}

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    environment = dict(os.environ)
    with cluster("local", n_workers=1) as client:
        assert client.submit(get_thread_counts).result() == {1}
        client.restart()
        assert client.submit(get_thread_counts).result() == {1}
        assert not [name for name in os.environ.keys() - environment if "THREADS" in name]
    assert dict(os.environ) == environment
