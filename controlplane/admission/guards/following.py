"""Extends the guards to a tenant's namespace the moment that it becomes one."""

import logging
import threading
import time
from collections.abc import Callable

from controlplane.admission.guards.pod_quota import counted_devices
from controlplane.cluster.agenda import backoff
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster, ClusterError
from controlplane.cluster.tenancy import WatchedTenancy
from scheduler.manifests.kinds import QUEUE

log = logging.getLogger(__name__)

RETRY_S, RECHECK_S = 0.5, 30.0
#: The webhooks may have yet to be registered, so the first failures are no news.
QUIET_FAILURES = 4


class TenantFollower:
    """Calls `follow` at its start, whenever the tenants' namespaces or the devices that count change, and at times."""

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
        tried: tuple[set[str], str] | None = None
        failures, due = 0, 0.0
        while not self._stopping.is_set():
            guarded = set(self._tenancy.current.default_queues), counted_devices(self._queues.all())
            if guarded != tried or time.monotonic() >= due:
                failures = self._attempt(failures)
                pause = backoff(failures, RETRY_S, RECHECK_S) if failures else RECHECK_S
                tried, due = guarded, time.monotonic() + pause
            self._wake.wait(due - time.monotonic())
            self._wake.clear()
        for unsubscribe in subscriptions:
            unsubscribe()

    def _attempt(self, failures: int) -> int:
        """Takes and returns how many have failed in a row."""
        try:
            self._follow(self._cluster)
        except ClusterError as error:
            level = logging.WARNING if failures == QUIET_FAILURES else logging.DEBUG
            log.log(level, "Tenants' quotas may not be guarded: %s", error)
            return failures + 1
        return 0
