"""Keeps the mirror equal to the cluster and the scheduler's reports, off the bind path."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import TypeVar

from django.db import Error, connection
from django.utils import timezone

from controlplane.cluster.cache import Cache, Store
from controlplane.mirror import models, tables
from controlplane.mirror.domains import Domains
from controlplane.mirror.foreign_pods import foreign_job_row, is_foreign_gpu_pod, lone_group
from controlplane.mirror.holdings import Gang, Holdings, Owner
from controlplane.mirror.jobs import JobParts, job_row, row_key, stored_jobs
from controlplane.mirror.models import JobKind
from controlplane.mirror.node_rules import rules_of
from controlplane.mirror.queueing import unit_queue_row, unit_row
from controlplane.mirror.queues import Owners, queue_row, stored_queues
from controlplane.mirror.rows import node_row, pod_row
from controlplane.mirror.tables import Row, storable_name
from controlplane.runtime.health import Health
from scheduler.manifests.batch import Job
from scheduler.manifests.kinds import (
    HYPER_NODE,
    JOB,
    NAMESPACE_QUEUE,
    NODE,
    POD,
    POD_GROUP,
    QUEUE,
    QUEUE_UNIT,
    UNIT_QUEUE,
)
from scheduler.manifests.meta import Manifest, Unreadable, object_key
from scheduler.manifests.names import GROUP_NAME
from scheduler.manifests.pod import Pod
from scheduler.manifests.topology import HyperNode
from scheduler.reports import Changes
from scheduler.sharing.references import is_namespaced

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Manifest)
R = TypeVar("R")

BATCH_ROWS = 250
HEALTH_INTERVAL_S = 3.0
BY_GROUP = "mirror-group"
FOREIGN_BY_NAMESPACE = "mirror-foreign"
_MODELS = (models.Queue, models.JobQueue, models.Node, models.HyperNode, models.Job, models.Pod)


@dataclass(slots=True)
class _Dirty:
    """The keys of rows to write again."""

    keys: dict[type[models.Mirrored], set[str]] = field(default_factory=lambda: {model: set() for model in _MODELS})
    #: Keys of PodGroups, whose rows are looked up only when flushing.
    groups: set[str] = field(default_factory=set)
    reports: Changes = field(default_factory=Changes)
    #: Whether a Queue's labels, annotations or spec changed, and so perhaps what belongs to which tenant.
    owners: bool = False
    #: Whether a HyperNode's spec changed, or a node came, went or was relabelled.
    fabric: bool = False


class Publisher:
    """`offer` is for any thread; `flush` and `close` are for one at a time."""

    def __init__(self, cache: Cache) -> None:
        self._queues, self._nodes, self._pods = cache.store(QUEUE), cache.store(NODE), cache.store(POD)
        self._jobs, self._groups = cache.store(JOB), cache.store(POD_GROUP)
        self._jobs.add_index(BY_GROUP, lambda job: [_group_key(job)])
        self._pods.add_index(FOREIGN_BY_NAMESPACE, lambda pod: [pod.metadata.namespace] * is_foreign_gpu_pod(pod))
        self._namespace_queues = cache.store(NAMESPACE_QUEUE)
        self._owners = Owners([])
        #: Those whose tenant or default queue has changed since their jobs were written.
        self._moved_namespaces: set[str] = set()
        self._hyper_nodes = cache.store(HYPER_NODE)
        queues, nodes = (self._queues, self._namespace_queues), (self._nodes, self._hyper_nodes)
        self._stores = (*queues, *nodes, self._jobs, self._groups, self._pods)
        self._units, self._unit_queues = cache.store(QUEUE_UNIT), cache.store(UNIT_QUEUE)
        self._domains, self._holdings = Domains(), Holdings(self._owner_of)
        self._lock = threading.Lock()
        self._incoming = _Dirty()
        self._unwritten = _Dirty().keys
        self._reports = Changes()
        self._swept = False
        self._health_written_at: float | None = None
        self._unsubscribers = self._subscribe()

    def offer(self, changes: Changes) -> None:
        with self._lock:
            self._incoming.reports.update(changes)

    def flush(self, health: Health, keep_going: Callable[[], bool]) -> None:
        """Writes what has changed, while `keep_going`. What is left, also after an error, waits for the next call."""
        try:
            self._take_incoming()
            self._write_health(health)
            # Before every listing is in, a missing object may only be late.
            optional = all(store.synced.is_set() or store.trouble for store in (self._units, self._unit_queues))
            if optional and all(store.synced.is_set() for store in self._stores):
                self._write_rows(keep_going)
        except Error:
            _disconnect()
            raise

    def close(self) -> None:
        while self._unsubscribers:
            self._unsubscribers.pop()()
        _disconnect()

    def _subscribe(self) -> list[Callable[[], None]]:
        return [
            *(store.subscribe(partial(self._mark, store.kind.name)) for store in self._stores),
            self._units.subscribe(partial(self._mark_row, models.Job, row_key(JobKind.QUEUE_UNIT, ""))),
            self._unit_queues.subscribe(partial(self._mark_row, models.JobQueue, "")),
        ]

    def _mark_row(self, model: type[models.Mirrored], prefix: str, old: Manifest | None, new: Manifest | None) -> None:
        with self._lock:
            self._incoming.keys[model].update(prefix + obj.key for obj in (old, new) if obj)

    def _mark(self, kind: str, old: Manifest | None, new: Manifest | None) -> None:
        with self._lock:
            dirty = self._incoming
            dirty.owners |= kind == QUEUE.name and _ownership(old) != _ownership(new)
            dirty.fabric |= kind in (NODE.name, HYPER_NODE.name) and _wiring(old) != _wiring(new)
            for obj in filter(None, (old, new)):
                if kind == POD.name:
                    if GROUP_NAME in obj.metadata.annotations:
                        dirty.keys[models.Pod].add(obj.key)
                    elif is_foreign_gpu_pod(obj):
                        _add_foreign(dirty.keys, obj)
                elif kind == JOB.name:
                    dirty.keys[models.Job].add(row_key(JobKind.JOB, obj.key))
                    dirty.groups.update((_group_key(obj), obj.key))
                elif kind == POD_GROUP.name:
                    dirty.groups.add(obj.key)
                    if owner := _owner_key(obj):
                        dirty.keys[models.Job].add(row_key(JobKind.JOB, owner))
                elif kind == HYPER_NODE.name:
                    dirty.keys[models.HyperNode].add(obj.key)
                else:
                    dirty.keys[models.Node if kind == NODE.name else models.Queue].add(obj.key)

    def _take_incoming(self) -> None:
        with self._lock:
            taken, self._incoming = self._incoming, _Dirty()
        for model, keys in taken.keys.items():
            self._unwritten[model] |= keys
        if taken.owners:
            self._take_owners()
        _merge(self._reports.jobs, taken.reports.jobs)
        _merge(self._reports.queues, taken.reports.queues)
        _merge(self._reports.nodes, taken.reports.nodes)
        self._unwritten[models.Queue].update(taken.reports.queues)
        self._unwritten[models.Node].update(taken.reports.nodes)
        self._take_places(taken)
        for key in taken.groups.union(taken.reports.jobs):
            self._unwritten[models.Job].add(row_key(JobKind.POD_GROUP, key))
            if job := self._job_of(key):
                self._unwritten[models.Job].add(row_key(JobKind.JOB, job.key))

    def _take_places(self, taken: _Dirty) -> None:
        nodes = self._unwritten[models.Node]
        for key in taken.keys[models.Pod]:
            nodes |= self._holdings.put(key, self._pods.get(key))
        nodes |= self._holdings.review(None if taken.owners else taken.groups.union(taken.reports.jobs))
        if taken.fabric:
            self._unwritten[models.HyperNode] |= self._domains.rebuild(self._hyper_nodes.all(), self._nodes.all())

    def _owner_of(self, gang: Gang) -> Owner:
        namespace = gang.key.partition("/")[0]
        tenant = self._owners.tenant_of(namespace)
        if gang.foreign:
            queue = self._owners.default_queues.get(namespace, "")
            return Owner(row_key(JobKind.POD, gang.key), queue, tenant) if tenant else Owner()
        job, report = self._job_of(gang.key), self._reports.jobs.get(gang.key)
        key = row_key(JobKind.JOB, job.key) if job else row_key(JobKind.POD_GROUP, gang.key)
        return Owner(storable_name(key), storable_name(report.queue) if report else "", tenant)

    def _take_owners(self) -> None:
        before, self._owners = self._owners.by_namespace(), Owners(self._queues.all())
        self._moved_namespaces |= {namespace for namespace, _ in before.items() ^ self._owners.by_namespace().items()}
        self._unwritten[models.Queue].update(each.key for each in (*self._queues.all(), *self._namespace_queues.all()))

    def _mark_moved(self) -> None:
        for namespace in self._moved_namespaces:
            for model in (models.Queue, models.Job):
                self._unwritten[model].update(model.objects.filter(namespace=namespace).values_list("key", flat=True))
            for pod in self._pods.lookup(FOREIGN_BY_NAMESPACE, namespace):
                _add_foreign(self._unwritten, pod)
        self._moved_namespaces.clear()

    def _write_health(self, health: Health) -> None:
        written_at = self._health_written_at
        if written_at is not None and time.monotonic() - written_at < HEALTH_INTERVAL_S:
            return
        columns = asdict(health) | {"reported_at": timezone.now()}
        if health.last_session_at is not None:
            columns["last_session_at"] = datetime.fromtimestamp(health.last_session_at, UTC)
        columns["problems"] = [problem.replace("\0", "\ufffd") for problem in health.problems]
        _, created = models.SchedulerHealth.objects.update_or_create(identity=health.identity, defaults=columns)
        self._health_written_at = time.monotonic()
        if created and written_at is not None:
            # The database was emptied or replaced. A subscription starts by telling of every object.
            for unsubscribe in self._subscribe():
                unsubscribe()
            self.offer(self._reports)
            self._swept = False

    def _write_rows(self, keep_going: Callable[[], bool]) -> None:
        if not self._swept:
            # The rows of objects that went while nobody watched are then deleted like any other.
            for model, keys in self._unwritten.items():
                keys.update(model._default_manager.values_list("key", flat=True))
            self._swept = True
        self._mark_moved()
        for model, keys in self._unwritten.items():
            remaining = iter(list(keys))
            while (batch := list(islice(remaining, BATCH_ROWS))) and keep_going():
                self._write_batch(model, batch)
                keys.difference_update(batch)
            if keys:
                return

    def _write_batch(self, model: type[models.Mirrored], keys: list[str]) -> None:
        row_of, rows, gone = self._row_maker(model, keys), [], []
        for key in keys:
            try:
                row = row_of(key)
            except Exception:
                log.exception("Cannot mirror %s %s", model.__name__, key)
                continue
            if row:
                rows.append(row)
            else:
                gone.append(storable_name(key))
        tables.write(model, rows, gone)

    def _row_maker(self, model: type[models.Mirrored], keys: list[str]) -> Callable[[str], Row | None]:
        reports = self._reports
        if model is models.Pod:
            return self._pod_row
        if model is models.Node:
            return self._node_row
        if model is models.HyperNode:
            return lambda key: self._domains.row(obj) if (obj := _find(self._hyper_nodes, key)) else None
        if model is models.JobQueue:
            return lambda key: unit_queue_row(queue) if (queue := self._unit_queues.get(key)) else None
        if model is models.Queue:
            queues = stored_queues(keys)
            return lambda key: (
                queue_row(queue, self._owners, reports.queues.get(key), queues.get(key))
                if (queue := _find(self._namespace_queues if is_namespaced(key) else self._queues, key))
                else None
            )
        jobs, now = stored_jobs([storable_name(key) for key in keys]), timezone.now()
        return lambda key: self._job_row(key, jobs.get(storable_name(key)), now)

    def _node_row(self, key: str) -> Row | None:
        node = _find(self._nodes, key)
        return node_row(node, self._reports.nodes.get(key), self._holdings.holders(key)) if node else None

    def _pod_row(self, key: str) -> Row | None:
        if (pod := _find(self._pods, key)) and (group := pod.metadata.annotations.get(GROUP_NAME)):
            return pod_row(pod, group)
        return pod_row(foreign, lone_group(foreign)) if (foreign := self._foreign_pod(key)) else None

    def _foreign_pod(self, key: str) -> Pod | None:
        pod: Pod | None = self._pods.get(key)
        return pod if pod and self._owners.tenant_of(pod.metadata.namespace) and is_foreign_gpu_pod(pod) else None

    def _job_row(self, key_of_row: str, stored: Row | None, now: datetime) -> Row | None:
        kind, _, key = key_of_row.partition("/")
        if kind == JobKind.QUEUE_UNIT:
            return unit_row(unit, self._owners, stored, now) if (unit := self._units.get(key)) else None
        if kind == JobKind.POD:
            return foreign_job_row(pod, self._owners, stored, now) if (pod := self._foreign_pod(key)) else None
        if not (parts := self._parts(kind, key)):
            return None
        row, names = job_row(parts, self._owners, stored, now), parts.report.waiting_pods if parts.report else ()
        waiting = filter(None, (self._pods.get(object_key(parts.namespace, name)) for name in names))
        return row | {"node_rules": rules_of(row["reasons"], waiting)}

    def _parts(self, kind: str, key: str) -> JobParts | None:
        job = None
        if kind == JobKind.JOB:
            if not (job := _find(self._jobs, key)):
                return None
            # Older Volcano releases gave the PodGroup the Job's own name.
            key = key if self._job_of(key) is job else _group_key(job)
        elif self._job_of(key):
            return None
        group, report = _find(self._groups, key), self._reports.jobs.get(key)
        if report and report.uid and (group is None or group.metadata.uid != report.uid):
            report = None  # It is of a group that has gone, and the next session will withdraw it.
        if not (job or group or report):
            return None
        namespace, _, name = key.partition("/")
        return JobParts(namespace, name, job, group, report)

    def _job_of(self, group_key: str) -> Job | Unreadable | None:
        group = _find(self._groups, group_key)
        job: Job | Unreadable | None = _find(self._jobs, _owner_key(group)) if group else None
        if job and group and any(owner.uid == job.metadata.uid for owner in group.metadata.owner_references):
            return job if group_key in (job.key, _group_key(job)) else None
        return next(iter(self._jobs.lookup(BY_GROUP, group_key)), None)


def _find(store: Store[M], key: str) -> M | Unreadable | None:
    return store.get(key) or store.unreadable(key)


def _ownership(queue: Manifest | None) -> object:
    return queue and (queue.metadata.labels, queue.metadata.annotations, getattr(queue, "spec", None))


def _wiring(obj: Manifest | None) -> object:
    return obj and (type(obj), obj.spec if isinstance(obj, HyperNode) else obj.metadata.labels)


def _add_foreign(keys: dict[type[models.Mirrored], set[str]], pod: Manifest) -> None:
    keys[models.Pod].add(pod.key)
    keys[models.Job].add(row_key(JobKind.POD, pod.key))


def _group_key(job: Manifest) -> str:
    return f"{job.key}-{job.metadata.uid}"


def _owner_key(group: Manifest) -> str:
    """The key of the Volcano Job that made the PodGroup, or ""."""
    owner = group.metadata.controller
    made_by_job = owner and (owner.api_version, owner.kind) == (JOB.api_version, JOB.name)
    return object_key(group.metadata.namespace, owner.name) if owner and made_by_job else ""


def _merge(reports: dict[str, R | None], later: dict[str, R | None]) -> None:
    for key, report in later.items():
        if report is None:
            reports.pop(key, None)
        else:
            reports[key] = report


def _disconnect() -> None:
    """Django reconnects by itself only between requests."""
    if not connection.in_atomic_block:
        connection.close()
