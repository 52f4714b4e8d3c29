"""Changes to queues and quotas."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Self

from scheduler.explain.answers import Actor, Patch, Step
from scheduler.explain.changes.base import Change, merge
from scheduler.explain.world import World
from scheduler.manifests import kinds
from scheduler.manifests.amounts import DEVICE_CLASS, Amounts, excess, format_amounts, is_gpu, total_of
from scheduler.manifests.names import USER_CAPABILITY
from scheduler.manifests.quantity import to_text
from scheduler.plugins.nodegroup.book import LIMITS
from scheduler.queues.references import is_namespaced
from scheduler.reasons.base import listed, scarcest_first
from scheduler.reasons.redaction import Harmless, LabelText, QueueName
from scheduler.state.jobs import Job
from scheduler.state.queues.tree import QueueRecord, QueueTree


@dataclass(frozen=True)
class _Raise(Change):
    #: The key of the queue or the quota, and its new totals.
    name: QueueName
    totals: tuple[tuple[Harmless, int], ...]
    #: For one that lowers them, what it had of those resources.
    was: tuple[tuple[Harmless, int], ...] = ()

    @property
    def target(self) -> Hashable:
        return type(self).__name__, self.name

    def after(self, earlier: Self) -> Self:
        totals, was = dict(earlier.totals) | dict(self.totals), dict(self.was) | dict(earlier.was)
        return replace(self, totals=tuple(totals.items()), was=tuple(was.items()))

    @property
    def _gpus(self) -> tuple[str, int, int] | None:
        """The resource, the amount that size is counted from, and the new one.

        Only GPUs are worth bargaining over one by one.
        """
        was = dict(self.was)
        return next(((name, was.get(name, 0), new) for name, new in self.totals if is_gpu(name)), None)

    @property
    def size(self) -> int:
        return abs(self._gpus[2] - self._gpus[1]) if self._gpus else 1

    def resized(self, size: int) -> Self:
        assert self._gpus
        name, old, new = self._gpus
        return replace(self, totals=tuple((dict(self.totals) | {name: old + (size if new > old else -size)}).items()))

    def parts_left_out(self) -> Iterator[Self]:
        for left_out in self.totals if len(self.totals) > 1 else ():
            yield replace(self, totals=tuple(each for each in self.totals if each != left_out))

    def _by(self, old: Amounts) -> str:
        """`by 8 nvidia.com/gpu (to 24)`."""
        totals = sorted(self.totals, key=lambda each: scarcest_first(each[0]))
        return "by " + listed(
            f"{to_text(name, abs(new - old.get(name, 0)))} {name} (to {to_text(name, new)})" for name, new in totals
        )

    def _step(self, message: str, patches: list[Patch], relatives: str = "ancestors'") -> Step:
        actor: Actor = "tenant-owner" if all(each.kind == kinds.NAMESPACE_QUEUE.name for each in patches) else "admin"
        message += f", and its {relatives} to match." if len(patches) > 1 else "."
        amounts = format_amounts(dict(self.totals))
        return Step(self.code, message, actor, tuple(patches), queue=self.name, amounts=amounts)


@dataclass(frozen=True)
class RaiseLimit(_Raise):
    def turn(self, world: World) -> int:
        """Ancestors first, so that no queue is raised twice."""
        tree = world.state.queues
        return len(tree.path(self.name)) if self.name in tree.records else 0

    def implied(self, world: World) -> Iterator[Self]:
        tree = world.state.queues
        for queue in (tree.records[name] for name in tree.path(self.name)[1:]):
            if raised := tuple((name, total) for name, total in self.totals if _is_below(queue, name, total)):
                yield replace(
                    self,
                    name=queue.name,
                    totals=raised,
                    was=tuple((name, queue.capability.get(name, 0)) for name, _ in raised),
                )

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        """No queue's capability may be above an ancestor's."""
        tree, patches = world.state.queues, []
        if self.name not in tree.records:
            return None
        for queue in (tree.records[name] for name in reversed(tree.path(self.name))):
            if raised := {name: total for name, total in self.totals if _is_below(queue, name, total)}:
                patches.append(merge(queue.manifest, {"spec": {"capability": format_amounts(raised)}}))
        message = f"Raise the capability of queue {shown.name} {self._by(tree.records[self.name].capability)}"
        return shown._step(message, patches) if patches else None


@dataclass(frozen=True)
class RaiseGroupLimit(_Raise):
    group: LabelText = ""

    @property
    def target(self) -> Hashable:
        return type(self).__name__, self.name, self.group

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        queue = world.state.queues.records[self.name].manifest
        limits = json.loads(queue.metadata.annotations[LIMITS])
        limits[self.group] |= format_amounts(dict(self.totals))
        patch = merge(queue, {"metadata": {"annotations": {LIMITS: json.dumps(limits)}}})
        message = f"Raise the limit of queue {shown.name} in node group {shown.group} {self._by(dict(self.was))}"
        return shown._step(message, [patch])


@dataclass(frozen=True)
class RaiseUserLimit(_Raise):
    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        queue = world.state.queues.records[self.name]
        if isinstance(old := queue.user_capability, str) or not excess(dict(self.totals), old):
            return None
        limits = json.dumps(format_amounts(old | dict(self.totals)))
        patch = merge(queue.manifest, {"metadata": {"annotations": {USER_CAPABILITY: limits}}})
        return shown._step(f"Raise the limit for each user of queue {shown.name} {self._by(old)}", [patch])


@dataclass(frozen=True)
class RaiseDeserved(_Raise):
    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        """Children together may deserve no more than their parent."""
        tree, totals = world.state.queues, dict(self.totals)
        patches: list[Patch] = []
        for queue in (tree.records[name] for name in tree.path(self.name) if name in tree.records):
            if not (totals := {name: totals[name] for name in excess(totals, queue.deserved)}):
                break
            if any(total > queue.capability.get(name, total) for name, total in totals.items()):
                return None
            patches.insert(0, merge(queue.manifest, {"spec": {"deserved": format_amounts(totals)}}))
            siblings = total_of(each.deserved for each in tree.children(queue.parent) if each.name != queue.name)
            parent = tree.records.get(queue.parent)
            binding = [name for name in totals if parent and (parent.parent or name in parent.deserved)]
            totals = {name: totals[name] + siblings.get(name, 0) for name in binding}
        if not patches:
            return None
        return shown._step(
            f"Raise the deserved share of queue {shown.name} {self._by(tree.records[self.name].deserved)}", patches
        )


@dataclass(frozen=True)
class LowerGuarantee(_Raise):
    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        tree = world.state.queues
        queue = tree.records[self.name]
        if not excess(queue.guarantee, queue.guarantee | dict(self.totals)):
            return None
        patches = list(_lowering(tree, queue, dict(self.totals)))
        message = f"Lower the guarantee of queue {shown.name} {self._by(queue.guarantee)}"
        return shown._step(message, patches, "descendants'")


def _lowering(tree: QueueTree, queue: QueueRecord, totals: Amounts) -> Iterator[Patch]:
    """Children together may be guaranteed no more than their parent, so they go first, the idle ones before all."""
    below = (each for each in tree.children(queue.name) if each.name not in tree.path(queue.name))
    children = sorted(below, key=lambda each: (bool(tree.total(each.name).allocated), each.name))
    promised = total_of(each.guarantee for each in children)
    over = excess({name: promised.get(name, 0) for name in totals}, totals)
    for child in children:
        if cut := {name: min(amount, has) for name, amount in over.items() if (has := child.guarantee.get(name))}:
            yield from _lowering(tree, child, {name: child.guarantee[name] - amount for name, amount in cut.items()})
            over = excess(over, cut)
    yield merge(queue.manifest, {"spec": {"guarantee": {"resource": format_amounts(totals)}}})


@dataclass(frozen=True)
class RaiseResourceQuota(_Raise):
    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        quota, obj = (
            world.state.policies.quotas[job.namespace][self.name],
            world.get(kinds.RESOURCE_QUOTA, f"{job.namespace}/{self.name}"),
        )
        if not (obj and excess(dict(self.totals), quota.hard)):
            return None
        patch = merge(obj, {"spec": {"hard": format_amounts(dict(self.totals))}})
        return Step(self.code, f"Raise ResourceQuota {self.name} {self._by(quota.hard)}.", "admin", (patch,))


@dataclass(frozen=True)
class OpenQueue(Change):
    queue: QueueName

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        patches = list(self._patches(world))
        actor: Actor = "tenant-owner" if all(each.namespace for each in patches) else "admin"
        return (
            Step(self.code, f"Open queue {shown.queue}.", actor, tuple(patches), queue=shown.queue) if patches else None
        )

    def _patches(self, world: World) -> Iterator[Patch]:
        tree = world.state.queues
        for name in reversed(tree.path(self.queue)):
            if tree.records[name].state != "Open":
                yield merge(
                    tree.records[name].manifest, {"spec" if is_namespaced(name) else "status": {"state": "Open"}}
                )


@dataclass(frozen=True)
class CreateQueue(Change):
    queue: QueueName

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        manifest = {
            "apiVersion": kinds.SCHEDULING,
            "kind": kinds.QUEUE.name,
            "metadata": {"name": self.queue},
            "spec": {},
        }
        patch = Patch(kinds.QUEUE.name, "", self.queue, create=manifest)
        return Step(self.code, f"Create queue {shown.queue}.", "admin", (patch,), queue=shown.queue)


def _is_below(queue: QueueRecord, resource: str, total: int) -> bool:
    """A queue that lists a device class has none of the dimensions of it that it leaves out."""
    _, is_dimension, name = resource.partition(f".{DEVICE_CLASS}")
    lists_class = is_dimension and any(key.endswith(DEVICE_CLASS + name) for key in queue.capability)
    return queue.capability.get(resource, 0 if lists_class else total) < total
