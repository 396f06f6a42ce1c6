"""The Dask implementations of `Partitions` and `ReviewSource`."""

from helpful.distributed.cluster import cluster
from helpful.distributed.partitions import ClusterPartitions
from helpful.distributed.source import ClusterSource

__all__ = ["ClusterPartitions", "ClusterSource", "cluster"]
