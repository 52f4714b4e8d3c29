"""Puts the noticer on the thread that feeds the mirror."""

from collections.abc import Callable

from controlplane.cluster.cache import Cache
from controlplane.db.reconnecting import reconnecting_after_error
from controlplane.runtime.health import Health
from controlplane.runtime.worker import Runtime
from controlplane.tasks.publishing.notices import Noticer
from controlplane.tasks.publishing.sinks import SnapshotPublisher
from scheduler.plan.reports import Changes


class NoticePublisher(SnapshotPublisher):
    """The noticer goes last, since it reads jobs from the mirror."""

    def __init__(self, runtime: Runtime, cache: Cache) -> None:
        super().__init__(runtime, cache)
        self._noticer = Noticer()

    def offer(self, changes: Changes) -> None:
        super().offer(changes)
        self._noticer.offer(changes)

    def flush(self, health: Health, keep_going: Callable[[], bool]) -> None:
        super().flush(health, keep_going)
        with reconnecting_after_error():
            if self._mirror.caught_up:
                self._noticer.flush(keep_going)
