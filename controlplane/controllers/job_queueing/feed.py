"""Keeps a board equal to the cluster, from the watches and from the answers to its own writes."""

import threading
from collections import deque
from typing import Any

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.cluster.tenancy import WatchedTenancy
from controlplane.controllers.job_queueing.watches import DEFINITIONS, Watched, served_kinds
from scheduler.job_queueing.board import Board
from scheduler.job_queueing.config import QueueingConfig
from scheduler.job_queueing.job_kinds import RuntimeKey
from scheduler.job_queueing.jobs import read_job
from scheduler.job_queueing.names import unit_key
from scheduler.job_queueing.quotas import is_quota
from scheduler.manifests import kinds
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest, ObjectMeta
from scheduler.manifests.queueing import QueueUnit, UnitQueue, Workload
from scheduler.manifests.resizing import held_spec

_BY_NAMESPACE = "queueing/namespace"


class Feed:
    """Jobs and CRDs are watched only once there is a quota, a tenant or a unit, and pods once there is a quota."""

    def __init__(self, cluster: Cluster, cache: Cache, board: Board, wake: threading.Event) -> None:
        self._cluster, self._cache, self._board, self._wake = cluster, cache, board, wake
        self._events: deque[tuple[Watched, Manifest | None, Manifest | None]] = deque()
        self._stale = True
        self._listed: frozenset[str] = frozenset()
        self._own = {kind: Watched(cluster, kind, self._tell) for kind in kinds.QUEUEING_KINDS}
        self.units, self.queues = self._own[kinds.QUEUE_UNIT], self._own[kinds.UNIT_QUEUE]
        self.jobs: dict[str, Watched] = {}
        self._definitions: Watched | None = None
        self._runtime_watches: dict[kinds.Kind, Watched] = {}
        self._runtimes: dict[RuntimeKey, Json] = {}
        self._shared = [cache.store(kinds.RESOURCE_QUOTA), cache.store(kinds.PRIORITY_CLASS)]
        self._unsubscribe = [store.subscribe(self._setting_changed) for store in self._shared]
        self._tenant_queues = cache.store(kinds.QUEUE)
        self._tenancy = WatchedTenancy(self._tenant_queues)
        self._unsubscribe += self._tenancy.follow(), self._tenant_queues.subscribe(self._queue_changed)
        self._pods: Store[Pod] | None = None
        #: The namespaces that have a quota, and those of them whose pods are to be counted again.
        self._counted: frozenset[str] = frozenset()
        self._recount: set[str] = set()

    @property
    def has_tenants(self) -> bool:
        return bool(self._tenancy.current.default_queues)

    def catch_up(self, config: QueueingConfig) -> bool:
        """Returns whether the board is complete enough to act on."""
        stores = (*self._shared, self._tenant_queues, *(each.store for each in self._own.values()))
        if not all(store.synced.is_set() for store in stores):
            return False
        self._board.put_tenancy(self._tenancy.current)
        stale, self._stale = self._stale or config is not self._board.config, False
        self._drain()
        if stale or ((self._board.units or self.has_tenants) and not self._definitions):
            self._configure(config, follow=True)
        late = [each for each in self._all() if not (each.synced or each.store.trouble)]
        # Read before the events, so that a kind counts as listed only with all its jobs on the board.
        listed = frozenset(name for name, watch in self.jobs.items() if watch.synced)
        self._drain()
        if listed != self._listed:
            self._listed = listed
            self._configure(config, follow=False)
        if self._definitions and not (self.jobs or late):
            self._stale = True  # A cluster without CRDs tells of none, and still has batch Jobs.
        served = self.units.store.served and self.queues.store.served
        return served and not late and not self._stale and self._count_pods()

    def put(self, watch: Watched, obj: Manifest, *, gone: bool = False) -> None:
        """What is older than the board's copy is dropped: the answer to a write often comes before its event."""
        board, meta, job_kind = self._board, obj.metadata, watch.job_kind
        key = unit_key(meta.namespace, job_kind.name, meta.name) if job_kind else obj.key
        before = board.ledger.entries.get(key)
        if job_kind:
            if _is_news(board.jobs.get(key), meta, gone):
                job = read_job(job_kind, obj, self._runtimes) if isinstance(obj, Workload) and not gone else None
                board.put_job(key, job)
        elif watch is self.units and _is_news(board.units.get(obj.key), meta, gone):
            board.put_unit(obj.key, obj if isinstance(obj, QueueUnit) and not gone else None)
        elif watch is self.queues and _is_news(board.queues.get(obj.key), meta, gone):
            board.put_queue(obj.key, obj if isinstance(obj, UnitQueue) and not gone else None)
        after = board.ledger.entries.get(key)
        only_waits = after and not (after.active or (before and before.active))
        if meta.namespace in self._counted and watch is not self.queues and not only_waits:
            self._recount.add(meta.namespace)

    def problems(self) -> list[str]:
        troubled = [each for each in self._all() if each.store.trouble] if self._definitions else []
        return [f"Job queueing cannot watch {each.kind.plural}: {each.store.trouble}" for each in troubled]

    def stop(self) -> None:
        for watch in self._all():
            watch.stop()
        while self._unsubscribe:
            self._unsubscribe.pop()()

    def _all(self) -> list[Watched]:
        followed = (*self.jobs.copy().values(), *self._runtime_watches.copy().values())
        return [*self._own.values(), *filter(None, [self._definitions]), *followed]

    def _drain(self) -> None:
        for _ in range(len(self._events)):
            watch, old, new = self._events.popleft()
            if not watch.stopped and (obj := new or old):
                self.put(watch, obj, gone=new is None)

    def _configure(self, config: QueueingConfig, *, follow: bool) -> None:
        resource_quotas, classes = self._shared
        quotas = [*self._own[kinds.ELASTIC_QUOTA_TREE].objects, *self._own[kinds.ELASTIC_QUOTA].objects]
        quotas += filter(is_quota, resource_quotas.all())
        if follow and (quotas or self._board.units or self.has_tenants or self._definitions):
            self._follow_kinds(config)
        self._board.configure(config, quotas, {each.key: each.value for each in classes.all()}, self._listed)
        self._counted = frozenset(name for each in self._board.quotas.by_key.values() for name in each.namespaces)
        self._recount |= self._counted

    def _follow_kinds(self, config: QueueingConfig) -> None:
        definitions = self._definitions = self._definitions or Watched(self._cluster, DEFINITIONS, self._tell)
        if not (definitions.synced or definitions.store.trouble):
            return
        wanted = served_kinds(config.kinds, definitions.store.all())
        for name in [name for name, watch in self.jobs.items() if wanted.get(name) != (watch.job_kind, watch.kind)]:
            self.jobs.pop(name).stop()
            self._listed -= {name}
            for key in [key for key, job in self._board.jobs.items() if job.kind.name == name]:
                self._board.put_job(key, None)
        for name in wanted.keys() - self.jobs.keys():
            job_kind, kind = wanted[name]
            self.jobs[name] = Watched(self._cluster, kind, self._tell, job_kind)
        self._follow_runtimes({kind for job_kind, _ in wanted.values() for kind in job_kind.runtime_kinds})

    def _follow_runtimes(self, wanted: set[kinds.Kind]) -> None:
        watches = self._runtime_watches
        for kind in watches.keys() - wanted:
            watches.pop(kind).stop()
        for kind in wanted - watches.keys():
            watches[kind] = Watched(self._cluster, kind, self._tell)
        runtimes = {(kind.name, each.key): each.spec for kind, watch in watches.items() for each in watch.store.all()}
        if runtimes != self._runtimes:
            self._runtimes = runtimes
            for key, job in list(self._board.jobs.items()):
                if job.source:
                    self._board.put_job(key, read_job(job.kind, job.source, runtimes))

    def _count_pods(self) -> bool:
        if not self._counted:
            return True
        if self._pods is None:
            self._pods = self._cache.store(kinds.POD)
            self._pods.add_index(_BY_NAMESPACE, lambda pod: (pod.metadata.namespace,))
            self._unsubscribe.append(self._pods.subscribe(self._pod_changed))
        if not self._pods.synced.is_set():
            return False
        for _ in range(len(self._recount)):
            if (namespace := self._recount.pop()) in self._counted:
                self._board.put_pods(namespace, self._pods.lookup(_BY_NAMESPACE, namespace))
        return True

    def _tell(self, watch: Watched, old: Manifest | None, new: Manifest | None) -> None:
        if watch.job_kind or watch.kind in (kinds.QUEUE_UNIT, kinds.UNIT_QUEUE):
            self._events.append((watch, old, new))
        else:
            self._stale = True
        self._wake.set()

    def _setting_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if _setting(old) != _setting(new):
            self._stale = True
            self._wake.set()

    def _queue_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if not (old and new) or old.metadata.annotations != new.metadata.annotations:
            self._wake.set()

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if (pod := new or old) and pod.metadata.namespace in self._counted and _charge(old) != _charge(new):
            self._recount.add(pod.metadata.namespace)
            self._wake.set()


def _charge(pod: Manifest | None) -> object:
    return isinstance(pod, Pod) and (pod.ended, pod.metadata.owner_references, held_spec(pod))


def _setting(obj: Any) -> object:
    """Without a ResourceQuota's status, which changes with every pod."""
    return obj and is_quota(obj) and (obj.metadata.labels, getattr(obj, "spec", obj))


def _is_news(held: Any, meta: ObjectMeta, gone: bool) -> bool:
    if held is None:
        return not gone
    if gone:
        return bool(held.metadata.uid == meta.uid)
    old, new = held.metadata.resource_version, meta.resource_version
    return int(new) > int(old) if old.isdecimal() and new.isdecimal() else bool(old != new)
