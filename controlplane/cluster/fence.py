"""A cluster that can be written only while its user leads."""

from collections.abc import Callable

from controlplane.cluster.guarded_cluster import GuardedCluster
from controlplane.cluster.port import Cluster, Unavailable


class Fenced(Unavailable):
    """The write was not sent."""

    def __init__(self) -> None:
        super().__init__(0, "this worker no longer holds the Lease")


class FencedCluster(GuardedCluster):
    """Asks `may_write` just before each request, so that a thread which slept through a change of leader stops."""

    def __init__(self, cluster: Cluster, may_write: Callable[[], bool]) -> None:
        def check() -> None:
            if not may_write():
                raise Fenced

        super().__init__(cluster, check)
