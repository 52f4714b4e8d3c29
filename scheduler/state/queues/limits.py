"""What each queue may really have, given the cluster, its ancestors and the others' guarantees."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scheduler.manifests.amounts import DEVICE_CLASS, Amounts, excess, is_gpu, is_metered_apart, larger_of, total_of
from scheduler.manifests.gpus import ONE, parts_in
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.queues.references import is_namespaced
from scheduler.state.queues.tree import QueueRecord, QueueTree, Usage

UNLIMITED = 2**128


class Limit(NamedTuple):
    amount: int
    #: "capability", "guarantees" (of other queues), "cluster", or "parent" if it only repeats the level above.
    set_by: str


@dataclass(frozen=True, slots=True, eq=False)
class Level:
    """One of the accounts that a job is charged to."""

    queue: str
    #: Whether it counts only the jobs in that very queue, without the descendants'.
    own: bool
    limits: dict[str, Limit]
    #: Within the limits, and no less than the guarantee. Empty if the queue is entitled to nothing.
    deserved: Amounts
    guarantee: Amounts
    #: As it was set, however small the cluster is.
    capability: Amounts
    #: The keys for which its queue sets any amount.
    named: frozenset[str]

    def limit(self, resource: str) -> Limit:
        if limit := self.limits.get(resource):
            return limit
        if not is_metered_apart(resource):
            return Limit(0, "cluster")
        # A queue that limits a device class gets none of a dimension that it leaves out.
        _, is_dimension, name = resource.partition(f".{DEVICE_CLASS}")
        listed = (each for key, each in self.limits.items() if is_dimension and key.endswith(DEVICE_CLASS + name))
        is_listed = any(each.set_by == "capability" for each in listed)
        return Limit(0, "capability") if is_listed else Limit(UNLIMITED, "parent")

    def holds(self, tree: QueueTree, resource: str) -> int:
        """With parts of GPUs, rounded down."""
        held = self.usage(tree).allocated
        return held.get(resource, 0) + (parts_in(held, self.named).get(resource, 0) // ONE if is_gpu(resource) else 0)

    def usage(self, tree: QueueTree) -> Usage:
        return tree.own(self.queue) if self.own else tree.total(self.queue)


class Levels:
    """Holds until a queue or the cluster's total changes. Without `hierarchy`, every queue stands alone."""

    def __init__(self, tree: QueueTree, total: Amounts, hierarchy: bool) -> None:
        self._tree, self._hierarchy = tree, hierarchy
        self._cluster = {resource: Limit(amount, "cluster") for resource, amount in total.items()}
        self._levels: dict[str, Level] = {}
        self._charged: dict[str, tuple[Level, ...]] = {}
        self._guaranteed: dict[str, Amounts] = {}
        self._limiting: dict[str, list[str]] = {}
        self._guarantors: dict[str, list[str]] = {}

    def of_jobs_in(self, queue: str) -> tuple[Level, ...]:
        """Nearest first. A Queue's own jobs stand beside its NamespaceQueues, as if they had one of their own."""
        if queue not in self._charged:
            path = self._tree.path(queue) if self._hierarchy else (queue,)
            levels = [self.of_queue(name) for name in path if name != ROOT_QUEUE or self._root_binds(queue)]
            if self._hierarchy and (children := self._tree.children(queue)):
                levels.insert(0, self._remainder(self.of_queue(queue), children))
            self._charged[queue] = tuple(levels)
        return self._charged[queue]

    def of_queue(self, queue: str) -> Level:
        if queue not in self._levels:
            above: Level | None = None
            for name in reversed(self._tree.path(queue) if self._hierarchy else (queue,)):
                if name not in self._levels:
                    self._levels[name] = self._level(self._tree.records[name], above)
                above = self._levels[name]
        return self._levels[queue]

    def limiting_users(self, queue: str) -> list[str]:
        """The queue and those above it, as far as they limit each user."""
        if queue not in self._limiting:
            records = self._tree.records
            self._limiting[queue] = [key for key in self._tree.path(queue) if records[key].user_capability]
        return self._limiting[queue]

    @cached_property
    def has_guarantees(self) -> bool:
        return any(each.guarantee for each in self._tree.records.values())

    def kept_free(self, level: Level, resource: str) -> tuple[Level, int] | None:
        """If other queues beside it leave guarantees unused: the level that they all share, and how much that is."""
        record = self._tree.records[level.queue]
        if not (record.parent and self._guaranteed_beside(record).get(resource)) or (level.own and self._hierarchy):
            return None
        if (record.parent if self._hierarchy else ROOT_QUEUE) not in self._tree.records:
            return None
        parent = record.parent if self._hierarchy else ""
        unused = sum(
            max(0, each.guarantee.get(resource, 0) - each.holds(self._tree, resource))
            for each in map(self.of_queue, self._guarantors[parent])
            if each is not level
        )
        return (self.of_queue(parent or ROOT_QUEUE), unused) if unused else None

    def _root_binds(self, queue: str) -> bool:
        return queue == ROOT_QUEUE or bool(self._tree.records[ROOT_QUEUE].capability)

    def _level(self, queue: QueueRecord, above: Level | None) -> Level:
        outer = above.limits if above else self._cluster
        is_top = not above or (above.queue == ROOT_QUEUE and not self._root_binds(queue.name))
        reserved = self._guaranteed_beside(queue) if queue.parent else {}
        limits = _narrowed(outer, reserved, queue.guarantee, queue.capability, "cluster" if is_top else "parent")
        return _level(
            queue.name, not self._hierarchy, limits, queue.deserved, queue.guarantee, queue.capability, queue.named
        )

    def _remainder(self, whole: Level, children: Iterable[QueueRecord]) -> Level:
        given = [self.of_queue(each.name) for each in children if self._counts(each)]
        reserved = total_of(each.guarantee for each in given)
        deserved = dict.fromkeys(whole.deserved, 0) | excess(whole.deserved, total_of(each.deserved for each in given))
        limits = _narrowed(whole.limits, reserved, {}, {}, "parent")
        return _level(whole.queue, True, limits, deserved, excess(whole.guarantee, reserved), {}, whole.named)

    def _guaranteed_beside(self, queue: QueueRecord) -> Amounts:
        """The guarantees of the queue and its siblings."""
        parent = queue.parent if self._hierarchy else ""
        if parent not in self._guaranteed:
            siblings = self._tree.children(parent) if parent else self._tree.records.values()
            given = {each.name: each.guarantee for each in siblings if each.guarantee and self._counts(each)}
            self._guaranteed[parent], self._guarantors[parent] = total_of(given.values()), list(given)
        return self._guaranteed[parent]

    def _counts(self, queue: QueueRecord) -> bool:
        """A NamespaceQueue that is not Ready reserves nothing, so one tenant's mistake costs no other."""
        if is_namespaced(queue.name):
            return self._hierarchy and self._tree.standing(queue.name).ready
        return bool(queue.parent)


def _narrowed(
    outer: dict[str, Limit], reserved: Amounts, guarantee: Amounts, capability: Amounts, otherwise: str
) -> dict[str, Limit]:
    limits = {}
    for resource in {**outer, **capability}:
        whole = outer[resource].amount if resource in outer else UNLIMITED if is_metered_apart(resource) else 0
        unreserved = max(0, whole - reserved.get(resource, 0)) + guarantee.get(resource, 0)
        if resource in capability and capability[resource] <= min(unreserved, whole):
            limits[resource] = Limit(capability[resource], "capability")
        else:
            limits[resource] = Limit(unreserved, "guarantees") if unreserved < whole else Limit(whole, otherwise)
    return limits


def _level(
    queue: str,
    own: bool,
    limits: dict[str, Limit],
    deserved: Amounts,
    guarantee: Amounts,
    capability: Amounts,
    named: frozenset[str],
) -> Level:
    capped = {
        name: min(amount, limits[name].amount if name in limits else amount * is_metered_apart(name))
        for name, amount in deserved.items()
    }
    deserved = larger_of(capped, guarantee)
    return Level(queue, own, limits, deserved if any(deserved.values()) else {}, guarantee, capability, named)
