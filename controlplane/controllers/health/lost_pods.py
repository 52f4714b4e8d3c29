"""Removes a Volcano Job's pod that a dead node will never finish deleting, so that its successor can have its name."""

import time

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.controllers.controller import Controller
from controlplane.controllers.job.maker import job_of
from scheduler.manifests.health import UNREACHABLE_S, is_widespread, unreachable_since
from scheduler.manifests.kinds import NODE, PERSISTENT_VOLUME_CLAIM, POD
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.kubernetes.storage import PersistentVolumeClaim
from scheduler.manifests.meta import Manifest, object_key

#: How often a node is looked at again while many are not ready.
OUTAGE_RETRY_S = 10.0
_BY_NODE, _BY_CLAIM = "controllers/lost-pods", "controllers/lost-claims"
_ONE_WRITER = {"ReadWriteOnce", "ReadWriteOncePod"}


def in_outage(nodes: Store[Node]) -> bool:
    every = nodes.all()
    return is_widespread(sum(not each.ready for each in every), len(every))


class LostPodController(Controller):
    """Its keys are the names of nodes."""

    name = "lost-pods"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._nodes: Store[Node] = self.watch(NODE, self._node_changed)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._claims: Store[PersistentVolumeClaim] = self.watch(PERSISTENT_VOLUME_CLAIM, self._claim_changed)
        self._pods.add_index(_BY_NODE, _leaving_from)
        self._pods.add_index(_BY_CLAIM, lambda pod: _claim_keys(pod) if _leaving_from(pod) else ())

    def reconcile(self, key: str) -> None:
        node = self._nodes.get(key)
        if not (node and (since := unreachable_since(node))):
            return
        for pod in filter(self._is_safe_to_run_twice, self._pods.lookup(_BY_NODE, key)):
            assert pod.metadata.deletion_timestamp
            if (wait := max(since + UNREACHABLE_S, pod.metadata.deletion_timestamp.timestamp()) - time.time()) > 0:
                self.work.add(key, min(wait, UNREACHABLE_S))
            elif in_outage(self._nodes):
                self.work.add(key, OUTAGE_RETRY_S)
                return
            else:
                self.writer.delete(key, pod, at_once=True)
                self.writer.event(pod, "Warning", "PodLost", f"Removed, since node {key} is unreachable")

    def _is_safe_to_run_twice(self, pod: Pod) -> bool:
        """The node may only be cut off, and the pod still at work there."""
        claims = map(self._claims.get, _claim_keys(pod))
        return not any(volume.is_block_device for volume in pod.spec.volumes) and all(
            each and _ONE_WRITER.isdisjoint(each.spec.access_modes) for each in claims
        )

    def _node_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, Node) and unreachable_since(new):
            self.work.add(new.key)

    def _claim_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        """A pod is left where it is for as long as one of its claims is unknown."""
        for pod in self._pods.lookup(_BY_CLAIM, new.key) if new and not old else ():
            self.work.add(pod.spec.node_name)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        was_leaving = old and old.metadata.deletion_timestamp
        for name in _leaving_from(new) if isinstance(new, Pod) and not was_leaving else ():
            self.work.add(name)


def _claim_keys(pod: Pod) -> list[str]:
    sources = filter(None, (volume.persistent_volume_claim for volume in pod.spec.volumes))
    return [object_key(pod.metadata.namespace, each.claim_name) for each in sources]


def _leaving_from(pod: Pod) -> tuple[str, ...]:
    return (pod.spec.node_name,) if pod.metadata.deletion_timestamp and pod.spec.node_name and job_of(pod) else ()
