"""Extends the guards to a tenant's namespace the moment that it becomes one."""

import logging
import threading
from collections.abc import Callable

from controlplane.admission.guards.pod_quota import counted_devices
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster, ClusterError
from controlplane.cluster.tenancy import WatchedTenancy
from scheduler.manifests.kinds import QUEUE

log = logging.getLogger(__name__)

RETRY_S = 0.5


class TenantFollower:
    """Calls `follow` at its start, and whenever the tenants' namespaces or the devices that count change."""

    def __init__(self, cluster: Cluster, cache: Cache, follow: Callable[[Cluster], None]) -> None:
        self._follow = follow
        self._cluster, self._queues = cluster, cache.store(QUEUE)
        self._tenancy = WatchedTenancy(self._queues)
        self._wake, self._stopping = threading.Event(), threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="admission-tenants", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def _run(self) -> None:
        subscriptions = [self._tenancy.follow(), self._queues.subscribe(lambda *_: self._wake.set())]
        known: tuple[set[str], str] | None = None
        self._wake.set()
        while self._wake.wait() and not self._stopping.is_set():
            self._wake.clear()
            if known != (guarded := (set(self._tenancy.current.default_queues), counted_devices(self._queues.all()))):
                try:
                    self._follow(self._cluster)
                    known = guarded
                except ClusterError as error:
                    log.debug("The guards cannot follow the tenants yet: %s", error)
                    self._stopping.wait(RETRY_S)
                    self._wake.set()
        for unsubscribe in subscriptions:
            unsubscribe()
