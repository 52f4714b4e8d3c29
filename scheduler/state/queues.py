"""The queue tree, and what each queue's jobs hold."""

from dataclasses import dataclass, field

from scheduler.manifests.names import ROOT_QUEUE
from scheduler.manifests.scheduling import Queue
from scheduler.resources import CPU, MEMORY, Amounts, add_to, parse_amounts


@dataclass(slots=True)
class Usage:
    """What one job is charged, or the sum over a queue's jobs."""

    #: Of bound and pipelined pods.
    allocated: Amounts = field(default_factory=dict)
    #: What admitted jobs lack of their `minResources`.
    inqueue: Amounts = field(default_factory=dict)
    #: The part of `allocated` above `minResources`.
    elastic: Amounts = field(default_factory=dict)
    pending: Amounts = field(default_factory=dict)

    def add(self, other: "Usage", sign: int = 1) -> None:
        add_to(self.allocated, other.allocated, sign)
        add_to(self.inqueue, other.inqueue, sign)
        add_to(self.elastic, other.elastic, sign)
        add_to(self.pending, other.pending, sign)

    def __bool__(self) -> bool:
        return bool(self.allocated or self.inqueue or self.pending)


@dataclass(frozen=True, slots=True, eq=False)
class QueueRecord:
    name: str
    manifest: Queue
    #: "" for the root.
    parent: str
    state: str
    #: A resource that is absent has no limit.
    capability: Amounts
    deserved: Amounts
    guarantee: Amounts

    @classmethod
    def read(cls, queue: Queue) -> "QueueRecord":
        """Raises ManifestError."""
        spec, name = queue.spec, queue.metadata.name
        capability = parse_amounts(spec.capability, "spec.capability")
        return cls(
            name=name,
            manifest=queue,
            parent="" if name == ROOT_QUEUE else spec.parent or ROOT_QUEUE,
            state=queue.status.state or "Open",
            capability={key: amount for key, amount in capability.items() if amount or key not in (CPU, MEMORY)},
            deserved=parse_amounts(spec.deserved, "spec.deserved"),
            guarantee=parse_amounts(spec.guarantee.resource, "spec.guarantee.resource"),
        )


class QueueTree:
    """Usage is kept by name, so that it is right whether a queue comes before its jobs or after."""

    def __init__(self) -> None:
        self.records: dict[str, QueueRecord] = {}
        #: Rises whenever a queue itself changes, as opposed to its usage.
        self.epoch = 0
        self._own: dict[str, Usage] = {}
        self._totals: dict[str, Usage] | None = None
        self._paths: dict[str, tuple[str, ...]] = {}

    def put(self, record: QueueRecord) -> bool:
        """Returns whether anything that scheduling reads has changed."""
        old = self.records.get(record.name)
        self.records[record.name] = record
        if old and _essence(old) == _essence(record):
            return False
        self._changed(moved=not old or old.parent != record.parent)
        return True

    def drop(self, name: str) -> None:
        if self.records.pop(name, None):
            self._changed(moved=True)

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
            self._totals = {}
            for queue, usage in self._own.items():
                for each in self.path(queue):
                    self._totals.setdefault(each, Usage()).add(usage)
        return self._totals.get(name) or Usage()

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
            for each in self.path(name):
                _charge(self._totals, each, usage, sign)

    def _changed(self, moved: bool) -> None:
        self.epoch += 1
        if moved:
            self._paths.clear()
            self._totals = None


def _charge(accounts: dict[str, Usage], name: str, usage: Usage, sign: int) -> None:
    if name not in accounts:
        accounts[name] = Usage()
    accounts[name].add(usage, sign)
    if not accounts[name]:
        del accounts[name]


def _essence(record: QueueRecord) -> tuple[object, ...]:
    meta = record.manifest.metadata
    return record.manifest.spec, record.state, meta.uid, meta.labels, meta.annotations
