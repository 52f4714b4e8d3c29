"""NamespaceQueues: each one's finalizer, state and conditions, and its PodGroups counted by phase."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.cluster.timestamps import timestamp
from controlplane.controllers.controller import COALESCE_S, Controller
from controlplane.controllers.queues import COUNT_DELAY_S, counts_by_phase
from scheduler.manifests.codec import plain
from scheduler.manifests.kinds import NAMESPACE, NAMESPACE_QUEUE, POD_GROUP, QUEUE
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, Queue
from scheduler.queues.directory import Directory, is_closed
from scheduler.queues.references import is_namespaced, queue_key
from scheduler.queues.standing import READY, SHUT, Standing, standings_in, was_ready

FINALIZER = "scheduling.volcano.sh/namespacequeue-protection"
AUTHORIZED = "Authorized"
#: The key under which all are judged again. No queue has it.
_EVERY = "*"
_INDEX = "controllers/namespacequeue"


def status_changes(
    queue: NamespaceQueue, standing: Standing, groups: Sequence[PodGroup], below: Iterable[PodGroup], now: str
) -> Json:
    """`below` are the PodGroups of its descendants. `allocated` is the scheduler's, and is never changed."""
    state = "Open"
    if is_closed(queue):
        unfinished = any(group.status.phase != "Completed" for group in groups)
        # Work that waits below cannot start, and holds nothing of this queue.
        busy_below = any(group.status.phase not in (None, "Pending", "Completed") for group in below)
        state = "Closing" if unfinished or busy_below else "Closed"
        if (standing.reason, standing.message) in SHUT.values():
            standing = replace(standing, reason=SHUT[state][0], message=SHUT[state][1])
    wanted: Json = {**counts_by_phase(groups), "state": state}
    changes = {field: value for field, value in wanted.items() if value != getattr(queue.status, field)}

    stored = {each.type: plain(each) for each in queue.status.conditions}
    conditions = dict(stored)
    for type, (status, reason, message) in _verdicts(queue, standing).items():
        before = stored.get(type, {})
        since = before.get("lastTransitionTime") if before.get("status") == status else None
        conditions[type] = {
            "type": type,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": queue.metadata.generation,
            "lastTransitionTime": since or now,
        }
    return changes if conditions == stored else {**changes, "conditions": list(conditions.values())}


def _verdicts(queue: NamespaceQueue, standing: Standing) -> dict[str, tuple[str, str, str]]:
    attach = f"attach to Queue {standing.anchor}"
    if standing.authorized:
        authorized = "True", "NamespaceAllowed", f"Namespace {queue.metadata.namespace} may {attach}."
    elif standing.anchor:
        authorized = "False", "NamespaceNotAllowed", f"Namespace {queue.metadata.namespace} may not {attach}."
    else:
        authorized = "Unknown", standing.reason, "Its parents lead to no cluster Queue."
    return {AUTHORIZED: authorized, READY: (str(standing.ready), standing.reason, standing.message)}


class NamespaceQueueController(Controller):
    """Queues compete for their parents' shares, so all are judged together. It has one worker, and needs no lock."""

    name = "namespacequeue"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._queues: Store[Queue] = self.watch(QUEUE, self._queue_changed)
        self._own: Store[NamespaceQueue] = self.watch(NAMESPACE_QUEUE, self._own_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._namespaces: Store[Manifest] = self.watch(NAMESPACE, self._namespace_changed)
        self._own.add_index(_INDEX, lambda queue: (queue.metadata.namespace,))
        self._groups.add_index(_INDEX, _queues_of)
        self._directory = Directory({})
        self._standings: dict[str, Standing] = {}

    def reconcile(self, key: str) -> None:
        if key == _EVERY:
            self._judge()
        elif queue := self._own.get(key):
            if _judged_part(self._directory.all.get(key)) != _judged_part(queue):
                self._judge()
            if judged := self._directory.namespace_queues.get(key):
                # If it has changed again meanwhile, the watch brings another turn.
                self._settle_queue(queue if _judged_part(judged) == _judged_part(queue) else judged)

    def _judge(self) -> None:
        before, known = self._standings, self._directory
        queues: list[Queue | NamespaceQueue] = [*self._queues.all(), *self._own.all()]
        self._directory = Directory({each.key: each for each in queues})
        self._standings = {key: self._redacted(key, each) for key, each in standings_in(self._directory).items()}
        for key, queue in self._directory.namespace_queues.items():
            # A closed queue may be waiting for a child to go.
            lost_child = is_closed(queue) and known.levels_below(key) != self._directory.levels_below(key)
            if lost_child or self._standings[key] != before.get(key):
                self.work.add(key)

    def _redacted(self, key: str, standing: Standing) -> Standing:
        """An ancestor whose capability is in the way may be another tenant's."""
        if not (redactor := self._directory.tenancy.redactor(key.partition("/")[0])):
            return standing
        return replace(standing, message=redactor.for_queue(standing.anchor or standing.parent).prose(standing.message))

    def _settle_queue(self, queue: NamespaceQueue) -> None:
        """One write a turn, since each is made against the version seen. Its echo brings the next turn."""
        key, meta = queue.key, queue.metadata
        if not meta.deletion_timestamp and FINALIZER not in meta.finalizers:
            self._set_finalizers(queue, [*meta.finalizers, FINALIZER])
            return
        below = [each for level in self._directory.levels_below(key) for each in level] if is_closed(queue) else []
        groups_below = (group for each in below for group in self._groups.lookup(_INDEX, each))
        groups = self._groups.lookup(_INDEX, key)
        changes = status_changes(queue, self._standings[key], groups, groups_below, timestamp())
        drained = changes.get("state", queue.status.state) == "Closed" and not below
        if meta.deletion_timestamp and FINALIZER in meta.finalizers and (drained or self._is_ending(meta.namespace)):
            self._set_finalizers(queue, [each for each in meta.finalizers if each != FINALIZER])
        elif changes:
            decisive = "state" in changes or "conditions" in changes
            self.writer.patch(key, queue, {"status": changes}, status=True, if_unchanged=decisive)
            self._announce(queue, changes.get("conditions", ()))

    def _set_finalizers(self, queue: NamespaceQueue, finalizers: list[str]) -> None:
        self.writer.patch(queue.key, queue, {"metadata": {"finalizers": finalizers}}, if_unchanged=True)

    def _announce(self, queue: NamespaceQueue, conditions: Iterable[Json]) -> None:
        before = next((each.reason for each in queue.status.conditions if each.type == READY), READY)
        for each in conditions:
            if each["type"] == READY and each["reason"] != before:
                wished = each["reason"] == READY or is_closed(queue)
                self.writer.event(queue, "Normal" if wished else "Warning", each["reason"], each["message"])

    def _is_ending(self, name: str) -> bool:
        namespace = self._namespaces.get(name)
        return namespace is not None and namespace.metadata.deletion_timestamp is not None

    def _queue_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if _judged_part(old) != _judged_part(new):
            self.work.add(_EVERY, COALESCE_S)

    def _own_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        changed = _judged_part(old) != _judged_part(new)
        if changed or _was_ready(old) != _was_ready(new):
            self.work.add(_EVERY, COALESCE_S)
        if new:
            self.work.add(new.key, 0 if changed else COUNT_DELAY_S)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        before, after = (
            {(key, group.status.phase) for key in _queues_of(group)} if isinstance(group, PodGroup) else set()
            for group in (old, new)
        )
        for key, _ in before ^ after:
            for each in filter(is_namespaced, self._directory.path(key)):
                self.work.add(each, COUNT_DELAY_S)

    def _namespace_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new and new.metadata.deletion_timestamp:
            for queue in self._own.lookup(_INDEX, new.key):
                self.work.add(queue.key)


def _queues_of(group: PodGroup) -> tuple[str, ...]:
    key = queue_key(group.metadata.namespace, group.spec.queue)
    return (key,) if is_namespaced(key) else ()


def _was_ready(queue: Manifest | None) -> bool:
    return isinstance(queue, NamespaceQueue) and was_ready(queue)


def _judged_part(queue: Manifest | None) -> object:
    """Counts and allocations, which change all the time, decide nobody's standing."""
    match queue:
        case Queue(metadata=meta):
            return meta.uid, queue.spec, meta.labels, meta.annotations, queue.status.state
        case NamespaceQueue(metadata=meta):
            return meta.uid, queue.spec, meta.deletion_timestamp
    return None
