from collections.abc import Sequence
from functools import cached_property

from scheduler.framework.claim import Claim, Offer
from scheduler.framework.plugin import Reads
from scheduler.framework.stages import Evictions, Ordering, OrderKey
from scheduler.manifests.amounts import PODS, Amounts, add_to, dominant_share, excess, larger_of
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.plugins.shares.limited import Limited
from scheduler.plugins.shares.owed import Entitlement, contested
from scheduler.queues.filling import Claimant, fill
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.queue import QueueLimit, Shortfall
from scheduler.state.jobs import Job
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task, requests_of


class Proportion(Limited[None], Ordering, Evictions):
    """Queues with jobs split the cluster by weight. What one does not want is split again."""

    name = "proportion"
    reads = Reads()

    def weighs_demand(self) -> bool:
        return True

    def queue_order(self, queue: QueueRecord) -> OrderKey:
        allocated = self.state.queues.own(queue.name).allocated
        return -queue.manifest.spec.priority, dominant_share(allocated, self._deserved.get(queue.name, {}))

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        over_share = self._over_share(job.queue, asked) if self.session.soft_limits else None
        return super().queue_limits(job, asked) or over_share

    def queue_deserved(self, queue: QueueRecord) -> Amounts:
        return self._deserved.get(queue.name, {})

    def entitles(self, claim: Claim, against: str = "") -> bool:
        return not self._over_share(claim.job.queue, excess(claim.asked, claim.gives))

    def lends(self, queue: str, shape: Shape, to: str = "") -> bool:
        held, deserved = self.state.queues.own(queue).allocated, self._deserved.get(queue, {})
        return any(held.get(name, 0) > deserved[name] for name in shape.request if name in deserved)

    def reclaimable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        jobs = self.state.jobs
        queue = jobs[victims[0].job].queue
        held = dict(self.state.queues.own(queue).allocated)
        add_to(held, requests_of(task for task in beside if jobs[task.job].queue == queue), -1)
        going, deserved = requests_of(victims), self._deserved.get(queue, {})
        guarantee = self.state.queues.records[queue].guarantee
        judged = contested(claim, Entitlement(claim.lack.short, frozenset()), deserved, going)
        judged = judged or [name for name in going if name in claim.lack.short] or list(going)
        over = [name for name in judged if name in deserved and held[name] > deserved[name]]
        keeps_guarantee = all(held[name] - going[name] >= guarantee.get(name, 0) for name in over)
        return Offer.JUST if over and keeps_guarantee else Offer.VETO

    def _over_share(self, queue: str, asked: Amounts) -> Reason | None:
        deserved, allocated = self._deserved.get(queue, {}), self.state.queues.own(queue).allocated
        shortfalls = tuple(
            Shortfall(name, asked[name], deserved[name], allocated.get(name, 0), limited_by="share")
            for name in sorted(asked, key=scarcest_first)
            if name in deserved and asked[name] + allocated.get(name, 0) > deserved[name]
        )
        return QueueLimit(shortfalls, queue) if shortfalls else None

    @cached_property
    def _deserved(self) -> dict[str, Amounts]:
        tree = self.state.queues
        wanted = {
            key: dict(tree.own(key).allocated) for key in sorted(self.state.charges.holders) if key in tree.records
        }
        for job in self.state.waiting_jobs():
            if job.queue in tree.records and not job.hopeless and tree.records[job.queue].state == "Open":
                add_to(
                    wanted.setdefault(job.queue, {}), larger_of(job.unbound, job.usage().inqueue or job.usage().pending)
                )
        deserved: dict[str, Amounts] = {key: {} for key in wanted}
        for resource, total in self.session.cluster_total.items():
            if resource != PODS:
                demands = {key: self._demand(tree.records[key], resource, each) for key, each in wanted.items()}
                for key, amount in fill(total, demands).items():
                    deserved[key][resource] = amount
        return deserved

    def _demand(self, queue: QueueRecord, resource: str, wanted: Amounts) -> Claimant:
        weight = queue.manifest.spec.weight if isinstance(queue.manifest, Queue) else 1
        most = min(wanted.get(resource, 0), self.levels.of_queue(queue.name).limit(resource).amount)
        return Claimant(most, weight, queue.guarantee.get(resource, 0))
