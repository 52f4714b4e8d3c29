from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from scheduler.framework.arguments import Arguments
from scheduler.framework.claim import Claim, Offer
from scheduler.framework.plugin import Reads
from scheduler.framework.stages import Evictions, Ordering, OrderKey
from scheduler.manifests.amounts import DEVICE_CLASS, Amounts, Measured, dominant_share, excess, is_gpu, total_of
from scheduler.manifests.gpus import folded, is_model
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.plugins.shares.limited import Limited
from scheduler.plugins.shares.owed import Entitlement, borrows, contested, entitlement, must_give
from scheduler.queues.references import is_namespaced
from scheduler.reasons import Reason
from scheduler.reasons.access import QueueNotReady
from scheduler.reasons.queue import Shortfall
from scheduler.state.jobs import Job
from scheduler.state.queues.limits import Level
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task, held_by


class CapacitySettings(NamedTuple):
    ancestor_reclaim_level: int
    #: A resource whose name has this in it is not limited.
    unlimited: str | None


class Capacity(Limited[CapacitySettings], Ordering, Evictions):
    """A queue may grow to its real capability, and take back what it deserves."""

    name = "capacity"
    reads = Reads()
    nests_queues = True

    @classmethod
    def read_settings(cls, arguments: Arguments) -> CapacitySettings:
        devices = arguments.flag("capacity.DynamicResourceAllocationEnable", True)
        dimensions = arguments.flag("capacity.DRAConsumableCapacityEnable", True)
        unlimited = DEVICE_CLASS if not devices else None if dimensions else f".{DEVICE_CLASS}"
        return CapacitySettings(arguments.integer("ancestorReclaimLevel", 0), unlimited)

    def bars(self, job: Job) -> Reason | None:
        if (bar := super().bars(job)) or "enableHierarchy" not in self.switches:
            return bar
        tree = self.state.queues
        top = tree.records[tree.path(job.queue)[-1]]
        if top.parent in tree.records:
            return QueueNotReady(job.queue, "HierarchyCycle", f"Its parents form a cycle through {top.name}.")
        if top.parent not in ("", ROOT_QUEUE):
            return QueueNotReady(job.queue, "ParentNotFound", f"The parent of {top.name}, {top.parent}, was not found.")
        for child in tree.children(job.queue):
            if is_namespaced(child.name) == is_namespaced(job.queue):
                return QueueNotReady(job.queue, "NotALeaf", "It has child queues; submit the job to one of those.")
        return None

    def queue_order(self, queue: QueueRecord) -> OrderKey:
        """A NamespaceQueue's priority counts only beside its siblings, since its namespace sets it."""
        records = self.state.queues.records
        levels = self.levels.of_jobs_in(queue.name)
        in_cluster = next((records[each.queue] for each in levels if not is_namespaced(each.queue)), queue)
        keys = []
        for level in reversed(levels):
            manifest = records[level.queue].manifest
            priority = manifest.spec.priority if is_namespaced(level.queue) else 0
            held = self._allocated(level)
            # Queues that deserve nothing take turns by their share of the cluster.
            of_all = 0.0 if level.deserved else dominant_share(held, self.session.cluster_total)
            key = -priority, self._share(level, held), not level.deserved, of_all
            keys.append(key if level is levels[0] else (*key, level.queue))
        return -in_cluster.manifest.spec.priority, *keys

    def queue_deserved(self, queue: QueueRecord) -> Amounts:
        return self.levels.of_queue(queue.name).deserved

    def distance(self, queue: str, other: str) -> int:
        return len(self._apart(queue, other))

    def entitles(self, claim: Claim, against: str = "") -> bool:
        entitling = self._entitling(claim)
        return any(each in entitling for each in self._apart(claim.job.queue, against)) if against else bool(entitling)

    def lends(self, queue: str, shape: Shape, to: str = "") -> bool:
        deciding = self._in_reach(queue)
        levels = [each for each in self._apart(queue, to) if each in deciding] if to else deciding[:1]
        return all(self._borrows(level, shape) for level in levels)

    def _borrows(self, level: Level, shape: Shape) -> bool:
        held, resources = self._as_counted(level, self._allocated(level)), list(shape.request)
        if self.state.gpus.may_hold(shape):
            resources += (key for key in held if is_gpu(key) or is_model(key))
        return borrows(held, level.deserved, resources)

    def reclaimable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        queue = self.state.jobs[victims[0].job].queue
        if (sides := self._sides.get((claim, queue))) is None:
            entitling = self._entitling(claim)
            own = [each for each in self._apart(claim.job.queue, queue) if each in entitling]
            sides = self._sides[claim, queue] = own, self._apart(queue, claim.job.queue), self._in_reach(queue)
        own, theirs, deciding = sides
        if not own:
            return Offer.VETO
        going, tree, others = held_by(victims), self.state.queues, self._by_level(beside, theirs)
        for level in theirs:
            held = level.usage(tree).allocated
            if level in others:
                held = excess(held, held_by(others[level]))
            for each in own:
                if self._gives(claim, each, level, held, going, decides=level in deciding):
                    break
            else:
                return Offer.VETO
        return Offer.JUST

    def _shortfalls(self, level: Level, asked: Amounts, admitting: bool) -> tuple[Shortfall, ...]:
        if unlimited := self.settings.unlimited:
            asked = {name: amount for name, amount in asked.items() if unlimited not in name}
        return super()._shortfalls(level, asked, admitting)

    def _gives(self, claim: Claim, own: Level, theirs: Level, held: Amounts, going: Amounts, *, decides: bool) -> bool:
        after, owed = self._entitling(claim)[own]
        has: Measured = held
        loses: Measured = going
        if claim.model_key or self.state.gpus.has_parts:
            has, loses = self._as_counted(theirs, held), self._judged_by(theirs, going, claim)
        devices = contested(claim, owed, theirs.deserved, loses)
        if theirs.guarantee:
            left = self._as_counted(theirs, excess(held, going))
            kept = [*devices, *(key for key in going if is_model(key))] if devices else loses
            if any(left.get(name, 0) < theirs.guarantee.get(name, 0) for name in kept):
                return False
        if not decides:
            return True
        if not must_give(owed, has, theirs.deserved, loses, devices):
            return False
        # Two queues that are each within their share in one resource and over it in another could evict each other
        # for ever. Then only the one with the smaller share takes.
        is_mutual = not devices and any(n in going and held[n] <= theirs.deserved.get(n, 0) for n in owed.beyond)
        return not is_mutual or self._share(own, after) < self._share(theirs, held)

    def _entitling(self, claim: Claim) -> dict[Level, tuple[Amounts, Entitlement]]:
        """The levels whose share covers the claim, with what each would then hold."""
        if claim not in self._claims:
            found = self._claims[claim] = {}
            for level in self._in_reach(claim.job.queue):
                after = total_of((excess(self._allocated(level), claim.gives), claim.asked))
                if owed := entitlement(
                    claim, self._judged_by(level, claim.asked, claim), self._as_counted(level, after), level.deserved
                ):
                    found[level] = after, owed
        return self._claims[claim]

    @cached_property
    def _claims(self) -> dict[Claim, dict[Level, tuple[Amounts, Entitlement]]]:
        return {}

    @cached_property
    def _sides(self) -> dict[tuple[Claim, str], tuple[list[Level], list[Level], tuple[Level, ...]]]:
        """For a claim on a queue: the claimant's entitled levels, the queue's levels, and those of them that decide."""
        return {}

    def _in_reach(self, queue: str) -> tuple[Level, ...]:
        """The levels whose shares count: the queue's own, and `ancestorReclaimLevel` above it."""
        levels = self.levels.of_jobs_in(queue)
        return levels[: sum(each.queue == queue for each in levels) + self.settings.ancestor_reclaim_level]

    def _apart(self, queue: str, other: str) -> list[Level]:
        shared = self.levels.of_jobs_in(other)
        return [each for each in self.levels.of_jobs_in(queue) if each not in shared]

    def _by_level(self, tasks: Sequence[Task], levels: list[Level]) -> dict[Level, list[Task]]:
        """The tasks that count at each of the levels. The last of those is above the others."""
        found: dict[Level, list[Task]] = {}
        jobs, levels_of = self.state.jobs, self.levels.of_jobs_in
        for task in tasks if levels else ():
            if levels[-1] in (charged := levels_of(jobs[task.job].queue)):
                for level in charged:
                    found.setdefault(level, []).append(task)
        return found

    def _allocated(self, level: Level) -> Amounts:
        return level.usage(self.state.queues).allocated

    def _share(self, level: Level, held: Amounts) -> float:
        return dominant_share(self._as_counted(level, held), level.deserved) if level.deserved else 1.0

    def _as_counted(self, level: Level, amounts: Amounts) -> Measured:
        return folded(amounts, level.named) if self.state.gpus.has_parts else amounts

    def _judged_by(self, level: Level, amounts: Amounts, claim: Claim) -> Measured:
        """Where a queue has a share of the claim's model, that decides in the place of its share of all GPUs."""
        counted = self._as_counted(level, amounts)
        if claim.model_key not in amounts or claim.model_key not in level.deserved:
            return counted
        return {key: amount for key, amount in counted.items() if not is_gpu(key)}
