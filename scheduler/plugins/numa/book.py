"""The free CPUs on each NUMA node, less those that were chosen for pods which the exporter has not seen yet."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scheduler.manifests import kinds
from scheduler.manifests.amounts import CPU, MEMORY, parse_amounts
from scheduler.manifests.kubernetes.pod import Container, Pod, PodSpec, PodStatus
from scheduler.manifests.meta import Manifest, ManifestError, ObjectMeta
from scheduler.manifests.names import NUMA_POLICY
from scheduler.manifests.volcano.numa import Numatopology
from scheduler.plan.plan import Grant
from scheduler.plugins.numa.layout import CpuLayout, format_cpus, parse_cpus
from scheduler.state.arrays import Ints
from scheduler.state.books import Book
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

if TYPE_CHECKING:
    from scheduler.state.cluster import State

CHOSEN_CPUS = "pumice.dev/numa-cpus"


class NumaWants(NamedTuple):
    """Of a Guaranteed pod."""

    #: The policy that it asks of its node, or "".
    policy: str
    #: Of each container that asks for whole CPUs.
    cpus: tuple[int, ...]


class ChosenCpus(NamedTuple):
    """The kubelet may choose others. They are noted on the pod, so that they stay deducted over a restart."""

    cpus: frozenset[int]

    def annotations(self, now: float) -> dict[str, str]:
        return {CHOSEN_CPUS: format_cpus(self.cpus)}


class Tables(NamedTuple):
    """A row for each node's column. `sizes` and `free` have a column for each NUMA node."""

    policy: Ints
    sizes: Ints
    free: dict[Room, Ints]


class NumaBook(Book):
    KINDS = (kinds.NUMA_TOPOLOGY,)

    def __init__(self, state: "State") -> None:
        super().__init__(state)
        self.layouts: dict[str, CpuLayout] = {}
        # By node: the pods that have chosen CPUs, and the uids of those whose choice no longer counts.
        self._chosen: dict[str, dict[Task, frozenset[int]]] = {}
        self._settled: dict[str, set[str]] = {}
        # By node, the names in `podAllocations` of deleted pods. Their CPUs are coming, so nobody else need go.
        self._deleted: dict[str, set[str]] = {}
        self._tables: Tables | None = None
        self._made_for = -1
        self._changed: set[str] = set()

    @staticmethod
    def identity(meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> object:
        return meta.annotations.get(NUMA_POLICY)

    @staticmethod
    def wants(meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> NumaWants | None:
        if not spec.containers or not all(map(_guaranteed_cpu, (*spec.containers, *spec.init_containers))):
            return None
        policy = meta.annotations.get(NUMA_POLICY, "")
        whole = tuple(cpu // 1000 for cpu in map(_guaranteed_cpu, spec.containers) if cpu % 1000 == 0)
        return NumaWants("" if policy == "none" else policy, whole) if whole or policy not in ("", "none") else None

    @property
    def is_unused(self) -> bool:
        return not self.layouts

    def put(self, obj: Manifest) -> None:
        assert isinstance(obj, Numatopology)
        old, layout = self.layouts.get(obj.key), CpuLayout.read(obj)
        self.layouts[obj.key] = layout
        self._deleted[obj.key] = self._deleted.get(obj.key, set()) & layout.seen.keys()
        if not old or old[:3] != layout[:3]:
            self.epoch, self._tables = self.epoch + 1, None
        self._changed.add(obj.key)

    def drop(self, obj: Manifest) -> None:
        if self.layouts.pop(obj.key, None):
            del self._deleted[obj.key]
            self._settled.pop(obj.key, None)
            self.epoch, self._tables = self.epoch + 1, None

    def held(self, pod: Pod, shape: Shape, before: Sequence[Grant]) -> Iterator[Grant]:
        with suppress(ManifestError):
            if text := pod.metadata.annotations.get(CHOSEN_CPUS):
                yield ChosenCpus(parse_cpus(text, CHOSEN_CPUS))

    def count(self, task: Task, column: int, sign: int) -> None:
        if task.node in self.layouts:
            self._changed.add(task.node)
            if sign > 0:
                self._deleted[task.node] -= {task.pod.metadata.uid, task.key}
            elif task.status is Status.LEAVING:
                self._deleted[task.node] |= self.layouts[task.node].seen.keys() & {task.pod.metadata.uid, task.key}
        for grant in (each for each in task.grants if isinstance(each, ChosenCpus)):
            if sign > 0:
                self._chosen.setdefault(task.node, {})[task] = grant.cpus
            else:
                del self._chosen[task.node][task]
                if not self._chosen[task.node]:
                    del self._chosen[task.node]

    def tables(self) -> Tables:
        nodes = self.state.nodes
        if not self._tables or self._made_for != nodes.layout_epoch:
            sizes = np.zeros(
                (nodes.size, max((len(each.numa_nodes) for each in self.layouts.values()), default=0) or 1), np.int64
            )
            self._tables = Tables(np.full(nodes.size, -1), sizes, {room: sizes.copy() for room in Room})
            self._made_for, self._changed = nodes.layout_epoch, set(self.layouts)
        for name in self._changed:
            if (layout := self.layouts.get(name)) and (record := nodes.records.get(name)):
                row, width = record.index, len(layout.numa_nodes)
                self._tables.policy[row] = layout.policy
                self._tables.sizes[row, :width] = list(map(len, layout.numa_nodes))
                for room, free in self._tables.free.items():
                    free[row, :width] = list(map(len, self.free_cpus(name, room)))
        self._changed.clear()
        return self._tables

    def free_cpus(self, node: str, room: Room, gone: Collection[Task] = ()) -> list[frozenset[int]]:
        """On each of its NUMA nodes. Choices count until all pods that have one show, as the kubelet may swap them."""
        layout, chosen = self.layouts[node], self._chosen.get(node, {})
        if room is Room.EMPTY:
            return [cpus - layout.reserved for cpus in layout.numa_nodes]
        if all(_seen(layout, task) is not None for task in chosen):
            self._settled[node] = {task.pod.metadata.uid for task in chosen}
        free, settled = layout.free, self._settled.get(node, set())
        tasks = self.state.nodes.records[node].tasks.values()
        leaving = {task for task in tasks if task.status is Status.LEAVING or task in gone}
        if room is Room.FUTURE:
            free = free.union(*(_seen(layout, task) or () for task in leaving))
            free = free.union(*(layout.seen[name] for name in self._deleted[node]))
        for task, cpus in chosen.items():
            if task.pod.metadata.uid not in settled and not (room is Room.FUTURE and task in leaving):
                free -= cpus
        return [(cpus & free) - layout.reserved for cpus in layout.numa_nodes]

    def is_promised(self, task: Task, grants: Sequence[Grant], node: str) -> bool:
        """Whether a pipelined pod counts on any CPU of this one, which has those grants."""
        own = _seen(self.layouts[node], task) or frozenset()
        own = own.union(*(each.cpus for each in grants if isinstance(each, ChosenCpus)))
        chosen = self._chosen.get(node, {})
        return any(other.status is Status.PIPELINED and cpus & own for other, cpus in chosen.items())


def _seen(layout: CpuLayout, task: Task) -> frozenset[int] | None:
    return layout.seen.get(task.pod.metadata.uid, layout.seen.get(task.key))


def _guaranteed_cpu(container: Container) -> int:
    """In thousandths, or 0 unless its requests equal its limits."""
    limits = parse_amounts(container.resources.limits, "resources.limits")
    requests = limits | parse_amounts(container.resources.requests, "resources.requests")
    return limits[CPU] if all(0 < limits.get(name, 0) == requests[name] for name in (CPU, MEMORY)) else 0
