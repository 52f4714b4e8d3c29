"""Evicts so that the victim's Job takes it for no failure. What says so is in the cluster before any pod goes."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from controlplane.cluster.cache import Store
from controlplane.cluster.port import Cluster, Conflict, NotFound, Refused, Unavailable
from controlplane.controllers.batch_jobs import untracking
from controlplane.runtime.receipts.drawer import Drawer, Intent
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import BATCH_JOB, JOB, POD, find_kind
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import OwnerReference, object_key
from scheduler.plan.plan import Eviction
from scheduler.workloads.ledger import eviction_note
from scheduler.workloads.slots import slot_of

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Victim:
    """A Job, with those of its pods that one plan evicts."""

    namespace: str
    owner: OwnerReference
    pods: list[Eviction] = field(default_factory=list)
    told: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False)
class _Unlogged:
    """One plan's evictions, until they have a receipt, from which the next leader can tell of them."""

    pods: list[Eviction] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Evictor:
    def __init__(self, cluster: Cluster, pods: Store[Pod], receipts: Drawer[Intent] | None = None) -> None:
        self._cluster, self._pods, self._receipts = cluster, pods, receipts
        self._victims: dict[Eviction, _Victim] = {}
        self._unlogged: dict[Eviction, _Unlogged] = {}

    def expect(self, evictions: Iterable[Eviction]) -> None:
        """Takes all of a plan's together, so that each Job is written to once."""
        by_owner: dict[tuple[str, str], _Victim] = {}
        unlogged = _Unlogged()
        for each in evictions:
            self._unlogged[each] = unlogged
            unlogged.pods.append(each)
            pod = self._pods.get(object_key(each.namespace, each.name))
            owner = pod.metadata.controller if pod and pod.metadata.uid == each.uid else None
            if owner and find_kind(owner.api_version, owner.kind) in (JOB, BATCH_JOB):
                victim = by_owner.setdefault((each.namespace, owner.uid), _Victim(each.namespace, owner))
                victim.pods.append(each)
                self._victims[each] = victim

    def forget(self, eviction: Eviction) -> None:
        self._victims.pop(eviction, None)
        self._unlogged.pop(eviction, None)

    def evict(self, eviction: Eviction) -> None:
        """Raises ClusterError, and may then be called again."""
        if self._receipts and (unlogged := self._unlogged.get(eviction)):
            with unlogged.lock:
                self._receipts.keep([(time.time(), each) for each in unlogged.pods])
                unlogged.pods.clear()
        if (victim := self._victims.get(eviction)) is None:
            self._send(eviction)
            return
        # Its Job's controller may answer the first eviction by deleting the other pods itself.
        with suppress(NotFound):
            try:
                self._spare(victim)
            except Refused as error:
                log.warning("Job %s/%s may count an eviction: %s", victim.namespace, victim.owner.name, error)
            except Conflict as error:
                raise Unavailable(error.status, str(error)) from error
            self._send(eviction)

    def _send(self, move: Eviction) -> None:
        self._cluster.evict(move.namespace, move.name, move.uid, reason=move.reason, message=move.message)

    def _spare(self, victim: _Victim) -> None:
        is_batch = victim.owner.api_version == BATCH_JOB.api_version
        with victim.lock, suppress(NotFound):
            if not victim.told:
                (self._untrack if is_batch else self._note)(victim)
                victim.told = True

    def _note(self, victim: _Victim) -> None:
        job = victim.owner
        note = eviction_note(filter(None, (slot_of(job.name, pod.name) for pod in victim.pods)), time.time())
        merge = {"metadata": {"uid": job.uid}, "status": {"controlledResources": note}}
        # Only a later Job of the same name can conflict.
        with suppress(Conflict):
            self._cluster.patch(JOB, victim.namespace, job.name, merge, status=True)

    def _untrack(self, victim: _Victim) -> None:
        """All before any goes, since the others may fail for want of it."""
        while victim.pods:
            move = victim.pods[-1]
            with suppress(NotFound):
                pod = convert(self._cluster.get(POD, move.namespace, move.name), Pod)
                if pod.metadata.uid == move.uid and (merge := untracking(pod, time.time())):
                    self._cluster.patch(POD, move.namespace, move.name, merge)
            victim.pods.pop()
