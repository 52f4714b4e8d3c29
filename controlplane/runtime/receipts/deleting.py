"""A cluster in which no pod is deleted or evicted, and no Job deleted, before the runs have a receipt."""

import threading
import time
from collections.abc import Iterable
from itertools import islice

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, Unavailable
from controlplane.runtime.receipts.drawer import MOST_RECORDS, USAGE, Drawer
from controlplane.runtime.receipts.sightings import Sighting, Surroundings, may_have_run
from scheduler.manifests.kinds import JOB, POD, Kind
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import object_key
from scheduler.manifests.names import GROUP_NAME

#: A gang's pods go one after another, so the first one's receipt is for the others too, for this long.
FRESH_S = 5.0
_LOCKS = 64
_BY_GANG = "receipts/gang"


class ReceiptingCluster:
    """It never asks the database, so it works alike in a worker that has none."""

    def __init__(self, cluster: Cluster, cache: Cache, namespace: str) -> None:
        self.is_sandbox, self.watch, self.close = cluster.is_sandbox, cluster.watch, cluster.close
        self.list, self.get, self.bind = cluster.list, cluster.get, cluster.bind
        self.create, self.patch, self.log = cluster.create, cluster.patch, cluster.log
        self._cluster, self._around = cluster, Surroundings(cache)
        self._drawer = Drawer(cluster, cache, namespace, USAGE)
        self._pods: Store[Pod] = cache.store(POD)
        self._pods.add_index(_BY_GANG, lambda pod: (_gang_of(pod),) if pod.spec.node_name else ())
        #: Gangs share these, each with the time of the last receipts of their pods, by uid and whether it had ended.
        self._kept = [(threading.Lock(), dict[tuple[str, bool], float]()) for _ in range(_LOCKS)]

    def delete(
        self, kind: Kind, namespace: str, name: str, *, uid: str = "", version: str = "", at_once: bool = False
    ) -> None:
        if kind is POD:
            self._keep_pod(namespace, name)
        elif kind is JOB:
            if self._pods.trouble or not self._pods.synced.is_set():
                raise Unavailable(0, "the Job's pods are not known yet, so their runs could be lost")
            gang = object_key(namespace, uid or self.get(JOB, namespace, name)["metadata"]["uid"])
            self._keep(gang, self._pods.lookup(_BY_GANG, gang))
        self._cluster.delete(kind, namespace, name, uid=uid, version=version, at_once=at_once)

    def evict(self, namespace: str, name: str, uid: str, *, reason: str, message: str) -> None:
        self._keep_pod(namespace, name)
        self._cluster.evict(namespace, name, uid, reason=reason, message=message)

    def _keep_pod(self, namespace: str, name: str) -> None:
        if pod := self._pods.get(object_key(namespace, name)):
            self._keep(_gang_of(pod), [pod])

    def _keep(self, gang: str, going: Iterable[Pod]) -> None:
        lock, kept = self._kept[hash(gang) % _LOCKS]

        def lacks_one(pod: Pod) -> bool:
            return (pod.metadata.uid, pod.ended) not in kept and may_have_run(pod)

        with lock:
            now = time.monotonic()
            while kept and now - kept[oldest := next(iter(kept))] > FRESH_S:
                del kept[oldest]
            if not (pods := {pod.key: pod for pod in going if lacks_one(pod)}):
                return
            others = islice(filter(lacks_one, self._pods.lookup(_BY_GANG, gang)), MOST_RECORDS - 1)
            pods = {pod.key: pod for pod in others} | pods
            self._drawer.keep([self._around.placed(Sighting(pod)).if_last(time.time()) for pod in pods.values()])
            kept |= {(pod.metadata.uid, pod.ended): time.monotonic() for pod in pods.values()}


def _gang_of(pod: Pod) -> str:
    meta = pod.metadata
    owner = meta.controller
    return object_key(meta.namespace, owner.uid if owner else meta.annotations.get(GROUP_NAME) or meta.uid)
