"""The Queues page's rows: each queue under its parent, with one resource's amounts and bar."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from controlplane.mirror.models import Queue
from dashboard.bars import Bar, stacked_bar
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.quantity import to_text
from scheduler.reasons.base import scarcest_first
from scheduler.resources import CPU, MEMORY, is_gpu

MAX_INDENT = 8


@dataclass(frozen=True, slots=True)
class Quota:
    """A queue's amounts of one resource. None is unset."""

    allocated: int
    inqueue: int
    pending: int
    guarantee: int | None
    deserved: int | None
    capability: int | None
    #: What it can really get, if that is less than its capability.
    effective: int | None

    @classmethod
    def of(cls, queue: Queue, resource: str) -> "Quota":
        capability, limit = queue.capability.get(resource), queue.limit.get(resource)
        return cls(
            allocated=queue.allocated.get(resource, 0),
            inqueue=queue.inqueue.get(resource, 0),
            pending=queue.pending.get(resource, 0),
            guarantee=queue.guarantee.get(resource),
            deserved=queue.deserved.get(resource),
            capability=capability,
            effective=limit if limit is not None and (capability is None or limit < capability) else None,
        )

    @property
    def borrowed(self) -> int:
        return 0 if self.deserved is None else max(0, self.allocated - self.deserved)

    @property
    def extent(self) -> int:
        """How far its bar reaches. A capability beyond the effective limit would only squash the rest."""
        ceiling = self.capability if self.effective is None else self.effective
        return max(self.allocated + self.inqueue, self.guarantee or 0, self.deserved or 0, ceiling or 0)

    def bar(self, resource: str, scale: int) -> Bar:
        parts = {"allocated": self.allocated - self.borrowed, "borrowed": self.borrowed, "inqueue": self.inqueue}
        ticks = {"deserved": self.deserved, "guarantee": self.guarantee, "capability": self.capability}
        label = f"{to_text(resource, self.allocated)} {resource} allocated, {to_text(resource, self.inqueue)} inqueue"
        return stacked_bar(parts, scale=scale, ticks=ticks | {"limit": self.effective}, label=label)


@dataclass(frozen=True, slots=True)
class Row:
    queue: Queue
    depth: int
    has_children: bool
    quota: Quota
    bar: Bar
    jobs: Counter[str]

    @property
    def indents(self) -> range:
        return range(min(self.depth, MAX_INDENT))


def resources_of(queues: Sequence[Queue]) -> list[str]:
    """What the picker offers, GPUs first."""
    names = {CPU, MEMORY}
    for queue in queues:
        names.update(queue.capability, queue.deserved, queue.guarantee, queue.allocated, queue.pending)
        names.update(filter(is_gpu, queue.limit))
    return sorted(names, key=scarcest_first)


def queue_rows(queues: Sequence[Queue], resource: str, jobs: Mapping[str, Counter[str]]) -> list[Row]:
    """Parents come before their children, and siblings share a scale."""
    quotas = {queue.name: Quota.of(queue, resource) for queue in queues}
    families: defaultdict[str, list[Queue]] = defaultdict(list)
    scales: Counter[str] = Counter()
    parents = {queue.name: _parent_of(queue, quotas) for queue in queues}
    for queue in queues:
        parent = parents[queue.name]
        families[parent].append(queue)
        scales[parent] = max(scales[parent], quotas[queue.name].extent)

    rows: dict[str, Row] = {}
    # Queues whose parents form a loop hang from no root; they follow the rest.
    stack = [(queue, 0) for queue in reversed([*families[""], *queues])]
    while stack:
        queue, depth = stack.pop()
        if queue.name in rows:
            continue
        quota, children = quotas[queue.name], families[queue.name]
        bar = quota.bar(resource, scales[parents[queue.name]])
        rows[queue.name] = Row(queue, depth, bool(children), quota, bar, jobs.get(queue.name, Counter()))
        stack += [(child, depth + 1) for child in reversed(children)]
    return list(rows.values())


def _parent_of(queue: Queue, names: Container[str]) -> str:
    parent = queue.parent or ROOT_QUEUE
    return parent if parent in names and queue.name != ROOT_QUEUE else ""
