"""The cluster that this process's services talk to."""

import os
import threading
from pathlib import Path

from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.port import Cluster

_lock = threading.Lock()
_cluster: Cluster | None = None


def use_cluster(cluster: Cluster | None) -> None:
    """None forgets the cluster, without closing it."""
    global _cluster
    with _lock:
        _cluster = cluster


def current_cluster() -> Cluster:
    """The one given to `use_cluster`, or else the one that the environment names. Raises ClusterError."""
    global _cluster
    with _lock:
        if _cluster is None:
            kubeconfig = os.environ.get("PUMICE_KUBECONFIG")
            _cluster = KubernetesCluster(Path(kubeconfig) if kubeconfig else None)
        return _cluster
