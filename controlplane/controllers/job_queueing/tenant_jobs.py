"""Queues suspended jobs in their tenant's quota: gives each a PodGroup, and resumes it once that is admitted.

The job's pods then join that group, so the job counts once from its release to its end. So do another scheduler's.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.events import event_body
from controlplane.cluster.port import Cluster, ClusterError, Refused
from controlplane.cluster.scope import current_scope
from controlplane.controllers.controller import Controller, Retry
from controlplane.controllers.owners import Owners, owner_stores
from controlplane.controllers.writer import COMPONENT
from scheduler.job_queueing.board import Board
from scheduler.job_queueing.groups import (
    following,
    group_name,
    group_of,
    has_only_our_pods,
    has_our_pods,
    is_replaced,
    names_own_group,
)
from scheduler.job_queueing.jobs import QueuedJob
from scheduler.job_queueing.names import (
    ENDED,
    FAILED,
    HELD,
    RELEASED,
    REPLACED,
    RUNNING,
    STARTING_SINCE,
    SUCCEED,
    unit_key,
)
from scheduler.manifests.annotations import count_in
from scheduler.manifests.duration import format_duration
from scheduler.manifests.kinds import EVENT, POD, POD_GROUP, Kind
from scheduler.manifests.kubernetes.operators import WORKLOAD_STATE, WorkloadState
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest, ObjectMeta, OwnerReference, object_key
from scheduler.manifests.names import FAILED_CREATE, GROUP_NAME, JOINED, POD_SETS
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.pod_sets import is_for_queueing, makers_of
from scheduler.workloads.pods import GROUP_PREFIX, is_live, own_group_name

#: These kinds are listed and resumed by their PodGroup, so it outlasts their pods.
_LISTED_KINDS = ("JobSet", "TrainJob")
#: Other controllers set these kinds' minimum, and then join the pods that Pumice places.
_GROUPED_KINDS = ("Job", *_LISTED_KINDS)
_ENDS = {SUCCEED: WorkloadState.SUCCEEDED.value, FAILED: WorkloadState.FAILED.value}
_BY_JOB = "queueing/job"
#: For how long a new pod's owner may be missing from the board, and how often it is looked for.
_OWNER_LAG_S, _OWNER_RETRY_S = 30, 2


class TenantJobController(Controller):
    """Its keys are the board's, which it only reads. `kind_of` says where the cluster serves a job."""

    name = "tenant-job"
    workers = 4

    def __init__(self, cluster: Cluster, cache: Cache, board: Board, kind_of: Callable[[QueuedJob], Kind]) -> None:
        super().__init__(cluster, cache)
        self._board, self._kind_of = board, kind_of
        self._stores = owner_stores(cache)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._pods.add_index(_BY_JOB, _pod_keys)
        self._groups.add_index(_BY_JOB, _owner_keys)
        #: By job, the keys of the pods that only their owners' owners tie to it, until they have joined its group.
        self._distant: dict[str, set[str]] = {}
        self._not_before: dict[str, float] = {}
        self._warned: dict[str, tuple[str, int, str]] = {}

    def reconcile(self, key: str) -> None:
        if not (job := self._board.jobs.get(key)):
            self._distant.pop(key, None)
            self._warned.pop(key, None)
            self._not_before.pop(key, None)
            return
        group = self._groups.get(object_key(job.metadata.namespace, group_name(job)))
        own = group if group and is_for_queueing(group) else None
        is_taken = self._board.waits_for_tenant(key)
        if not (own or is_taken):
            self._distant.pop(key, None)
            return
        pods, is_over = self._pods_of(key, job), job.progress in ENDED
        if is_taken and not is_over and job.mark != (mark := HELD if job.suspended else RELEASED):
            self._patch(job, job.mark_as(mark))
        elif is_taken and not is_over and job.suspended:
            self._hold(key, job, group, [*pods, *self._members(job)])
        elif own and (is_over or job.suspended or not job.eligible or self._has_own_group(key, job, pods)):
            self._close(key, job, own, pods)
        elif own and is_taken and POD_SETS not in own.metadata.annotations:
            # Its user has resumed it, and its quota was given back.
            self._patch(job, job.hold_again(job.attempts))
        elif own and not is_taken and _is_unused(own) and not (_is_admitted(own) or self._members(job)):
            # Another quota has released it, so it waits for this one no more.
            self._replace(key, own)
        elif own:
            self._follow(key, job, own, pods)

    def _hold(self, key: str, job: QueuedJob, group: PodGroup | None, pods: list[Pod]) -> None:
        if group and (job.problem or not _is_unused(group)):
            # Pods that outlasted their group would be given another.
            if not any(map(is_live, pods)):
                self._replace(key, group, self._why_held_again(group))
        elif job.problem:
            self._warn(key, job, "SetAside", f"It cannot be queued, and stays suspended: {job.problem}")
        elif has_only_our_pods(job, current_scope()) and self._has_own_group(key, job, []):
            self._patch(job, job.release())
        elif not group:
            if (pause := self._not_before.get(key, 0) - time.time()) > 0:
                self.work.add(key, pause)
            elif not any(map(is_live, pods)):
                self._write(key, job, lambda: self.writer.create(key, POD_GROUP, self._wanted(job)))
        elif changes := following(group, self._wanted(job), released=False):
            if _is_admitted(group):
                self._replace(key, group)  # What was admitted is not what it asks for now.
            else:
                self._write(key, job, lambda: self.writer.patch(key, group, changes, if_unchanged=True))
        elif _is_admitted(group):
            self._release(key, job, group)

    def _release(self, key: str, job: QueuedJob, group: PodGroup) -> None:
        """A job that the cluster refuses to resume gives its quota back, and gets in line again later."""
        try:
            self._patch(job, job.release())
        except Refused as error:
            self._warn(key, job, "CannotRelease", f"The cluster refuses to resume it: {error}")
            self._not_before[key] = time.time() + self._board.config.retry_delay
            self._replace(key, group)

    def _replace(self, key: str, group: PodGroup, why: str = "") -> None:
        """Deletes the group of a job that goes on. Without the mark, that would be recorded as the job's end."""
        self.writer.patch(key, group, {"metadata": {"annotations": {REPLACED: why}}})
        self.writer.delete(key, group)

    def _why_held_again(self, group: PodGroup) -> str:
        if POD_SETS in group.metadata.annotations and group.metadata.annotations.get(STARTING_SINCE):
            return f"Its pods did not start within {format_duration(self._board.config.start_timeout)}"
        return "It was suspended"

    def _follow(self, key: str, job: QueuedJob, group: PodGroup, pods: list[Pod]) -> None:
        """For a job that is released."""
        ours = current_scope().scheduler_names
        is_placed_here = any(pod.spec.scheduler_name in ours for pod in pods)
        has_begun = is_placed_here or any(pod.spec.node_name for pod in pods)
        is_gang = is_placed_here or has_our_pods(job, current_scope())
        # A driver or a head may have to run before the other pods are made.
        if has_begun and group.spec.min_member > 1 and not (is_gang and job.kind.name in _GROUPED_KINDS):
            self.writer.patch(key, group, {"spec": {"minMember": 1}})
            return
        for pod in filter(is_live, pods):
            self._join(key, job, pod, group)
        self._distant.pop(key, None)
        if POD_SETS not in group.metadata.annotations:
            # It was resumed after its tenant had stopped queueing.
            if job.kind.name not in _LISTED_KINDS and WORKLOAD_STATE in group.metadata.annotations:
                self.writer.patch(key, group, {"metadata": {"annotations": {WORKLOAD_STATE: None}}})
            return
        if not job.problem and (changes := following(group, self._wanted(job), released=True)):
            self.writer.patch(key, group, changes)
        if not is_gang:
            has_started, earliest = any(pod.status.phase == "Succeeded" for pod in pods), 0.0
        else:
            # Pods that wait for Pumice are in its line, so only the others are timed.
            has_started = is_placed_here and has_only_our_pods(job, current_scope())
            never = math.inf if is_placed_here else 0.0
            stuck = (each for each in pods if each.spec.scheduler_name not in ours and not each.spec.node_name)
            earliest = min((each.metadata.created for each in stuck if is_live(each)), default=never)
        self._time(key, job, group, has_started=has_started or job.progress == RUNNING, earliest=earliest)

    def _join(self, key: str, job: QueuedJob, pod: Pod, group: PodGroup) -> None:
        name, given = group.metadata.name, pod.metadata.annotations
        is_ours = pod.spec.scheduler_name in current_scope().scheduler_names
        if is_ours and job.kind.name in _GROUPED_KINDS:
            return
        if not (wanted := {GROUP_NAME: name} | ({} if is_ours else {JOINED: "true"})).items() <= given.items():
            self.writer.patch(key, pod, {"metadata": {"annotations": wanted}})
        if (
            is_ours
            and own_group_name(pod) != name
            and (spare := self._groups.get(object_key(pod.metadata.namespace, own_group_name(pod))))
        ):
            self.writer.delete(key, spare)

    def _time(self, key: str, job: QueuedJob, group: PodGroup, *, has_started: bool, earliest: float) -> None:
        """A job that does not start would hold quota for nothing. Its time runs from `earliest` at the soonest."""
        since, timeout = group.metadata.annotations.get(STARTING_SINCE), self._board.config.start_timeout
        if since is None or (since and has_started):
            stamp = "" if has_started else f"{time.time():.0f}"
            self.writer.patch(key, group, {"metadata": {"annotations": {STARTING_SINCE: stamp}}})
        elif timeout and (released_at := count_in(since, digits=12)):
            if earliest == math.inf and time.time() > released_at + timeout / 2:
                # Its pods wait their turn. If they are made again, that wait must not count against them.
                self.writer.patch(key, group, {"metadata": {"annotations": {STARTING_SINCE: f"{time.time():.0f}"}}})
            if (left := max(released_at, earliest) + timeout - time.time()) > 0:
                self.work.add(key, min(left, timeout / 4))
                return
            self._patch(job, job.hold_again(job.attempts + 1))
            waited = format_duration(timeout)
            self._warn(key, job, "Requeued", f"Its pods did not start within {waited}, so it waits in line again")

    def _close(self, key: str, job: QueuedJob, group: PodGroup, pods: list[Pod]) -> None:
        """Nothing is kept for the job any more. The group stays for as long as pods name it."""
        has_own, is_listed = self._has_own_group(key, job, pods), job.kind.name in _LISTED_KINDS
        is_paused = job.suspended and job.mark == RELEASED and job.eligible
        state = _ENDS.get(job.progress) or (WorkloadState.SUSPENDED.value if is_paused else "")
        stands_for_it = not has_own and job.mark == RELEASED and (is_listed or state == WorkloadState.SUSPENDED)
        is_needed = stands_for_it or self._members(job)
        if not is_needed and (has_own or not (job.mark == RELEASED or state)):
            self._replace(key, group)
        elif state and not is_listed and group.metadata.annotations.get(WORKLOAD_STATE) != state:
            # Its pods may be gone, or may not tell. The gangs' controller writes this for the listed kinds.
            self.writer.patch(key, group, {"metadata": {"annotations": {WORKLOAD_STATE: state}}})
        elif not is_needed:
            self.writer.delete(key, group)
        elif POD_SETS in group.metadata.annotations:
            self.writer.patch(
                key, group, {"metadata": {"annotations": {POD_SETS: None}}, "spec": {"minResources": None}}
            )

    def _has_own_group(self, key: str, job: QueuedJob, pods: list[Pod]) -> bool:
        """Whether its user or its operator has a PodGroup for it, which waits for the quota in any case."""
        scope = current_scope()
        named = (
            pod.metadata.annotations.get(GROUP_NAME) for pod in pods if pod.spec.scheduler_name in scope.scheduler_names
        )
        groups = (each.metadata for each in self._groups.lookup(_BY_JOB, key))
        made = (each.name for each in groups if each.controller and each.controller.uid == job.metadata.uid)
        return names_own_group(job, scope) or any(
            name and not name.startswith(GROUP_PREFIX) for name in (*named, *made)
        )

    def _wanted(self, job: QueuedJob) -> Json:
        return group_of(job, self._board.highest_class(job), current_scope())

    def _write(self, key: str, job: QueuedJob, write: Callable[[], None]) -> None:
        try:
            write()
        except Refused as error:
            self._warn(key, job, FAILED_CREATE, f"It cannot be queued, and stays suspended: {error}")
            raise Retry from error

    def _warn(self, key: str, job: QueuedJob, reason: str, message: str) -> None:
        meta, now = job.metadata, datetime.now(UTC)
        if self._warned.get(key) != (said := (meta.uid, job.attempts, message)):
            self._warned[key], about = said, (self._kind_of(job), meta.namespace, meta.name, meta.uid)
            body = event_body(*about, type="Warning", reason=reason, message=message, component=COMPONENT, now=now)
            with suppress(ClusterError):
                self.cluster.create(EVENT, body)

    def _patch(self, job: QueuedJob, merge: Json) -> None:
        """At the version that was read, so it fails if the board is behind."""
        if not self._stopping.is_set():
            self.cluster.patch(self._kind_of(job), job.metadata.namespace, job.metadata.name, merge)

    def _members(self, job: QueuedJob) -> list[Pod]:
        """The pods that name its group."""
        return list(self._pods.lookup(_BY_JOB, object_key(job.metadata.namespace, group_name(job))))

    def _pods_of(self, key: str, job: QueuedJob) -> list[Pod]:
        """Those whose owners lead to it. The index only says where to look: anyone can write a name."""

        def known(owner: OwnerReference) -> ObjectMeta | None:
            above = self._board.jobs.get(unit_key(job.metadata.namespace, owner.kind, owner.name))
            return above.metadata if above else None

        distant = filter(None, map(self._pods.get, list(self._distant.get(key, ()))))
        found = {pod.key: pod for pod in (*self._pods.lookup(_BY_JOB, key), *self._members(job), *distant)}
        owners, own = Owners(self.cluster, self._stores), []
        for pod in found.values():
            if owners.leads_to(pod.metadata, job.metadata, known):
                own.append(pod)
            elif pod.metadata.controller and time.time() < pod.metadata.created + _OWNER_LAG_S:
                self.work.add(key, _OWNER_RETRY_S)
        return own

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if not isinstance(pod := new or old, Pod) or _standing(old) == _standing(new):
            return
        near, jobs = set(_pod_keys(pod)), self._board.jobs
        for key in near.union(self._board.owners_of(pod.metadata)):
            if (job := jobs.get(key)) and job.mark and self._board.is_tenants(job.metadata.namespace):
                if key not in near and new:
                    self._distant.setdefault(key, set()).add(pod.key)
                self.work.add(key)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(group := new or old, PodGroup):
            # A group that was made for some of a job's pods, too late to be seen with them, leads to that job too.
            for key in (*self._board.owners_of(group.metadata), *self._jobs_above_pod(group)):
                if (job := self._board.jobs.get(key)) and job.mark:
                    self.work.add(key)

    def _jobs_above_pod(self, group: PodGroup) -> list[str]:
        owner, namespace = group.metadata.controller, group.metadata.namespace
        pod = self._pods.get(object_key(namespace, owner.name)) if owner and owner.kind == POD.name else None
        return list(_pod_keys(pod)) if pod else []


def _pod_keys(pod: Pod) -> Iterator[str]:
    """Of the jobs that it may be part of, and of its group."""
    meta = pod.metadata
    keys = {unit_key(meta.namespace, kind, name) for kind, name in makers_of(meta)}
    if (group := meta.annotations.get(GROUP_NAME, "")).startswith(GROUP_PREFIX):
        keys.add(object_key(meta.namespace, group))
    return iter(keys)


def _owner_keys(group: PodGroup) -> list[str]:
    owner = group.metadata.controller
    return [unit_key(group.metadata.namespace, owner.kind, owner.name)] if owner else []


def _standing(pod: Manifest | None) -> object:
    if not isinstance(pod, Pod):
        return None
    return is_live(pod), pod.spec.node_name, pod.status.phase, pod.metadata.annotations.get(GROUP_NAME)


def _is_admitted(group: PodGroup) -> bool:
    return group.status.phase == "Inqueue"


def _is_unused(group: PodGroup) -> bool:
    """Whether it was made for this wait, and not for an earlier release."""
    given = group.metadata.annotations
    return is_for_queueing(group) and POD_SETS in given and STARTING_SINCE not in given and not is_replaced(group)
