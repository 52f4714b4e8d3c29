"""A cluster that is only read."""

from controlplane.cluster.guarded_cluster import GuardedCluster
from controlplane.cluster.port import Cluster, Refused


class OnlyObserving(Refused):
    """The write was not sent."""

    def __init__(self) -> None:
        super().__init__(403, "Pumice only observes this cluster (--observe), so it sends it no change. Use kubectl.")


class ReadOnlyCluster(GuardedCluster):
    """Dry runs are refused too, since they need the right to write."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, _refuse)

    def close(self) -> None:
        self._cluster.close()


def _refuse() -> None:
    raise OnlyObserving
