"""Eviction as a scheduler does it, the same on every adapter."""

from controlplane.cluster.port import Cluster
from controlplane.cluster.timestamps import timestamp
from scheduler.manifests.kinds import POD


def evict(cluster: Cluster, namespace: str, name: str, uid: str, reason: str, message: str) -> None:
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": reason,
        "message": message,
        "lastTransitionTime": timestamp(),
    }
    merge = {"metadata": {"uid": uid} if uid else {}, "status": {"conditions": [condition]}}
    cluster.patch(POD, namespace, name, merge, status=True)
    cluster.delete(POD, namespace, name, uid=uid)
