"""The four actions that evict for a job that lacks its minimum. Extra pods never evict."""

from typing import ClassVar

from scheduler.eviction.claims import Claims
from scheduler.eviction.victims import VictimRules
from scheduler.framework.arguments import Arguments
from scheduler.framework.line import Line
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: Binds wait for the session's end. So once its claims have weighed this many pods, the rest go to the next session.
MOST_WEIGHED = 10_000


class Evicting(Action):
    reclaims: ClassVar[bool]

    def __init__(self, arguments: Arguments) -> None:
        super().__init__(arguments)
        self.rules = VictimRules(self.reclaims, by_gang=False)

    def run(self, session: Session) -> None:
        claims = Claims(session, self.rules)
        line = Line(session, (job for job in session.jobs if _starves(session, job) and self.serves(job)))
        while line and session.victims_weighed < MOST_WEIGHED:
            claims.take_room(line.pop())

    def serves(self, job: Job) -> bool:
        return True


class Preempt(Evicting):
    """Takes pods of lesser jobs in the job's own queue."""

    name = "preempt"
    reclaims = False

    def __init__(self, arguments: Arguments) -> None:
        super().__init__(arguments)
        # The node is always the one where the least harm is done, out of all of them.
        arguments.flag("enableTopologyAwarePreemption", False)
        for sampling in ("minCandidateNodesPercentage", "minCandidateNodesAbsolute", "maxCandidateNodesAbsolute"):
            arguments.integer(sampling, 0)
        arguments.integer("topologyAwarePreemptWorkerNum", 0)

    def serves(self, job: Job) -> bool:
        return job.group is not None and job.group.spec.network_topology is None


class Reclaim(Evicting):
    """Takes pods of queues that have more than their share."""

    name = "reclaim"
    reclaims = True


class _ByGang(Evicting):
    def __init__(self, arguments: Arguments) -> None:
        super().__init__(arguments)
        arguments.integer("maxDomains", 8, least=1)  # every domain is looked at
        self.rules = VictimRules(self.reclaims, by_gang=True, may_break_gangs=arguments.flag("allowWholeBundle", True))


class GangPreempt(_ByGang):
    name = "gangpreempt"
    reclaims = False


class GangReclaim(_ByGang):
    name = "gangreclaim"
    reclaims = True


def _starves(session: Session, job: Job) -> bool:
    if job in session.reserving:
        return True
    is_ready_to_go = job.admitted and bool(job.tasks[Status.PENDING]) and job not in session.unplaceable
    stands_aside = job in session.reservations or job in session.held_back
    return is_ready_to_go and not (job.has_minimum or stands_aside) and not session.invalid(job)
