"""Puts the historian on the thread that feeds the mirror."""

from collections.abc import Callable

from controlplane.cluster.cache import Cache
from controlplane.db.reconnecting import reconnecting_after_error
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.drains import Historian
from controlplane.tasks.publishing.usage_publisher import BookingPublisher
from scheduler.plan.reports import Changes


class HistoryPublisher(BookingPublisher):
    """The historian goes last, since it takes a hero's name from the mirror."""

    def __init__(self, cache: Cache) -> None:
        super().__init__(cache)
        self._historian = Historian(cache)

    def offer(self, changes: Changes) -> None:
        super().offer(changes)
        self._historian.offer(changes)

    def flush(self, health: Health, keep_going: Callable[[], bool]) -> None:
        super().flush(health, keep_going)
        with reconnecting_after_error():
            self._historian.flush(keep_going)
