"""Queues: the two that always exist, each one's parent, state and Commands, and its PodGroups counted by phase."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import get_args

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound
from controlplane.cluster.scope import current_scope
from controlplane.controllers.controller import Controller, Retry
from controlplane.controllers.job.commands import issue_order, oldest
from scheduler.manifests.kinds import COMMAND, NAMESPACE_QUEUE, POD_GROUP, QUEUE
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.names import CLOSED_BY_PARENT, DEFAULT_QUEUE, ROOT_QUEUE, TENANT, TENANT_DEFAULT_QUEUE
from scheduler.manifests.volcano.bus import Command
from scheduler.manifests.volcano.scheduling import BUILT_IN_SPECS, NamespaceQueue, Phase, PodGroup, Queue
from scheduler.queues.directory import Directory
from scheduler.queues.references import is_namespaced, queue_key
from scheduler.queues.tenancy import Tenancy

OPEN, CLOSE = "OpenQueue", "CloseQueue"
#: Counts change with every job that starts or ends, and nothing waits for them.
COUNT_DELAY_S = 0.5
_BY_QUEUE = "controllers/queue"
#: Tenants' Queues by the namespaces that they list, and PodGroups that say `default` by their own.
_BY_NAMESPACE = "controllers/queue/namespace"
_BY_PHASE = "controllers/queue/phase"
_BY_STATE = "controllers/queue/state"
#: PodGroups that have been admitted and have not ended, by their NamespaceQueue.
_BUSY = "controllers/queue/busy"


def counts_by_phase(groups: Iterable[PodGroup]) -> dict[str, int]:
    """As the status of a queue of either kind has them."""
    counts = Counter(group.status.phase or "Pending" for group in groups)
    return {phase.lower(): counts[phase] for phase in get_args(Phase)}


def next_change(
    queue: Queue, parent: Queue | None, counts: Mapping[str, int], action: str = "", *, busy_below: bool = False
) -> Json:
    """The next merge patch that the queue needs, to its `status` or to the rest; empty if it needs none.

    `counts` is as `counts_by_phase` gives it. `busy_below` is whether work runs in its NamespaceQueues.
    `action` is that of a Command which `objection` allows. `allocated` is the scheduler's, and is never changed.
    """
    state, marked = queue.status.state, queue.metadata.annotations.get(CLOSED_BY_PARENT) == "true"
    # The mark is set before a queue closes and lifted after it opens, so a kill between the two loses nothing.
    if not _is_shut(queue) and marked != _is_shut(parent):
        return {"metadata": {"annotations": {CLOSED_BY_PARENT: "false" if marked else "true"}}}
    if queue.key == ROOT_QUEUE:
        action = OPEN
    elif _is_shut(parent):
        action = CLOSE
    elif marked:
        action = OPEN

    wanted: Json = dict(counts)
    if action != OPEN and (state == "Closing" or (action == CLOSE and state != "Closed")):
        wanted["state"] = "Closed" if sum(counts.values()) == counts["completed"] and not busy_below else "Closing"
    elif action == OPEN or state is None:
        wanted["state"] = "Open"
    changes = {field: value for field, value in wanted.items() if value != getattr(queue.status, field)}
    if not queue.spec.parent and queue.key != ROOT_QUEUE and "state" not in changes:
        return {"spec": {"parent": ROOT_QUEUE}}
    return {"status": changes} if changes else {}


def objection(action: str, queue: Queue, parent: Queue | None) -> str:
    """Why a Command cannot run, if it cannot."""
    if action not in (OPEN, CLOSE):
        return f"A Queue has no action {action[:64]!r}; use {OPEN} or {CLOSE}"
    if action == CLOSE and queue.key == ROOT_QUEUE:
        return "The queue root never closes; close the queues below it"
    if action == OPEN and parent and _is_shut(parent):
        return f"The queue {queue.key} cannot open while its parent is {parent.status.state}; open {parent.key} first"
    return ""


class QueueController(Controller):
    name = "queue"
    workers = 2

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._queues: Store[Queue] = self.watch(QUEUE, self._queue_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._commands: Store[Command] = self.watch(COMMAND, self._command_changed)
        self._attached: Store[NamespaceQueue] = self.watch(NAMESPACE_QUEUE)
        self._groups.add_index(_BUSY, _busy_namespace_queue)
        self._queues.add_index(_BY_QUEUE, lambda queue: (queue.spec.parent,))
        self._queues.add_index(_BY_STATE, lambda queue: (queue.status.state or "",))
        self._groups.add_index(_BY_PHASE, _place_and_phase)
        self._queues.add_index(_BY_NAMESPACE, _tenant_namespaces)
        self._groups.add_index(_BY_NAMESPACE, _defaulting_namespaces)
        self._commands.add_index(_BY_QUEUE, _target_of)
        self._default = current_scope().default_queue
        self._built_in = {self._default: BUILT_IN_SPECS[DEFAULT_QUEUE]} | BUILT_IN_SPECS
        for name in self._built_in:
            self.work.add(name)

    def reconcile(self, key: str) -> None:
        queue = self._queues.get(key)
        command = oldest(self._commands.lookup(_BY_QUEUE, key))
        if queue is None:
            if key in self._built_in and not self._queues.unreadable(key):
                self.writer.create(key, QUEUE, {"metadata": {"name": key}, "spec": self._built_in[key]})
            elif command:
                self._drop_aimless(key, command)
            return
        parent = self._queues.get(queue.spec.parent) if key != ROOT_QUEUE else None
        refusal = objection(command.action, queue, parent) if command else ""
        action = command.action if command and not refusal else ""
        busy_below = bool(action or _is_shut(queue) or _is_shut(parent)) and self._is_busy_below(queue)
        change = next_change(queue, parent, self._counts_in(queue), action, busy_below=busy_below)
        # One write a turn, since each is made against the version seen. Its echo brings the next turn.
        only_counts = "status" in change and "state" not in change["status"]
        if change:
            self.writer.patch(key, queue, change, status="status" in change, if_unchanged=not only_counts)
        # A Command goes only once its effect is stored. If a kill comes first, running it again changes nothing.
        if command and (only_counts or not change):
            if refusal and parent and self._may_yet_open(parent, command):
                raise Retry
            self.writer.delete(key, command)
            if refusal:
                self.writer.event(queue, "Warning", "CommandRefused", refusal)
            else:
                self.writer.event(queue, "Normal", action, f"The queue is {queue.status.state}")

    def _counts_in(self, queue: Queue) -> dict[str, int]:
        """From the index, since a long backlog changes phase many times a second."""
        namespaces = self._groups.values(_BY_NAMESPACE) if queue.key == self._default else _tenant_namespaces(queue)
        places = [f"in {namespace}" for namespace in namespaces if self._default_in(namespace) == queue.key]
        places.append(f"of {queue.key}")
        return {
            phase.lower(): sum(self._groups.count(_BY_PHASE, f"{phase} {place}") for place in places)
            for phase in get_args(Phase)
        }

    def _is_busy_below(self, queue: Queue) -> bool:
        """Work that waits there cannot start, and holds nothing."""
        everything: list[Queue | NamespaceQueue] = [*self._queues.all(), *self._attached.all()]
        directory = Directory({each.key: each for each in everything}, self._default)
        below = (key for level in directory.levels_below(queue.key) for key in level)
        return any(self._groups.count(_BUSY, key) for key in below)

    def _default_in(self, namespace: str) -> str:
        return Tenancy(self._queues.lookup(_BY_NAMESPACE, namespace), self._default).queue_for(namespace, DEFAULT_QUEUE)

    def _may_yet_open(self, parent: Queue, command: Command) -> bool:
        """Whether an earlier Command for the parent has still to run, or to reach the cache."""
        if any(issue_order(other) < issue_order(command) for other in self._commands.lookup(_BY_QUEUE, parent.key)):
            return True
        live = self.cluster.get(QUEUE, "", parent.key)
        return bool((live.get("status") or {}).get("state") != parent.status.state)

    def _drop_aimless(self, key: str, command: Command) -> None:
        try:
            self.cluster.get(QUEUE, "", key)
        except NotFound:
            self.writer.delete(key, command)
            self.writer.event(command, "Warning", "CommandRefused", f"There is no queue {key[:253]!r}")

    def _queue_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if _claim(old) != _claim(new):
            # What `default` means may have changed in these namespaces.
            for namespace in _tenant_namespaces(old) | _tenant_namespaces(new):
                for key in (self._default, *(each.key for each in self._queues.lookup(_BY_NAMESPACE, namespace))):
                    self.work.add(key, COUNT_DELAY_S)
        if isinstance(old, Queue) and isinstance(new, Queue) and old.status.state == new.status.state:
            self.work.add(new.key, COUNT_DELAY_S)
        elif queue := new or old:
            for each in (queue, *self._queues.lookup(_BY_QUEUE, queue.key)):
                self.work.add(each.key)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        before, after = (
            {(_queue_of(each), each.metadata.namespace, each.status.phase)} if isinstance(each, PodGroup) else set()
            for each in (old, new)
        )
        if _busy_namespace_queue(old) and not _busy_namespace_queue(new):
            for key in [each.key for each in self._queues.lookup(_BY_STATE, "Closing")]:
                self.work.add(key, COUNT_DELAY_S)
        for queue, namespace, _ in before ^ after:
            self.work.add(self._default_in(namespace) if queue == DEFAULT_QUEUE else queue, COUNT_DELAY_S)

    def _command_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(command := new or old, Command) and command.target.kind == QUEUE.name:
            self.work.add(command.target.name)


def _is_shut(queue: Queue | None) -> bool:
    return queue is not None and queue.key != ROOT_QUEUE and queue.status.state in ("Closing", "Closed")


def _queue_of(group: PodGroup) -> str:
    return group.spec.queue or DEFAULT_QUEUE


def _place_and_phase(group: PodGroup) -> tuple[str]:
    """What `default` means depends on the namespace, so such a group is filed under that."""
    queue = _queue_of(group)
    place = f"in {group.metadata.namespace}" if queue == DEFAULT_QUEUE else f"of {queue}"
    return (f"{group.status.phase or 'Pending'} {place}",)


def _busy_namespace_queue(group: Manifest | None) -> tuple[str, ...]:
    if not isinstance(group, PodGroup) or group.status.phase in (None, "Pending", "Completed"):
        return ()
    return (key,) if is_namespaced(key := queue_key(group.metadata.namespace, group.spec.queue)) else ()


def _defaulting_namespaces(group: PodGroup) -> tuple[str, ...]:
    return (group.metadata.namespace,) if _queue_of(group) == DEFAULT_QUEUE else ()


def _tenant_namespaces(queue: Manifest | None) -> set[str]:
    if isinstance(queue, Queue) and queue.metadata.labels.get(TENANT):
        return set(queue.spec.allowed_namespaces)
    return set()


def _claim(queue: Manifest | None) -> object:
    return _tenant_namespaces(queue), queue and queue.metadata.annotations.get(TENANT_DEFAULT_QUEUE)


def _target_of(command: Command) -> tuple[str, ...]:
    is_due = command.target.kind == QUEUE.name and not command.metadata.deletion_timestamp
    return (command.target.name,) if is_due else ()
