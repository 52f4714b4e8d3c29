from collections import Counter
from collections.abc import Collection, Sequence

from scheduler.framework.claim import Claim, Offer
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Admission, Evictions, Ordering, OrderKey, Vote
from scheduler.reasons import Reason
from scheduler.reasons.gang import TooFewPods, TooFewSubgroups
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task


class Gang(Plugin[None], Ordering, Admission, Evictions):
    """A job's minimum is placed whole or not at all, and before any job's extra pods."""

    name = "gang"
    reads = Reads()

    def keeps_gangs_whole(self) -> bool:
        return True

    def job_order(self, job: Job) -> OrderKey:
        return (job.has_minimum,)

    def may_reserve(self, job: Job) -> Vote:
        return Vote.REJECT

    def starves(self, job: Job) -> bool:
        return not job.has_minimum

    def preemptable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        job = self.state.jobs[victims[0].job]
        return Offer.OFFER if job.can_spare([*victims, *beside]) else Offer.DECLINE

    reclaimable = preemptable

    def invalid(self, job: Job) -> Reason | None:
        if job.has_minimum:
            return None
        subgroups = job.subgroups
        for number, missing in subgroups.missing().items():
            offered = sum(s.number == number and s.missing > 0 and not s.lacks_pods for s in subgroups.all.values())
            if offered < missing:
                policy = subgroups.policies[number]
                return TooFewSubgroups(policy.name, policy.min_sub_groups - missing + offered, policy.min_sub_groups)
        usable: Collection[Task] = job.tasks[Status.PENDING].values()
        if subgroups.policies:
            usable = [task for task in usable if not ((own := subgroups.of_task.get(task)) and own.lacks_pods)]
        if (short := job.missing_pods() - len(usable)) > 0:
            return TooFewPods(have=job.min_member - short, need=job.min_member)
        if roles := job.missing_roles():
            by_role = Counter(task.role for task in usable)
            for role, count in roles.items():
                if (short := count - by_role[role]) > 0:
                    return TooFewPods(have=job.min_roles[role] - short, need=job.min_roles[role], role=role)
        return None
