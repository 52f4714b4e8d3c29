"""Jobs that have left their GPUs idle for their queue's timeout give way to any job that needs the room."""

from collections.abc import Hashable, Sequence

from scheduler.eviction.stock import VictimRules
from scheduler.eviction.victims import Victims
from scheduler.framework.bundles import Bundle, Rank
from scheduler.manifests.duration import short_duration
from scheduler.manifests.names import PREEMPTION
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task
from scheduler.times.limits import LimitBook

IDLE_RULES = VictimRules(reclaims=False, by_gang=True, only_idle=True)


class IdleVictims(Victims):
    """Neither shares nor priorities speak for them. Nor do their owner's shields, which are there to guard work."""

    def why(self, bundle: Bundle) -> tuple[str, str]:
        timeout = self._state.book(LimitBook).policy_of(self._state.jobs[bundle.tasks[0].job].queue).idle_timeout
        return PREEMPTION, f"Its GPUs were idle for {short_duration(timeout or 0)}, and another job needs their room."

    def _kind_of(self, job: Job) -> Hashable:
        return job

    def _bundle(self, job: Job, task: Task, beside: Sequence[Task], exact: bool) -> Bundle | None:
        tasks = self._with_its_gang(job, task, beside)
        going = set(tasks)
        beside = [each for each in beside if each not in going]
        if job is self._claim.job or (exact and self._stock.are_protected(tasks, beside)):
            return None
        return Bundle(tasks, Rank(), is_whole=not job.can_spare([*tasks, *beside]))
