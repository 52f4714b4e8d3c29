"""Queues: the two that always exist, each one's parent and state, and its PodGroups counted by phase."""

from collections import Counter
from collections.abc import Iterable
from typing import get_args

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.controllers.controller import Controller
from scheduler.manifests.kinds import POD_GROUP, QUEUE
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE
from scheduler.manifests.scheduling import Phase, PodGroup, Queue

BUILT_IN_SPECS: dict[str, Json] = {
    ROOT_QUEUE: {"weight": 1, "reclaimable": False},
    DEFAULT_QUEUE: {"weight": 1, "reclaimable": True, "parent": ROOT_QUEUE, "allowedNamespaces": ["*"]},
}
#: Counts change with every job that starts or ends, and nothing waits for them.
COUNT_DELAY_S = 0.5
_BY_QUEUE = "controllers/queue"


def status_changes(queue: Queue, groups: Iterable[PodGroup]) -> Json:
    """The status fields that should change. `allocated` is the scheduler's, and is never among them."""
    counts = Counter(group.status.phase or "Pending" for group in groups)
    wanted: Json = {phase.lower(): counts[phase] for phase in get_args(Phase)}
    if queue.status.state is None:
        wanted["state"] = "Open"
    elif queue.status.state == "Closing" and counts.total() == counts["Completed"]:
        wanted["state"] = "Closed"
    return {field: value for field, value in wanted.items() if value != getattr(queue.status, field)}


class QueueController(Controller):
    name = "queue"
    workers = 2

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._queues: Store[Queue] = self.watch(QUEUE, self._queue_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._groups.add_index(_BY_QUEUE, lambda group: (_queue_of(group),))
        for name in BUILT_IN_SPECS:
            self.work.add(name)

    def reconcile(self, key: str) -> None:
        queue = self._queues.get(key)
        if queue is None:
            if key in BUILT_IN_SPECS and not self._queues.unreadable(key):
                self.writer.create(key, QUEUE, {"metadata": {"name": key}, "spec": BUILT_IN_SPECS[key]})
            return
        changes = status_changes(queue, self._groups.lookup(_BY_QUEUE, key))
        lacks_parent = not queue.spec.parent and key != ROOT_QUEUE
        # One write a turn, since each is made against the version seen. Its echo brings the next turn.
        if lacks_parent and "state" not in changes:
            self.writer.patch(key, queue, {"spec": {"parent": ROOT_QUEUE}}, if_unchanged=True)
        elif changes:
            self.writer.patch(key, queue, {"status": changes}, status=True, if_unchanged="state" in changes)

    def _queue_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(old, Queue) and isinstance(new, Queue) and old.status.state == new.status.state:
            self.work.add(new.key, COUNT_DELAY_S)
        elif queue := new or old:
            self.work.add(queue.key)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        before, after = (
            {(_queue_of(group), group.status.phase)} if isinstance(group, PodGroup) else set() for group in (old, new)
        )
        for queue, _ in before ^ after:
            self.work.add(queue, COUNT_DELAY_S)


def _queue_of(group: PodGroup) -> str:
    return group.spec.queue or DEFAULT_QUEUE
