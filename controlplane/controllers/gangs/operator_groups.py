"""Tells on the PodGroup of an operator's job whether that is suspended or has ended.

Operators leave the group as it is when they take the pods away, and it would keep its quota for pods that never come.
"""

import threading
from dataclasses import replace

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.cluster.workloads import POD_OWNERS, workload_kind
from controlplane.controllers.controller import Controller
from controlplane.controllers.job_queueing.watches import Watched
from scheduler.job_queueing.built_in import BUILT_IN_KINDS
from scheduler.manifests.kinds import OPERATED_KINDS, POD_GROUP, Kind
from scheduler.manifests.kubernetes.operators import AT_REST, WORKLOAD_STATE
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.queueing import Workload
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.pod_sets import is_for_queueing

_BY_OWNER = "controllers/operators-group"
_ELSEWHERE = {(kind.api_version, kind.name) for kind in (*OPERATED_KINDS, *POD_OWNERS)}


class OperatorGroupController(Controller):
    """Its keys are those of the groups. A kind of job is watched from the first group that one of them owns."""

    name = "operator-group"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._groups.add_index(_BY_OWNER, _owner_uids)
        self._jobs: dict[Kind, Watched] = {}
        self._lock = threading.Lock()

    def stop(self) -> None:
        super().stop()
        with self._lock:
            for each in self._jobs.values():
                each.stop()

    def reconcile(self, key: str) -> None:
        group = self._groups.get(key)
        if not (group and (owner := group.metadata.controller) and (kind := workload_kind(owner))):
            return
        if not (_owner_uids(group) and (jobs := self._store(replace(kind, struct=Workload)))):
            return
        job = jobs.get(object_key(group.metadata.namespace, owner.name))
        if job and job.metadata.uid == owner.uid:
            state = BUILT_IN_KINDS[owner.api_version, owner.kind].state_of(job)
            said = group.metadata.annotations.get(WORKLOAD_STATE)
            # The phase that a short rest has brought may be seen only after the job's resumption.
            has_rested = said or not (group.status.succeeded or group.status.failed)
            # Until its pods come, a resumed job would pass for one that has succeeded.
            is_worth_saying = state in AT_REST or (has_rested and group.status.phase == "Completed")
            if said != (wanted := state.value if is_worth_saying else None):
                self.writer.patch(key, group, {"metadata": {"annotations": {WORKLOAD_STATE: wanted}}})

    def _store(self, kind: Kind) -> Store[Workload] | None:
        """Not the cache's, whose every kind must be readable for the worker to be ready."""
        with self._lock:
            if self._stopping.is_set():
                return None
            if kind not in self._jobs:
                self._jobs[kind] = Watched(self.cluster, kind, self._job_changed)
            return self._jobs[kind].store

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new and _owner_uids(new):
            self.work.add(new.key)

    def _job_changed(self, watch: Watched, old: Manifest | None, new: Manifest | None) -> None:
        for group in self._groups.lookup(_BY_OWNER, new.metadata.uid) if new else ():
            self.work.add(group.key)


def _owner_uids(group: Manifest) -> list[str]:
    """Other controllers tell the state on their own groups."""
    owner = group.metadata.controller
    if not owner or is_for_queueing(group) or (kind := (owner.api_version, owner.kind)) not in BUILT_IN_KINDS:
        return []
    return [] if kind in _ELSEWHERE else [owner.uid]
