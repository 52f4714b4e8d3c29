from collections.abc import Sequence
from functools import cached_property

from scheduler.framework.claim import Claim, Offer
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Evictions, Ordering, OrderKey
from scheduler.manifests import names
from scheduler.manifests.amounts import Amounts, dominant_share, excess, total_of
from scheduler.state.jobs import Job
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.tasks import Task, requests_of

#: Shares closer than this are equal.
TOLERANCE = 1e-6
#: A place in the tree that the queues' annotations describe, and its weight.
Branch = tuple[tuple[str, ...], float]


class Drf(Plugin[None], Ordering, Evictions):
    """The job with the lowest share of the resource that it uses most goes first. With hierarchy, so do queues."""

    name = "drf"
    reads = Reads()
    job_order_rule = "it holds a smaller share of the cluster"

    def job_order(self, job: Job) -> OrderKey:
        return (dominant_share(job.allocated, self.session.cluster_total),)

    def queue_order(self, queue: QueueRecord) -> OrderKey:
        if "enableHierarchy" not in self.switches:
            return ()
        return tuple((self._share(branch, {}, self._unspent), branch[0]) for branch in self._branches[queue.name])

    def preemptable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        job, total = self.state.jobs[victims[0].job], self.session.cluster_total
        left = excess(job.allocated, requests_of(task for task in (*victims, *beside) if task.job == job.key))
        fair = dominant_share(claim.goal, total) <= dominant_share(left, total) + TOLERANCE
        return Offer.JUST if fair else Offer.DECLINE

    def reclaimable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        if "enableHierarchy" not in self.switches:
            return Offer.ABSTAIN
        jobs, total = self.state.jobs, self.session.cluster_total
        paths = zip(self._branches[claim.job.queue], self._branches[jobs[victims[0].job].queue], strict=False)
        for own, theirs in paths:
            if own[0] != theirs[0]:
                members = self._members[theirs[0]]
                going = requests_of(task for task in (*victims, *beside) if jobs[task.job].queue in members)
                after = self._share(own, excess(claim.goal, claim.job.allocated), total)
                left = self._share(theirs, {name: -amount for name, amount in going.items()}, total)
                return Offer.JUST if after <= left + TOLERANCE else Offer.DECLINE
        return Offer.DECLINE

    def _share(self, branch: Branch, change: Amounts, of: Amounts) -> float:
        place, weight = branch
        allocated = (self.state.queues.own(queue).allocated for queue in self._members[place])
        return dominant_share(total_of((*allocated, change)), of) / weight

    @cached_property
    def _unspent(self) -> Amounts:
        """A resource that has run out is left aside, or those who hold it would starve their siblings of all others."""
        total, used = self.session.cluster_total, self.session.cluster_used
        return {name: total[name] for name in excess(total, used)} or total

    @cached_property
    def _branches(self) -> dict[str, tuple[Branch, ...]]:
        queues = self.state.queues
        return self.session.memo.get(
            "drf branches", None, queues.epoch, lambda: {key: _branches(each) for key, each in queues.records.items()}
        )

    @cached_property
    def _members(self) -> dict[tuple[str, ...], set[str]]:
        members: dict[tuple[str, ...], set[str]] = {}
        for queue, branches in self._branches.items():
            for place, _ in branches:
                members.setdefault(place, set()).add(queue)
        return members


def _branches(queue: QueueRecord) -> tuple[Branch, ...]:
    """From below the root down to the queue. One without usable annotations hangs from the root, with weight 1."""
    annotations = queue.manifest.metadata.annotations
    path = annotations.get(names.HIERARCHY, "").split("/")[:32]
    try:
        weights = [float(each) for each in annotations.get(names.HIERARCHY_WEIGHTS, "").split("/")[:32]]
    except ValueError:
        weights = []
    if len(path) < 2 or len(weights) != len(path) or not all(0 < each < 1e9 for each in weights):
        path, weights = [names.ROOT_QUEUE, queue.name], [1.0, 1.0]
    return tuple((tuple(path[1 : depth + 1]), weights[depth]) for depth in range(1, len(path)))
