from fractions import Fraction
from functools import cached_property

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Admission, Counting, Vote
from scheduler.manifests.amounts import Amounts, add_to, on_nodes
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.queue import ClusterOvercommitted, Shortfall
from scheduler.state.jobs import Job


class Overcommit(Plugin[float], Admission):
    """Admits work up to a multiple of what the cluster has, so that few pods are made only to wait."""

    name = "overcommit"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> float:
        return arguments.number("overcommit-factor", 1.2, least=1)

    def may_enqueue(self, job: Job) -> Vote | Reason:
        if self.session.counting is not Counting.ALL:
            return Vote.PERMIT
        needs, inqueue = on_nodes(job.still_needs()), self._inqueue
        used = self.session.cluster_used
        sums = (
            Shortfall(
                name, needs[name], self._limits.get(name, 0), used.get(name, 0), inqueue.get(name, 0), 0, "factor"
            )
            for name in sorted(needs, key=scarcest_first)
        )
        shortfalls = tuple(each for each in sums if each.needs > each.free)
        return ClusterOvercommitted(shortfalls, self.settings) if shortfalls else Vote.PERMIT

    def enqueued(self, job: Job) -> None:
        if "_inqueue" in vars(self):
            add_to(self._inqueue, job.usage().inqueue)

    @cached_property
    def _inqueue(self) -> Amounts:
        return self.state.queues.all_usage().inqueue

    @cached_property
    def _limits(self) -> Amounts:
        factor = Fraction(str(self.settings))
        return {resource: int(amount * factor) for resource, amount in self.session.cluster_total.items()}
