"""The cluster that this process's services talk to."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.port import Cluster

_lock = threading.Lock()
_cluster: Cluster | None = None
_stand_in: ContextVar[Cluster | None] = ContextVar("stand_in", default=None)


def use_cluster(cluster: Cluster | None) -> None:
    """None forgets the cluster, without closing it."""
    global _cluster
    with _lock:
        _cluster = cluster


@contextmanager
def standing_in(cluster: Cluster) -> Iterator[None]:
    """Inside, and in this thread alone, it is the current cluster."""
    token = _stand_in.set(cluster)
    try:
        yield
    finally:
        _stand_in.reset(token)


def current_cluster() -> Cluster:
    """The one given to `use_cluster`, or else the one that the environment names. Raises ClusterError."""
    global _cluster
    if stand_in := _stand_in.get():
        return stand_in
    with _lock:
        if _cluster is None:
            kubeconfig = os.environ.get("PUMICE_KUBECONFIG")
            _cluster = KubernetesCluster(Path(kubeconfig) if kubeconfig else None)
        return _cluster
