"""The quotas, what is charged to them and who waits, on the engine's own queue tree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.job_queueing.names import MAX_JOBS, POLICIES, ROUND
from scheduler.job_queueing.quotas import UnitQuota
from scheduler.manifests.amounts import Amounts, dominant_share
from scheduler.manifests.kinds import RESOURCE_QUOTA
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.queue import NamespaceQuota, OverLimit, QueueLimit, Shortfall
from scheduler.reasons.redaction import Redactor
from scheduler.state.queues.limits import Levels
from scheduler.state.queues.tree import QueueRecord, QueueTree, Usage

#: This layer sees no nodes, so the cluster never sets a limit.
_UNLIMITED = 2**200


@dataclass(frozen=True, slots=True)
class Entry:
    """A unit that waits or, if `active`, holds quota."""

    key: str
    namespace: str
    #: Its job's.
    kind: str
    name: str
    request: Amounts
    priority: int = 0
    created: float = 0.0
    active: bool = False
    #: When it was first found not to fit, or 0.
    parked: float = 0.0
    #: Why it is passed over, until `not_before`.
    obstacle: Reason | None = None
    not_before: float = 0.0

    @property
    def usage(self) -> Usage:
        amounts = self.request | {MAX_JOBS: 1}
        return Usage(allocated=amounts) if self.active else Usage(pending=amounts)


class Rules(NamedTuple):
    """What a Queue's spec says."""

    policy: str = ""
    priority: int = 0


class Ledger:
    """Its quotas are fixed. Queues go by their quota's key."""

    def __init__(self, quotas: Iterable[UnitQuota], invalid: Mapping[str, str] | None = None) -> None:
        self.quotas = {quota.key: quota for quota in quotas}
        self.invalid = invalid or {}
        self.rules: dict[str, Rules] = {}
        self.entries: dict[str, Entry] = {}
        #: By queue. Those whose namespace has none are under "".
        self.waiting: dict[str, dict[str, Entry]] = {}
        #: By queue, what pods take that no unit's request covers.
        self.others: dict[str, Amounts] = {}
        self._queue_of = {namespace: key for key, quota in self.quotas.items() for namespace in quota.namespaces}
        self._by_node = {_node(key): quota for key, quota in self.quotas.items()}
        self._tree = QueueTree()
        for node, quota in self._by_node.items():
            parent = _node(f"{quota.namespace}/{quota.parent}") if quota.parent else ""
            self._tree.put(QueueRecord(node, Queue(ObjectMeta(name=node)), parent, "Open", quota.limits, {}, {}))
        self._tree.resolve()
        limited = {resource: _UNLIMITED for quota in self.quotas.values() for resource in quota.max}
        self._levels = Levels(self._tree, limited, hierarchy=True)

    def with_quotas(self, quotas: Iterable[UnitQuota], invalid: Mapping[str, str] | None = None) -> "Ledger":
        """A copy, with the same entries under other quotas."""
        copy = Ledger(quotas, invalid)
        copy.rules = dict(self.rules)
        for key, entry in self.entries.items():
            copy.put(key, entry)
        for queue, amounts in self.others.items():
            if queue in copy.quotas and copy.quotas[queue].namespaces:
                copy.put_others(queue, amounts)
        return copy

    def queue_of(self, namespace: str) -> str:
        return self._queue_of.get(namespace, "")

    def policy(self, queue: str) -> str:
        return POLICIES.get(self.quotas[queue].policy or self.rules.get(queue, Rules()).policy, ROUND)

    def path(self, queue: str) -> list[UnitQuota]:
        """Nearest first."""
        return [self._by_node[node] for node in self._tree.path(_node(queue))]

    def usage(self, queue: str) -> Usage:
        return self._tree.total(_node(queue))

    def put(self, key: str, entry: Entry | None) -> bool:
        """Returns whether anything changed."""
        if (old := self.entries.get(key)) == entry:
            return False
        if old:
            queue = self.queue_of(old.namespace)
            self.charge(queue, old.usage, -1)
            self.waiting.get(queue, {}).pop(key, None)
            del self.entries[key]
        if entry:
            queue = self.queue_of(entry.namespace)
            self.charge(queue, entry.usage, 1)
            self.entries[key] = entry
            if not entry.active:
                self.waiting.setdefault(queue, {})[key] = entry
        return True

    def put_others(self, queue: str, amounts: Amounts) -> bool:
        if (old := self.others.get(queue, {})) == amounts:
            return False
        self.charge(queue, Usage(allocated=old), -1)
        self.charge(queue, Usage(allocated=amounts), 1)
        self.others[queue] = amounts
        return True

    def charge(self, queue: str, usage: Usage, sign: int) -> None:
        self._tree.charge(_node(queue), usage, sign)

    def below_min(self, queue: str) -> bool:
        promised = {resource: amount for resource, amount in self.quotas[queue].min.items() if amount}
        return bool(promised) and dominant_share(self.usage(queue).allocated, promised) < 1

    def shortfalls(self, queue: str, request: Amounts) -> list[tuple[UnitQuota, tuple[Shortfall, ...]]]:
        """Each quota on the queue's path that has no room for one more job with the request, nearest first."""
        needs, found = request | {MAX_JOBS: 1}, []
        for level in self._levels.of_jobs_in(_node(queue)):
            quota, used = self._by_node[level.queue], level.usage(self._tree).allocated
            short = []
            for name in sorted(needs.keys() & quota.max.keys(), key=scarcest_first):
                if needs[name] and needs[name] + used.get(name, 0) > (limit := level.limit(name).amount):
                    set_by = "capability" if limit == quota.max[name] else "oversold"
                    short.append(Shortfall(name, needs[name], limit, used.get(name, 0), limited_by=set_by))
            if short:
                found.append((quota, tuple(short)))
        return found

    def redactor_in(self, namespace: str, redactor: Redactor | None) -> Redactor | None:
        """A tenant sees the quota that covers its namespace, and none above it."""
        if not (redactor and (queue := self.queue_of(namespace))):
            return redactor
        own, *above = self.path(queue)
        return redactor.for_queue(own.name, own.own_name).without(quota.name for quota in above)

    def refusal(self, queue: str, request: Amounts) -> OverLimit | None:
        """The nearest limit in the way, unless the request alone is above a farther one."""
        reasons = [
            (NamespaceQuota if quota.kind == RESOURCE_QUOTA.name else QueueLimit)(short, quota.name)
            for quota, short in self.shortfalls(queue, request)
        ]
        return max(reasons, key=lambda reason: reason.permanent, default=None)


def _node(key: str) -> str:
    """To the tree, a name with a slash is a NamespaceQueue's."""
    return key.replace("/", ":")
