from collections import Counter

from scheduler.framework.plugin import OrderKey, Plugin
from scheduler.reasons import Reason
from scheduler.reasons.gang import TooFewPods
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status


class Gang(Plugin[None]):
    """A job's minimum is placed whole or not at all, and before any job's extra pods."""

    name = "gang"

    def keeps_gangs_whole(self) -> bool:
        return True

    def job_order(self, job: Job) -> OrderKey:
        return (job.has_minimum,)

    def invalid(self, job: Job) -> Reason | None:
        pending = job.tasks[Status.PENDING]
        if (short := job.missing_pods() - len(pending)) > 0:
            return TooFewPods(have=job.min_member - short, need=job.min_member)
        if missing := job.missing_roles():
            offered = Counter(task.role for task in pending.values())
            for role, count in missing.items():
                if (short := count - offered[role]) > 0:
                    return TooFewPods(have=job.min_roles[role] - short, need=job.min_roles[role], role=role)
        return None
