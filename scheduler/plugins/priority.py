from collections.abc import Sequence

from scheduler.framework.claim import Claim, Offer
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Evictions, Ordering, OrderKey
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task


class Priority(Plugin[None], Ordering, Evictions):
    """Higher priorities go first, among jobs and among a job's pods."""

    name = "priority"
    reads = Reads()
    job_order_rule = "it has a higher priority"

    def job_order(self, job: Job) -> OrderKey:
        return (-self.state.priority_of(job),)

    def task_order(self, task: Task) -> OrderKey:
        return (-task.priority,)

    def starves(self, job: Job) -> bool:
        return True

    def preemptable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        job = self.state.jobs[victims[0].job]
        lower = job is claim.job or self.state.priority_of(job) < self.state.priority_of(claim.job)
        return Offer.JUST if lower else Offer.DECLINE
