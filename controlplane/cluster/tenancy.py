"""Who the tenants are, for those that write into their namespaces."""

from collections.abc import Callable

from controlplane.cluster.cache import Store
from controlplane.cluster.scope import current_scope
from scheduler.manifests.meta import Manifest
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.queues.tenancy import Tenancy


class WatchedTenancy:
    """For one reader. `current` gives the same object until a Queue changes in a way that could matter."""

    def __init__(self, queues: Store[Queue]) -> None:
        self._queues, self._tenancy, self._stale = queues, Tenancy(()), False

    def follow(self) -> Callable[[], None]:
        """Returns what stops it."""
        return self._queues.subscribe(self._changed)

    @property
    def current(self) -> Tenancy:
        if self._stale:
            self._stale = False
            self._tenancy = Tenancy(self._queues.all(), current_scope().default_queue)
        return self._tenancy

    def _changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if _terms(old) != _terms(new):
            self._stale = True


def _terms(queue: Manifest | None) -> object:
    if not (isinstance(queue, Queue) and queue.metadata.labels):
        return None
    return queue.metadata.labels, queue.metadata.annotations, queue.spec.allowed_namespaces
