"""Keeps the mirror equal to the cluster and the scheduler's reports, off the bind path."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from django.db import connection
from django.db.models import QuerySet

from controlplane.cluster.cache import Cache
from controlplane.db.mirror import models, tables
from controlplane.db.mirror.foreign_pods import is_foreign_gpu_pod
from controlplane.db.mirror.jobs import row_key
from controlplane.db.mirror.models import JobKind
from controlplane.db.mirror.queues import Owners, Setting
from controlplane.db.mirror.tables import Row, storable_name
from controlplane.db.usage.setbacks import setback_of
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.batch_ends import state_of
from controlplane.tasks.publishing.health import HealthWriter
from controlplane.tasks.publishing.mirror_sources import (
    BOUND_BY_UID,
    FOREIGN_BY_NAMESPACE,
    Sources,
    group_key_of,
    owner_key_of,
)
from scheduler.manifests.kinds import (
    HYPER_NODE,
    JOB,
    NODE,
    POD,
    POD_GROUP,
    QUEUE,
)
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod, only_conditions_differ
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.names import GROUP_NAME
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.plan.reports import Changes
from scheduler.queues.warnings import offered_by
from scheduler.workloads.pods import GROUP_PREFIX

log = logging.getLogger(__name__)

R = TypeVar("R")

BATCH_ROWS = 250
_MODELS = (models.Queue, models.JobQueue, models.Node, models.HyperNode, models.Reservation, models.Job, models.Pod)


@dataclass(slots=True)
class _Dirty:
    """The keys of rows to write again."""

    keys: dict[type[models.Mirrored], set[str]] = field(default_factory=lambda: {model: set() for model in _MODELS})
    #: Keys of PodGroups, whose rows are looked up only when flushing.
    groups: set[str] = field(default_factory=set)
    reports: Changes = field(default_factory=Changes)
    #: The uids of pods that have gone.
    gone: set[str] = field(default_factory=set)
    #: Whether a Queue's labels, annotations or spec changed, and so perhaps what belongs to which tenant.
    owners: bool = False
    #: Whether a HyperNode's spec changed, or a node came, went, was relabelled or offers other resources.
    fabric: bool = False


class MirrorWriter:
    """`offer` is for any thread; `flush` and `close` are for one at a time.

    `before_jobs` gets the keys of jobs and their new rows, while the old rows are still there.
    """

    def __init__(self, cache: Cache, before_jobs: Callable[[Sequence[str], Sequence[Row]], None] | None = None) -> None:
        self._sources, self._before_jobs = Sources(cache), before_jobs
        #: Those whose tenant or default queue has changed since their jobs were written.
        self._moved_namespaces: set[str] = set()
        self._lock = threading.Lock()
        self._incoming = _Dirty()
        self._unwritten = _Dirty().keys
        self._swept = False
        self._health = HealthWriter()
        self._unsubscribers = self._subscribe()

    def offer(self, changes: Changes) -> None:
        with self._lock:
            self._incoming.reports.update(changes)

    def flush(self, health: Health, keep_going: Callable[[], bool]) -> None:
        """Writes what has changed, while `keep_going`. What is left, also after an error, waits for the next call."""
        # Before every listing is in, a missing object may only be late. Ask first: a listing that came in after the
        # taking would count as in, though its objects and the tenants that they name had not been taken.
        sources = self._sources
        optional = (sources.units, sources.unit_queues, sources.reservations, sources.batch_ends.jobs)
        listed = all(store.synced.is_set() or store.trouble for store in optional) and all(
            store.synced.is_set() for store in self._sources.stores
        )
        self._take_incoming()
        self._take_setting(self._sources.setting._replace(plugins=health.plugins))
        self._write_health(health)
        if listed:
            self._write_rows(keep_going)

    @property
    def caught_up(self) -> bool:
        """Whether the last `flush` wrote all that it had."""
        return self._swept and not any(self._unwritten.values())

    def close(self) -> None:
        while self._unsubscribers:
            self._unsubscribers.pop()()
        if not connection.in_atomic_block:
            connection.close()

    def _subscribe(self) -> list[Callable[[], None]]:
        return [
            *(store.subscribe(partial(self._mark, store.kind.name)) for store in self._sources.stores),
            self._sources.units.subscribe(partial(self._mark_row, models.Job, row_key(JobKind.QUEUE_UNIT, ""))),
            self._sources.unit_queues.subscribe(partial(self._mark_row, models.JobQueue, "")),
            self._sources.reservations.subscribe(partial(self._mark_row, models.Reservation, "")),
            self._sources.batch_ends.jobs.subscribe(self._mark_batch_job),
        ]

    def _mark_batch_job(self, old: Manifest | None, new: Manifest | None) -> None:
        self._sources.batch_ends.notice(old, new)
        if new and (old is None or state_of(old) != state_of(new)):
            key = object_key(new.metadata.namespace, GROUP_PREFIX + new.metadata.uid)
            with self._lock:
                self._incoming.groups.update([key] if self._sources.groups.get(key) else ())

    def _mark_row(self, model: type[models.Mirrored], prefix: str, old: Manifest | None, new: Manifest | None) -> None:
        with self._lock:
            self._incoming.keys[model].update(prefix + obj.key for obj in (old, new) if obj)

    def _mark(self, kind: str, old: Manifest | None, new: Manifest | None) -> None:
        if new and GROUP_NAME in new.metadata.annotations and only_conditions_differ(old, new):
            return
        with self._lock:
            dirty = self._incoming
            dirty.owners |= kind == QUEUE.name and _ownership(old) != _ownership(new)
            dirty.fabric |= kind in (NODE.name, HYPER_NODE.name) and _wiring(old) != _wiring(new)
            if kind == POD.name and old and not (new and new.metadata.uid == old.metadata.uid):
                dirty.gone.add(old.metadata.uid)
            if not (old and new):
                self._mark_bereft(old or new, is_gone=new is None)
            for obj in filter(None, (old, new)):
                if kind == POD.name:
                    self._mark_pod(dirty.keys, obj)
                elif kind == JOB.name:
                    dirty.keys[models.Job].add(row_key(JobKind.JOB, obj.key))
                    dirty.groups.update((group_key_of(obj), obj.key))
                elif kind == POD_GROUP.name:
                    dirty.groups.add(obj.key)
                    if owner := owner_key_of(obj):
                        dirty.keys[models.Job].add(row_key(JobKind.JOB, owner))
                elif kind == HYPER_NODE.name:
                    dirty.keys[models.HyperNode].add(obj.key)
                else:
                    dirty.keys[models.Node if kind == NODE.name else models.Queue].add(obj.key)

    def _mark_bereft(self, obj: Manifest | None, *, is_gone: bool) -> None:
        if isinstance(obj, PodGroup):
            self._sources.bereft.discard(obj.key)
        elif isinstance(obj, Pod) and (group := obj.metadata.annotations.get(GROUP_NAME)):
            key = object_key(obj.metadata.namespace, group)
            if not is_gone:
                self._sources.bereft.discard(key)
            elif (setback := setback_of(obj, 0, gone=True)) and setback.bare and self._sources.groups.get(key):
                self._sources.bereft.add(key)
                self._incoming.groups.add(key)

    def _mark_pod(self, keys: dict[type[models.Mirrored], set[str]], pod: Manifest) -> None:
        if GROUP_NAME in pod.metadata.annotations:
            keys[models.Pod].add(pod.key)
        elif is_foreign_gpu_pod(pod, self._sources.reports.holdings):
            keys[models.Pod].add(pod.key)
            keys[models.Job].add(row_key(JobKind.POD, pod.key))

    def _take_holdings(self, taken: _Dirty) -> None:
        known = self._sources.reports.holdings
        for uid, holding in taken.reports.holdings.items():
            for pod in self._sources.pods.lookup(BOUND_BY_UID, uid):
                if holding.thousandths:
                    known[uid] = holding
                self._mark_pod(taken.keys, pod)
                if not holding.thousandths:
                    known.pop(uid, None)
        for uid in taken.gone:
            if uid in known and not self._sources.pods.lookup(BOUND_BY_UID, uid):
                del known[uid]

    def _take_incoming(self) -> None:
        with self._lock:
            taken, self._incoming = self._incoming, _Dirty()
        self._take_holdings(taken)
        for model, keys in taken.keys.items():
            self._unwritten[model] |= keys
        if taken.owners:
            self._take_owners()
        _merge(self._sources.reports.jobs, taken.reports.jobs)
        _merge(self._sources.reports.queues, taken.reports.queues)
        _merge(self._sources.reports.nodes, taken.reports.nodes)
        _merge(self._sources.reports.reservations, taken.reports.reservations)
        self._unwritten[models.Reservation].update(taken.reports.reservations)
        self._unwritten[models.Queue].update(taken.reports.queues)
        self._unwritten[models.Node].update(taken.reports.nodes)
        self._take_places(taken)
        for key in taken.groups.union(taken.reports.jobs):
            self._unwritten[models.Job].add(row_key(JobKind.POD_GROUP, key))
            if job := self._sources.job_of(key):
                self._unwritten[models.Job].add(row_key(JobKind.JOB, job.key))

    def _take_places(self, taken: _Dirty) -> None:
        nodes = self._unwritten[models.Node]
        for key in taken.keys[models.Pod]:
            pod = self._sources.pods.get(key)
            nodes |= self._sources.holdings.put(key, pod, self._sources.holding_of(pod))
        nodes |= self._sources.holdings.review(None if taken.owners else taken.groups.union(taken.reports.jobs))
        if taken.fabric:
            self._unwritten[models.HyperNode] |= self._sources.domains.rebuild(
                self._sources.hyper_nodes.all(), self._sources.nodes.all()
            )
            # Where there are no nodes yet, nothing can be said to be misspelt.
            self._take_setting(self._sources.setting._replace(offered=offered_by(self._sources.nodes.all()) or None))

    def _take_setting(self, setting: Setting) -> None:
        if setting != self._sources.setting:
            self._sources.setting = setting
            self._mark_queues()

    def _take_owners(self) -> None:
        before, self._sources.owners = self._sources.owners.by_namespace(), Owners(self._sources.queues.all())
        self._moved_namespaces |= {
            namespace for namespace, _ in before.items() ^ self._sources.owners.by_namespace().items()
        }
        self._mark_queues()

    def _mark_queues(self) -> None:
        self._unwritten[models.Queue].update(
            each.key for each in (*self._sources.queues.all(), *self._sources.namespace_queues.all())
        )

    def _mark_moved(self) -> None:
        for namespace in self._moved_namespaces:
            for model in (models.Queue, models.Job):
                self._unwritten[model].update(
                    _own_rows(model).filter(namespace=namespace).values_list("key", flat=True)
                )
            for pod in self._sources.pods.lookup(FOREIGN_BY_NAMESPACE, namespace):
                self._mark_pod(self._unwritten, pod)
        self._moved_namespaces.clear()

    def _write_health(self, health: Health) -> None:
        if self._health.write(health):
            # A subscription starts by telling of every object.
            for unsubscribe in self._subscribe():
                unsubscribe()
            self.offer(self._sources.reports)
            self._swept = False

    def _write_rows(self, keep_going: Callable[[], bool]) -> None:
        if not self._swept:
            # The rows of objects that went while nobody watched are then deleted like any other.
            for model, keys in self._unwritten.items():
                keys.update(_own_rows(model).values_list("key", flat=True))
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
        row_of, rows, gone = self._sources.row_maker(model, keys), [], []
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
        if model is models.Job and self._before_jobs:
            self._before_jobs([*gone, *(row["key"] for row in rows)], rows)
        tables.write(model, rows, gone)


def _own_rows(model: type[models.Mirrored]) -> QuerySet[Any]:
    """The role `kueue-drains` keeps those of Workloads."""
    return models.Job.objects.exclude(kind=JobKind.WORKLOAD) if model is models.Job else model._default_manager.all()


def _ownership(queue: Manifest | None) -> object:
    return queue and (queue.metadata.labels, queue.metadata.annotations, getattr(queue, "spec", None))


def _wiring(obj: Manifest | None) -> object:
    offers = obj.status.allocatable.keys() if isinstance(obj, Node) else None
    return obj and (type(obj), offers, obj.spec if isinstance(obj, HyperNode) else obj.metadata.labels)


def _merge(reports: dict[str, R | None], later: dict[str, R | None]) -> None:
    for key, report in later.items():
        if report is None:
            reports.pop(key, None)
        else:
            reports[key] = report
