"""The queue tree, and what each queue's jobs hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.gpus import is_model
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.amounts import QueueAmounts, user_capability
from scheduler.queues.directory import Directory
from scheduler.queues.references import parent_key
from scheduler.queues.standing import Standing, standings_in, was_ready
from scheduler.queues.tenancy import Tenancy


@dataclass(slots=True)
class Usage:
    """What one job is charged, or the sum over a queue's jobs."""

    #: Of bound and pipelined pods.
    allocated: Amounts = field(default_factory=dict)
    #: What admitted jobs lack of their `minResources`.
    inqueue: Amounts = field(default_factory=dict)
    #: The part of `inqueue` that is for pods which exist, and only wait for nodes.
    waiting: Amounts = field(default_factory=dict)
    #: The part of `allocated` above `minResources`.
    elastic: Amounts = field(default_factory=dict)
    pending: Amounts = field(default_factory=dict)
    #: The part of `inqueue` that other schedulers will take without asking, with its GPUs by model too.
    granted: Amounts = field(default_factory=dict)

    def add(self, other: "Usage", sign: int = 1) -> None:
        if other.allocated:
            add_to(self.allocated, other.allocated, sign)
        if other.inqueue:
            add_to(self.inqueue, other.inqueue, sign)
        if other.waiting:
            add_to(self.waiting, other.waiting, sign)
        if other.elastic:
            add_to(self.elastic, other.elastic, sign)
        if other.pending:
            add_to(self.pending, other.pending, sign)
        if other.granted:
            add_to(self.granted, other.granted, sign)

    def since(self, before: "Usage") -> "Usage":
        """What has to be added to that to get this."""
        return Usage(
            _change(before.allocated, self.allocated),
            _change(before.inqueue, self.inqueue),
            _change(before.waiting, self.waiting),
            _change(before.elastic, self.elastic),
            _change(before.pending, self.pending),
            _change(before.granted, self.granted),
        )

    def __bool__(self) -> bool:
        return bool(self.allocated or self.inqueue or self.pending or self.waiting or self.elastic or self.granted)


def _change(before: Amounts, after: Amounts) -> Amounts:
    if before == after:
        return {}
    change = after.copy()
    add_to(change, before, -1)
    return change


@dataclass(frozen=True, slots=True, eq=False)
class QueueRecord:
    #: Its key: a Queue's name, or a NamespaceQueue's `namespace/name`.
    name: str
    manifest: Queue | NamespaceQueue
    #: The parent's key, or "" for the root.
    parent: str
    state: str
    #: A resource that is absent has no limit.
    capability: Amounts
    deserved: Amounts
    guarantee: Amounts
    #: What each user may hold, or why that cannot be read.
    user_capability: Amounts | str = field(default_factory=dict)

    @classmethod
    def read(cls, queue: Queue | NamespaceQueue) -> "QueueRecord":
        """Raises ManifestError."""
        state = queue.status.state or "Open"
        if isinstance(queue, NamespaceQueue):
            parent = parent_key(queue.metadata.namespace, queue.spec.parent)
            state = "Open" if queue.spec.state == "Open" else "Closed" if state == "Closed" else "Closing"
        else:
            parent = "" if queue.key == ROOT_QUEUE else queue.spec.parent or ROOT_QUEUE
        return cls(queue.key, queue, parent, state, *QueueAmounts.of(queue), _for_each_user(queue))

    @property
    def named(self) -> frozenset[str]:
        """The keys for which it sets any amount."""
        for_users = () if isinstance(self.user_capability, str) else self.user_capability
        return frozenset((*self.capability, *self.deserved, *self.guarantee, *for_users))

    @property
    def reclaimable(self) -> bool:
        return self.manifest.spec.reclaimable is not False


class QueueTree:
    """Usage is kept by key, so that it is right whether a queue comes before its jobs or after."""

    def __init__(self, default_queue: str = DEFAULT_QUEUE) -> None:
        self.records: dict[str, QueueRecord] = {}
        self.tenancy = Tenancy((), default_queue)
        #: Rises whenever a queue itself changes, as opposed to its usage.
        self.epoch = 0
        self._resolved_epoch = 0
        #: Whether any queue has an amount of some model of GPU.
        self.names_models = False
        self._own: dict[str, Usage] = {}
        self._totals: dict[str, Usage] | None = None
        # By queue, what has been charged to it and is not yet in the totals.
        self._untotalled: dict[str, Usage] = {}
        self._retotalled: set[str] = set()
        self._paths: dict[str, tuple[str, ...]] = {}
        self._children: dict[str, list[QueueRecord]] = {}
        self._standings: dict[str, Standing] = {}

    def put(self, record: QueueRecord) -> bool:
        """Returns whether anything that scheduling reads has changed."""
        old = self.records.get(record.name)
        if old and _essence(old) == _essence(record):
            return False
        self.records[record.name] = record
        self.epoch += 1
        return True

    def drop(self, name: str) -> None:
        if self.records.pop(name, None):
            self.epoch += 1

    @property
    def is_unresolved(self) -> bool:
        return self._resolved_epoch != self.epoch

    def resolve(self) -> bool:
        """Links the queues, after any have changed. Returns whether any had."""
        if not self.is_unresolved:
            return False
        manifests = [self.records[key].manifest for key in sorted(self.records)]
        directory = Directory({each.key: each for each in manifests}, self.tenancy.default_queue)
        self.tenancy, self._standings = directory.tenancy, standings_in(directory)
        self.names_models = any(is_model(key) for each in self.records.values() for key in each.named)
        for key, standing in self._standings.items():
            self.records[key] = replace(self.records[key], parent=standing.parent)
        self._children, self._paths, self._totals, self._resolved_epoch = {}, {}, None, self.epoch
        for each in manifests:
            record = self.records[each.key]
            self._children.setdefault(record.parent, []).append(record)
        return True

    def children(self, name: str) -> Sequence[QueueRecord]:
        return self._children.get(name, ())

    def standing(self, key: str) -> Standing:
        """Of a NamespaceQueue."""
        return self._standings[key]

    def path(self, name: str) -> tuple[str, ...]:
        """The queue and its ancestors, nearest first. It stops short of the root at a missing parent or a cycle."""
        if name not in self._paths:
            if name not in self.records:
                return (name,)
            path = {name: None}
            record = self.records[name]
            while record.parent in self.records and record.parent not in path:
                record = self.records[record.parent]
                path[record.name] = None
            self._paths[name] = tuple(path)
        return self._paths[name]

    def own(self, name: str) -> Usage:
        """The usage of the jobs in that very queue."""
        return self._own.get(name) or Usage()

    def total(self, name: str) -> Usage:
        """The usage of the queue and its descendants."""
        if self._totals is None:
            self._totals, self._untotalled = {}, {}
            for queue, usage in self._own.items():
                _account(self._untotalled, queue).add(usage)
        if self._untotalled:
            self._pass_up(self._totals)
        total = self._totals.get(name)
        return Usage() if total is None else total

    def take_recharged(self) -> set[str]:
        """The queues whose totals may have changed since the last call."""
        self.total(ROOT_QUEUE)
        names, self._retotalled = self._retotalled, set()
        return names

    def all_usage(self) -> Usage:
        total = Usage()
        for name, usage in self._own.items():
            if name in self.records:
                total.add(usage)
        return total

    def charge(self, name: str, usage: Usage, sign: int) -> None:
        if not usage:
            return
        _charge(self._own, name, usage, sign)
        if self._totals is not None:
            _account(self._untotalled, name).add(usage, sign)

    def _pass_up(self, totals: dict[str, Usage]) -> None:
        """Queues with the same ancestors go up together."""
        by_path = {self.path(queue): usage for queue, usage in self._untotalled.items()}
        self._untotalled = {}
        while by_path:
            above: dict[tuple[str, ...], Usage] = {}
            for path, usage in by_path.items():
                _charge(totals, path[0], usage, 1)
                self._retotalled.add(path[0])
                if len(path) > 1 and (known := above.setdefault(path[1:], usage)) is not usage:
                    known.add(usage)
            by_path = above


def _for_each_user(queue: Queue | NamespaceQueue) -> Amounts | str:
    try:
        return user_capability(queue.metadata)
    except ManifestError as error:
        return str(error)


def _account(accounts: dict[str, Usage], name: str) -> Usage:
    if name not in accounts:
        accounts[name] = Usage()
    return accounts[name]


def _charge(accounts: dict[str, Usage], name: str, usage: Usage, sign: int) -> None:
    account = _account(accounts, name)
    account.add(usage, sign)
    if not (account.allocated or account):
        del accounts[name]


def _essence(record: QueueRecord) -> tuple[object, ...]:
    meta = record.manifest.metadata
    standing = was_ready(record.manifest), meta.deletion_timestamp
    return record.manifest.spec, record.state, meta.uid, meta.labels, meta.annotations, standing
