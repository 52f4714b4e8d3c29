"""Puts the bookkeeper on the thread that feeds the mirror."""

from collections.abc import Callable

from controlplane.cluster.cache import Cache
from controlplane.db.reconnecting import reconnecting_after_error
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.mirror import Publisher
from controlplane.tasks.publishing.usage import Bookkeeper
from scheduler.plan.reports import Changes


class BookingPublisher:
    """The mirror's publisher, followed by the bookkeeper. A failure of one does not hold up the other."""

    def __init__(self, cache: Cache) -> None:
        self._mirror, self._bookkeeper = Publisher(cache), Bookkeeper(cache)

    def offer(self, changes: Changes) -> None:
        self._mirror.offer(changes)

    def flush(self, health: Health, keep_going: Callable[[], bool]) -> None:
        try:
            self._mirror.flush(health, keep_going)
        finally:
            with reconnecting_after_error():
                self._bookkeeper.flush(keep_going)

    def inherit(self, closed: "BookingPublisher") -> None:
        self._bookkeeper.inherit(closed._bookkeeper)

    def close(self) -> None:
        self._bookkeeper.close()
        self._mirror.close()
