"""What the mirror's rows are made from."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from django.utils import timezone

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.workloads import controller_of
from controlplane.db.mirror import models
from controlplane.db.mirror.domains import Domains
from controlplane.db.mirror.foreign_pods import foreign_job_row, is_foreign, is_foreign_gpu_pod, lone_group
from controlplane.db.mirror.holdings import HoldingGroup, Holdings, Owner
from controlplane.db.mirror.jobs import JobParts, job_row, row_key, stored_jobs
from controlplane.db.mirror.models import JobKind
from controlplane.db.mirror.queueing import unit_queue_row, unit_row
from controlplane.db.mirror.queues import Owners, Setting, queue_row, stored_queues
from controlplane.db.mirror.reservations import reservation_row
from controlplane.db.mirror.rows import node_row, pod_row
from controlplane.db.mirror.tables import Row, storable_name
from controlplane.tasks.publishing.batch_ends import BatchEnds
from scheduler.manifests.gpus import NO_GPUS, Holding
from scheduler.manifests.kinds import (
    HYPER_NODE,
    JOB,
    NAMESPACE_QUEUE,
    NODE,
    POD,
    POD_GROUP,
    QUEUE,
    QUEUE_UNIT,
    RESERVATION,
    UNIT_QUEUE,
)
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, Unreadable, object_key
from scheduler.manifests.names import GROUP_NAME
from scheduler.manifests.volcano.batch import Job
from scheduler.plan.reports import Changes, JobReport
from scheduler.queues.references import is_namespaced

M = TypeVar("M", bound=Manifest)

BY_GROUP = "mirror-group"
BOUND_BY_UID = "mirror-bound"
FOREIGN_BY_NAMESPACE = "mirror-foreign"


class Sources:
    """The cluster's objects, the scheduler's reports, and what is worked out from them."""

    def __init__(self, cache: Cache) -> None:
        self.queues, self.nodes, self.pods = cache.store(QUEUE), cache.store(NODE), cache.store(POD)
        self.jobs, self.groups = cache.store(JOB), cache.store(POD_GROUP)
        self.jobs.add_index(BY_GROUP, lambda job: [group_key_of(job)])
        self.pods.add_index(FOREIGN_BY_NAMESPACE, lambda pod: [pod.metadata.namespace] * is_foreign(pod))
        self.pods.add_index(BOUND_BY_UID, lambda pod: [pod.metadata.uid] * bool(pod.spec.node_name))
        self.namespace_queues = cache.store(NAMESPACE_QUEUE)
        self.owners, self.setting = Owners([]), Setting()
        self.hyper_nodes = cache.store(HYPER_NODE)
        queues, nodes = (self.queues, self.namespace_queues), (self.nodes, self.hyper_nodes)
        self.stores = (*queues, *nodes, self.jobs, self.groups, self.pods)
        self.units, self.unit_queues = cache.store(QUEUE_UNIT), cache.store(UNIT_QUEUE)
        self.reservations = cache.store(RESERVATION)
        self.domains, self.holdings = Domains(), Holdings(self._owner_of)
        self.reports, self.batch_ends = Changes(), BatchEnds(cache)
        #: The keys of groups, as `JobParts.lost_bare_pod` says.
        self.bereft: set[str] = set()

    def row_maker(self, model: type[models.Mirrored], keys: list[str]) -> Callable[[str], Row | None]:
        reports = self.reports
        if model is models.Pod:
            return self._pod_row
        if model is models.Node:
            return self._node_row
        if model is models.HyperNode:
            return lambda key: self.domains.row(obj) if (obj := _find(self.hyper_nodes, key)) else None
        if model is models.Reservation:
            return self._reservation_row
        if model is models.JobQueue:
            return lambda key: unit_queue_row(queue) if (queue := self.unit_queues.get(key)) else None
        if model is models.Queue:
            queues = stored_queues(keys)
            return lambda key: (
                queue_row(queue, self.owners, reports.queues.get(key), queues.get(key), self.setting)
                if (queue := _find(self.namespace_queues if is_namespaced(key) else self.queues, key))
                else None
            )
        jobs, now = stored_jobs([storable_name(key) for key in keys]), timezone.now()
        return lambda key: self._job_row(key, jobs.get(storable_name(key)), now)

    def job_of(self, group_key: str) -> Job | Unreadable | None:
        group = _find(self.groups, group_key)
        job: Job | Unreadable | None = _find(self.jobs, owner_key_of(group)) if group else None
        if job and group and any(owner.uid == job.metadata.uid for owner in group.metadata.owner_references):
            return job if group_key in (job.key, group_key_of(job)) else None
        return next(iter(self.jobs.lookup(BY_GROUP, group_key)), None)

    def holding_of(self, pod: Manifest | None) -> Holding | None:
        return self.reports.holdings.get(pod.metadata.uid) if pod else None

    def _owner_of(self, gang: HoldingGroup) -> Owner:
        namespace = gang.key.partition("/")[0]
        tenant = self.owners.tenant_of(namespace)
        if gang.foreign:
            queue = self.owners.default_queues.get(namespace, "")
            return Owner(row_key(JobKind.POD, gang.key), queue, tenant) if tenant else Owner()
        job, report = self.job_of(gang.key), self.reports.jobs.get(gang.key)
        key = row_key(JobKind.JOB, job.key) if job else row_key(JobKind.POD_GROUP, gang.key)
        return Owner(storable_name(key), storable_name(report.queue) if report else "", tenant)

    def _node_row(self, key: str) -> Row | None:
        node = _find(self.nodes, key)
        return node_row(node, self.reports.nodes.get(key), self.holdings.holders(key)) if node else None

    def _reservation_row(self, key: str) -> Row | None:
        found = _find(self.reservations, key)
        return reservation_row(found, self.reports.reservations.get(key)) if found else None

    def _pod_row(self, key: str) -> Row | None:
        if (pod := _find(self.pods, key)) and (group := pod.metadata.annotations.get(GROUP_NAME)):
            return pod_row(pod, group, self.holding_of(pod))
        return (
            pod_row(foreign, lone_group(foreign), self.holding_of(foreign))
            if (foreign := self._foreign_pod(key))
            else None
        )

    def _foreign_pod(self, key: str) -> Pod | None:
        pod: Pod | None = self.pods.get(key)
        is_charged = pod and self.owners.tenant_of(pod.metadata.namespace)
        return pod if is_charged and is_foreign_gpu_pod(pod, self.reports.holdings) else None

    def _job_row(self, key_of_row: str, stored: Row | None, now: datetime) -> Row | None:
        kind, _, key = key_of_row.partition("/")
        if kind == JobKind.QUEUE_UNIT:
            return unit_row(unit, self.owners, stored, now) if (unit := self.units.get(key)) else None
        if kind == JobKind.POD:
            pod = self._foreign_pod(key)
            return foreign_job_row(pod, self.holding_of(pod) or NO_GPUS, self.owners, stored, now) if pod else None
        return job_row(parts, self.owners, stored, now) if (parts := self._parts(kind, key)) else None

    def _parts(self, kind: str, key: str) -> JobParts | None:
        job = None
        if kind == JobKind.JOB:
            if not (job := _find(self.jobs, key)):
                return None
            # Older Volcano releases gave the PodGroup the Job's own name.
            key = key if self.job_of(key) is job else group_key_of(job)
        elif self.job_of(key):
            return None
        group, report = _find(self.groups, key), self.reports.jobs.get(key)
        if report and report.uid and (group is None or group.metadata.uid != report.uid):
            report = None  # It is of a group that has gone, and the next session will withdraw it.
        # An operator may delete its group and leave the pods that ended. The job is then among the past ones.
        if not (job or group or (report and _has_live_pods(report))):
            return None
        namespace, _, name = key.partition("/")
        return JobParts(namespace, name, job, group, report, key in self.bereft, self.batch_ends.of(group))


def _has_live_pods(report: JobReport) -> bool:
    return report.ready > report.succeeded or bool(report.waiting_pods or report.allocated or report.reasons)


def _find(store: Store[M], key: str) -> M | Unreadable | None:
    return store.get(key) or store.unreadable(key)


def group_key_of(job: Manifest) -> str:
    return f"{job.key}-{job.metadata.uid}"


def owner_key_of(group: Manifest) -> str:
    """The key of the Volcano Job that made the PodGroup, or ""."""
    owner = controller_of(group.metadata, JOB)
    return object_key(group.metadata.namespace, owner.name) if owner else ""
