import math

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Admission, Ordering, OrderKey, Vote
from scheduler.manifests.duration import parse_duration
from scheduler.state.jobs import Job

WAITING_TIME = "sla-waiting-time"


def _own_waiting_time(_: float | None, job: Job) -> str | None:
    annotations = job.group.metadata.annotations if job.group else {}
    return annotations.get(WAITING_TIME) or annotations.get(f"volcano.sh/{WAITING_TIME}")


class Sla(Plugin[float | None], Ordering, Admission):
    """The earliest deadline goes first. An overdue job is admitted, and has room kept for it."""

    name = "sla"
    reads = Reads(job=_own_waiting_time)
    job_order_rule = "its waiting deadline is sooner"

    @classmethod
    def read_settings(cls, arguments: Arguments) -> float | None:
        return arguments.duration(WAITING_TIME, None)

    def job_order(self, job: Job) -> OrderKey:
        return (self._deadline(job),)

    def may_enqueue(self, job: Job) -> Vote:
        deadline = self._deadline(job)
        if self.session.now >= deadline:
            return Vote.PERMIT
        if deadline < math.inf:
            self.session.wake_by(deadline)
        return Vote.ABSTAIN

    may_reserve = may_enqueue

    def _deadline(self, job: Job) -> float:
        """An annotation that is no positive duration counts as absent."""
        own = _own_waiting_time(self.settings, job)
        try:
            waiting = parse_duration(own) if own else None
        except ValueError:
            waiting = None
        return job.created + (waiting or self.settings or math.inf)
