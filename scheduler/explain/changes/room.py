"""Changes that make room: more nodes, or less work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, product
from typing import Self

from msgspec.structs import replace as replace_fields

from scheduler.explain.answers import JobRef, Patch, Step
from scheduler.explain.changes.base import Change, delete, merge
from scheduler.explain.changes.editing import given_objects
from scheduler.explain.changes.rivals import ahead_of
from scheduler.explain.outcomes import as_seen, ref_of
from scheduler.explain.world import World
from scheduler.manifests import kinds, names
from scheduler.manifests.amounts import CPU, MEMORY, is_gpu
from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Json
from scheduler.manifests.volcano.numa import Numatopology
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.cards import annotations_for_copy
from scheduler.plugins.dra.book import ClaimBook
from scheduler.plugins.numa.book import NumaBook
from scheduler.plugins.numa.exporter import spec_when_empty, spec_without
from scheduler.reasons.base import amounts_text, counted, listed
from scheduler.reasons.redaction import Harmless, Redactor
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task

MAX_NAMED = 4
#: Of up to so many jobs to wait for, each is tried for whether it is needed.
MAX_WEIGHED = 12


@dataclass(frozen=True)
class AddNodes(Change):
    like: Harmless
    count: int
    #: The HyperNode that they are to join, if the job needs that.
    domain: Harmless = ""

    @property
    def size(self) -> int:
        return self.count

    def resized(self, size: int) -> Self:
        return replace(self, count=size)

    def after(self, earlier: Self) -> Self:
        """Others took the first ones. Doubling finds enough in a few tries, and shrinking then finds the fewest."""
        return replace(earlier, count=earlier.count + max(self.count, earlier.count))

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        records = world.state.nodes.records
        free_names = (name for i in count(1) if (name := f"{self.like[:50]}-new-{i}") not in records)
        added = list(islice(free_names, self.count))
        patches = [Patch(kinds.NODE.name, "", name, create=self._manifest(world, name)) for name in added]
        patches += self._slices(world, added)
        if topology := _topology_of(world, self.like):
            kind = kinds.NUMA_TOPOLOGY
            manifest = {"apiVersion": kind.api_version, "kind": kind.name, "spec": spec_when_empty(topology)}
            patches += (Patch(kind.name, "", name, create=manifest) for name in added)
        if hyper_node := world.state.network.hyper_nodes.get(self.domain):
            members = [{"type": "Node", "selector": {"exactMatch": {"name": name}}} for name in added]
            patches.append(merge(hyper_node, {"spec": {"members": [*plain(hyper_node.spec.members), *members]}}))
        has = {
            name: amount
            for name, amount in records[self.like].allocatable.items()
            if amount and (is_gpu(name) or name in (CPU, MEMORY))
        }
        where = f" to {self.domain}" if self.domain else ""
        message = f"Add {counted(self.count, 'node')} like {self.like} ({amounts_text(has)}){where}."
        return Step(self.code, message, "admin", tuple(patches))

    def _slices(self, world: World, added: list[str]) -> Iterator[Patch]:
        """The drivers on each new node would publish the same devices."""
        models = list(world.state.book(ClaimBook).inventory.slices_on(self.like))
        for node, (i, model) in product(added, enumerate(models)):
            spec = plain(model.spec) | {"nodeName": node}
            spec["pool"] = plain(model.spec.pool) | {"name": f"{node}/{model.spec.pool.name}"}
            manifest = {"apiVersion": kinds.RESOURCE, "kind": kinds.RESOURCE_SLICE.name, "spec": spec}
            yield Patch(kinds.RESOURCE_SLICE.name, "", f"{node}-{i}", create=manifest)

    def _manifest(self, world: World, name: str) -> Json:
        model = world.state.nodes.records[self.like].manifest
        assert model
        devices = annotations_for_copy(model, world.state.book(DeviceBook).stocks.get(self.like, {}), name)
        return {
            "apiVersion": "v1",
            "kind": kinds.NODE.name,
            "metadata": {"name": name, "labels": model.metadata.labels | {names.HOSTNAME: name}}
            | ({"annotations": devices} if devices else {}),
            "spec": {"taints": plain([each for each in model.spec.taints if each.key != names.DRAIN_TAINT])},
            "status": {"allocatable": model.status.allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
        }


@dataclass(frozen=True)
class Uncordon(Change):
    #: The roomiest first.
    nodes: tuple[Harmless, ...]

    @property
    def size(self) -> int:
        return len(self.nodes)

    def resized(self, size: int) -> Self:
        return replace(self, nodes=self.nodes[:size])

    def after(self, earlier: Self) -> Self:
        return replace(self, nodes=(*earlier.nodes, *self.nodes))

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        patches = []
        for node in filter(None, (world.state.nodes.records[name].manifest for name in self.nodes)):
            taints = [each for each in node.spec.taints if each.key != "node.kubernetes.io/unschedulable"]
            lifted = {} if len(taints) == len(node.spec.taints) else {"taints": plain(taints)}
            patches.append(merge(node, {"spec": {"unschedulable": None, **lifted}}))
        return Step(self.code, f"Uncordon {_some(list(self.nodes), 'node')}.", "admin", tuple(patches))


@dataclass(frozen=True)
class WaitForJobs(Change):
    jobs: tuple[JobRef, ...]
    #: Whether it also waits until the jobs ahead of it in line have had their turn.
    in_turn: bool = False

    def complete(self, world: World, job: Job, step: Step) -> Step:
        if not (self.in_turn and (ahead := ahead_of(world.session(), job))):
            return step
        refs = tuple(map(ref_of, ahead))
        world.leave_out(ahead, wholly={each for each in ahead if each.queue == job.queue})
        whose = "their" if ahead[1:] else "its"
        turn = f"{counted(len(ahead), 'waiting job')} with a better claim must have had {whose} turn"
        message = f"{step.message} By then {turn} too." if self.jobs else f"Wait in line: {turn} first."
        return replace_fields(step, message=message, ahead=refs)

    def redacted(self, redactor: Redactor | None) -> Self:
        return replace(self, jobs=as_seen(self.jobs, redactor))

    def after(self, earlier: Self) -> Self:
        known = {(each.namespace, each.group) for each in earlier.jobs}
        more = (each for each in self.jobs if (each.namespace, each.group) not in known)
        return replace(earlier, jobs=(*earlier.jobs, *more))

    def parts_left_out(self) -> Iterator[Self]:
        for left_out in self.jobs if 1 < len(self.jobs) <= MAX_WEIGHED and not self.in_turn else ():
            yield replace(self, jobs=tuple(each for each in self.jobs if each is not left_out))

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        others = list(filter(None, (world.state.jobs.get(f"{each.namespace}/{each.group}") for each in self.jobs)))
        patches = [delete(obj) for other in others for obj in reversed(given_objects(world, other))]
        on_node: dict[str, list[Task]] = {}
        for task in (task for other in others for task in other.placed_tasks()):
            on_node.setdefault(task.node, []).append(task)
        for node, tasks in on_node.items():
            if topology := _topology_of(world, node):
                patches.append(merge(topology, {"spec": spec_without(topology, tasks)}))
        message = _waiting_words(shown.jobs)
        if unstarted := sum(not other.ready for other in others):
            message += f" Of those, {unstarted} {'has' if unstarted == 1 else 'have'} yet to start."
        return Step(self.code, message, "time", tuple(patches), jobs=shown.jobs)


def _topology_of(world: World, node: str) -> Numatopology | None:
    topology = world.get(kinds.NUMA_TOPOLOGY, node) if node in world.state.book(NumaBook).layouts else None
    return topology if isinstance(topology, Numatopology) else None


def _waiting_words(jobs: tuple[JobRef, ...]) -> str:
    named = [f"{each.namespace}/{each.name}" for each in jobs if each.name]
    parts = [_some(named, "job")] if named else []
    if hidden := len(jobs) - len(named):
        parts.append(f"{counted(hidden, 'job')} of other teams")
    return f"Wait for {', and '.join(parts)} to end."


def _some(names: list[str], noun: str) -> str:
    if len(names) > MAX_NAMED:
        return (
            f"{counted(len(names), noun)} ({', '.join(names[: MAX_NAMED - 1])} and {len(names) - MAX_NAMED + 1} more)"
        )
    return f"{noun}{'s' * (len(names) > 1)} {listed(names)}"
