"""Keeps the gangs' PodGroups, and tells on each whether its workload runs, is suspended or has ended."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, Refused
from controlplane.cluster.scope import current_scope
from controlplane.controllers.controller import COALESCE_S, Controller, Retry
from controlplane.controllers.gangs.joining import Joiner
from controlplane.controllers.owners import Owners, labelled_keys, owner_stores, workload_key
from controlplane.controllers.writer import Complaints
from scheduler.job_queueing.names import HELD, STATE
from scheduler.manifests import kinds
from scheduler.manifests.codec import to_json
from scheduler.manifests.kubernetes.apps import BatchJob
from scheduler.manifests.kubernetes.operators import (
    WORKLOAD_STATE,
    JobSet,
    LeaderWorkerSet,
    Operated,
    TrainJob,
    WorkloadState,
)
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, ManifestError, object_key
from scheduler.manifests.names import FAILED_CREATE
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.gangs import gang_group, gang_name, job_set_shares, replica_of, replica_shares, resting_group
from scheduler.workloads.pods import group_changes, group_named_by, holds_room, is_live

_BY_WORKLOAD = "controllers/gang"


class GangController(Controller):
    """Its keys are `workload_key`s."""

    name = "gang"
    workers = 4

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._stores = owner_stores(cache)
        self.wait_for([self._stores[kinds.STATEFUL_SET]])
        self._pods: Store[Pod] = self.watch(kinds.POD, self._pod_changed)
        self._jobs: Store[BatchJob] = self.watch(kinds.BATCH_JOB, self._job_changed)
        self._groups: Store[PodGroup] = self.watch(kinds.POD_GROUP, self._group_changed)
        for kind in kinds.OPERATED_KINDS:
            self.watch(kind, partial(self._workload_changed, kind.name))
        self._pods.add_index(_BY_WORKLOAD, _pod_keys)
        self._jobs.add_index(_BY_WORKLOAD, labelled_keys)
        self._groups.add_index(_BY_WORKLOAD, _group_keys)
        self._complaints = Complaints(self.writer)
        self._joiner = Joiner(self.writer)

    def stop(self) -> None:
        super().stop()
        self._joiner.stop()

    def reconcile(self, key: str) -> None:
        owners, pods = Owners(self.cluster, self._stores), self._pods.lookup(_BY_WORKLOAD, key)
        if [each for each in self._groups.lookup(_BY_WORKLOAD, key) if self._follow(key, each, owners, pods)]:
            return
        self._stand_in(key, owners)
        gangs: dict[tuple[str, int | None], list[Pod]] = defaultdict(list)
        workloads, succeeded = {}, defaultdict(list)
        for pod in pods:
            if pod.status.phase == "Succeeded":
                succeeded[group_named_by(pod)].append(pod)
            if (workload := owners.workload_of(pod)) and not workload.metadata.deletion_timestamp:
                workloads[workload.metadata.uid] = workload
                gangs[workload.metadata.uid, None if isinstance(workload, JobSet) else replica_of(pod.metadata)].append(
                    pod
                )
        failure = None
        for (uid, replica), own in gangs.items():
            try:
                self._keep(key, owners, workloads[uid], replica, own, succeeded)
            except (ManifestError, Refused) as error:
                failure = workloads[uid], FAILED_CREATE, f"Cannot make its PodGroup: {error}"
        if failure:
            self._complaints.make(key, *failure)
            raise Retry
        self._complaints.forget(key)

    def _keep(
        self,
        key: str,
        owners: Owners,
        workload: JobSet | LeaderWorkerSet,
        replica: int | None,
        pods: Sequence[Pod],
        succeeded: dict[str, list[Pod]],
    ) -> None:
        train_job = owners.train_job_of(workload) if isinstance(workload, JobSet) else None
        chain: list[Operated] = [workload, train_job] if train_job else [workload]
        name = gang_name(chain[-1], replica)
        live = [pod for pod in pods if is_live(pod) and group_named_by(pod) in ("", name)]
        group = self._groups.get(object_key(workload.metadata.namespace, name))
        if not live or chain[-1].state != WorkloadState.ACTIVE or (group and group.metadata.deletion_timestamp):
            return
        if isinstance(workload, JobSet):
            # A pod may be here before its Job is.
            known = [
                *self._jobs.lookup(_BY_WORKLOAD, key),
                *filter(None, (owners.above(pod, BatchJob) for pod in live)),
            ]
            jobs = {job.metadata.uid: job for job in known if _is_child(job, workload, owners)}
            shares = list(job_set_shares(workload, list(jobs.values()), pods, name))
        else:
            shares = list(replica_shares(workload, pods, name))
        wanted = gang_group(chain, shares, [*live, *succeeded.get(name, ())], replica, current_scope())
        # Pods join once the watch shows the group's change, so that none is scheduled under an earlier minimum.
        if group and (changes := group_changes(group, wanted)):
            self.writer.patch(key, group, changes)
            return
        if not group:
            if not owners.is_there(chain[-1]):
                return
            self.writer.create(key, kinds.POD_GROUP, to_json(wanted))
        self._joiner.join(key, [pod for pod in live if not group_named_by(pod)], name)

    def _follow(self, key: str, group: PodGroup, owners: Owners, pods: Sequence[Pod]) -> bool:
        """Also for a group that the operator wrote. Returns whether it has written anything."""
        workload = owners.above(group, JobSet) or owners.above(group, TrainJob) or owners.above(group, LeaderWorkerSet)
        if workload is None or group.metadata.deletion_timestamp:
            return False
        if isinstance(workload, LeaderWorkerSet) and _is_spare(group, workload, pods):
            self.writer.delete(key, group)
        elif group.metadata.annotations.get(WORKLOAD_STATE) != (state := _state_of(workload)):
            self.writer.patch(key, group, {"metadata": {"annotations": {WORKLOAD_STATE: state.value}}})
        else:
            return False
        return True

    def _stand_in(self, key: str, owners: Owners) -> None:
        """A suspended LeaderWorkerSet keeps a group, by which it is listed and resumed."""
        kind, _, name = key.partition("/")
        workload = self._stores[kinds.LEADER_WORKER_SET].get(name) if kind == kinds.LEADER_WORKER_SET.name else None
        if workload and workload.suspended_replicas:
            group = resting_group(workload)
            if not self._groups.get(group.key) and owners.is_there(workload):
                self.writer.create(key, kinds.POD_GROUP, to_json(group))

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(pod := new or old, Pod) and (keys := _pod_keys(pod)) and _standing(old) != _standing(new):
            for key in keys:
                self.work.add(key, COALESCE_S)

    def _job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        for key in labelled_keys(job) if (job := new or old) else ():
            self.work.add(key, COALESCE_S)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        states = {each and each.metadata.annotations.get(WORKLOAD_STATE, "") for each in (old, new)}
        for key in _group_keys(group) if len(states) > 1 and (group := new or old) else ():
            self.work.add(key)

    def _workload_changed(self, kind: str, old: Manifest | None, new: Manifest | None) -> None:
        if new:
            self.work.add(workload_key(kind, new.metadata.namespace, new.metadata.name))


def _state_of(workload: Operated) -> WorkloadState:
    """One that job queueing holds suspended is waiting."""
    is_held = workload.state == WorkloadState.SUSPENDED and workload.metadata.annotations.get(STATE) == HELD
    return WorkloadState.ACTIVE if is_held else workload.state


def _is_child(job: BatchJob, job_set: JobSet, owners: Owners) -> bool:
    owner = owners.above(job, JobSet)
    return owner is not None and owner.metadata.uid == job_set.metadata.uid


def _is_spare(group: PodGroup, workload: LeaderWorkerSet, pods: Sequence[Pod]) -> bool:
    """Whether its replica was scaled away, or has its pods in a group of the operator's."""
    replica = replica_of(group.metadata)
    if replica is None or group.metadata.name != gang_name(workload, replica):
        return False
    named = {group_named_by(pod) for pod in pods if is_live(pod) and replica_of(pod.metadata) == replica}
    if named:
        return named.isdisjoint(("", group.metadata.name))
    return replica >= (workload.spec.replicas or workload.suspended_replicas)


def _pod_keys(pod: Pod) -> list[str]:
    return labelled_keys(pod) if pod.spec.scheduler_name in current_scope().scheduler_names else []


def _group_keys(group: Manifest) -> list[str]:
    owner = group.metadata.controller
    is_operated = owner and kinds.find_kind(owner.api_version, owner.kind) in kinds.OPERATED_KINDS
    return [workload_key(owner.kind, group.metadata.namespace, owner.name)] if owner and is_operated else []


def _standing(pod: Manifest | None) -> object:
    return (is_live(pod), holds_room(pod), pod.ended, group_named_by(pod)) if isinstance(pod, Pod) else None
