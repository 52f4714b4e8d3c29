"""The four actions that evict for a waiting job."""

import math
from collections.abc import Sequence
from typing import ClassVar

from scheduler.eviction.claims import Claims
from scheduler.eviction.idle import IDLE_RULES
from scheduler.eviction.reprieve import reprieve_among_claims
from scheduler.eviction.stock import VictimRules
from scheduler.framework.arguments import Arguments
from scheduler.framework.line import Line
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status
from scheduler.times.limits import LimitBook

#: Binds wait for the session's end. So once its claims have weighed this many pods, the rest go to the next session.
#: Each later action may still weigh as many, for the jobs that no action before it could have served.
MOST_WEIGHED = 10_000


class Evicting(Action):
    reclaims: ClassVar[bool]

    def __init__(self, arguments: Arguments) -> None:
        super().__init__(arguments)
        self.rules = VictimRules(self.reclaims, by_gang=False)

    def run(self, session: Session) -> None:
        # A job for which room was cleared gets its start, which this session could still take back. The next follows.
        if any(task.fresh and task.nominated for job in session.nominated for task in job.tasks[Status.BOUND].values()):
            return
        actions = [each for each in session.config.actions if isinstance(each, Evicting)]
        limits = session.state.book(LimitBook)
        if self is actions[0] and session.jobs and limits.idle_jobs():
            on_idle = Claims(session, IDLE_RULES)
            for action in actions:
                action._serve(session, on_idle)
        cut_short: list[tuple[Evicting, Claims]] = []
        if session.victims_weighed >= MOST_WEIGHED:
            cut_short = [(each, Claims(session, each.rules)) for each in actions[: actions.index(self)]]
            cut_short += [(self, Claims(session, IDLE_RULES))] if limits.idle_jobs() else []
        self._serve(session, Claims(session, self.rules), cut_short)
        if self is not actions[-1]:
            return
        # Every job has had its turn with each action. Now come claims that need two, and then pods above a minimum.
        reclaim = next((each for each in actions if each.reclaims), None)
        for action in actions:
            if reclaim and not action.reclaims:
                action._serve(session, Claims(session, reclaim.rules, action.rules))
        for action in actions:
            action._serve(session, Claims(session, action.rules._replace(for_extras=True)), for_extras=True)
        reprieve_among_claims(session)

    def _serve(
        self,
        session: Session,
        claims: Claims,
        cut_short: Sequence[tuple["Evicting", Claims]] = (),
        *,
        for_extras: bool = False,
    ) -> None:
        state = session.state
        take, wants = (claims.take_more, _has_extras) if for_extras else (claims.take_room, _lacks_minimum)
        jobs = [job for job in session.jobs if wants(session, job) and self.serves(job) and session.starves(job)]
        first = {queue: _first_to_come(state, queue) for queue in {job.queue for job in jobs}}
        due = [job for job in jobs if state.priority_of(job) >= first[job.queue]]
        session.has_deferred |= len(due) < len(jobs)
        most = MOST_WEIGHED + (session.victims_weighed if cut_short else 0)
        if session.victims_weighed >= most:
            return
        for action, earlier in cut_short:
            due = [job for job in due if not action.serves(job) or earlier.is_ruled_out(job)]
        if not for_extras and all(map(claims.is_ruled_out, due)):
            # Nothing can move, so the order does not matter. They are only told what is in their way.
            for job in due:
                take(job)
            return
        # What a broken gang holds is wasted until it is whole, so it goes first.
        for is_broken in (True, False):
            line = Line(session, (job for job in due if job.is_broken == is_broken))
            while line and session.victims_weighed < most:
                if wants(session, job := line.pop()):
                    take(job)

    def serves(self, job: Job) -> bool:
        return True


class Preempt(Evicting):
    """Takes pods of lesser jobs in the job's own queue."""

    name = "preempt"
    reclaims = False

    def serves(self, job: Job) -> bool:
        return job.group is not None and job.group.spec.network_topology is None


class Reclaim(Evicting):
    """Takes pods of queues that have more than their share."""

    name = "reclaim"
    reclaims = True


class _ByGang(Evicting):
    def __init__(self, arguments: Arguments) -> None:
        super().__init__(arguments)
        self.rules = VictimRules(self.reclaims, by_gang=True, may_break_gangs=arguments.flag("allowWholeBundle", True))


class GangPreempt(_ByGang):
    name = "gangpreempt"
    reclaims = False


class GangReclaim(_ByGang):
    name = "gangreclaim"
    reclaims = True


def _first_to_come(state: State, queue: str) -> float:
    """The highest priority among the Jobs whose pods are on their way. It would take what a lesser job had cleared."""
    starting = state.charges.starting.get(queue, {}).values()
    return max((state.priority_of(job) for job in starting if job.templates and job.awaits_pods), default=-math.inf)


def _lacks_minimum(session: Session, job: Job) -> bool:
    return not job.has_minimum and _is_ready_to_go(session, job)


def _has_extras(session: Session, job: Job) -> bool:
    runs = job.ready >= max(1, job.min_member) and job.has_minimum
    return runs and _is_ready_to_go(session, job)


def _is_ready_to_go(session: Session, job: Job) -> bool:
    stands_aside = job in session.unplaceable or job in session.draining or job in session.held_back
    stands_aside |= job in session.woken
    return job.admitted and bool(job.tasks[Status.PENDING]) and not stands_aside and not session.invalid(job)
