"""Taking room for a job: all of its minimum, from no more victims than it needs, or nothing."""

from collections.abc import Hashable, Sequence

from scheduler.eviction.clearing import Clearing
from scheduler.eviction.reprieve import keep_room, reprieve
from scheduler.eviction.stock import Stock
from scheduler.eviction.victims import VictimRules, Victims, stock_for
from scheduler.framework.claim import Claim
from scheduler.framework.session import Session
from scheduler.framework.site import SOON, Site
from scheduler.manifests.amounts import Amounts, excess, total_of
from scheduler.placement.bounds import batches_of, needs_of
from scheduler.placement.gang import pending_in_order, wanted_tasks
from scheduler.placement.holds import release
from scheduler.placement.jobs import place_minimum
from scheduler.reasons import Reason
from scheduler.reasons.queue import ClusterOvercommitted, QueueLimit
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status, requests_of

NEVER = "Never"


def claim_of(job: Job, asked: Amounts, reclaims: bool) -> Claim:
    return Claim(job, asked, total_of((job.allocated, asked)), reclaims)


class Claims:
    """One action's attempts. What one job could not get, a like job does not try for until something has changed."""

    def __init__(self, session: Session, rules: VictimRules) -> None:
        self._session, self._rules = session, rules
        self._failed: set[Hashable] = set()
        #: Those of the equivalence classes that counting could not rule out.
        self._tried: set[Hashable] = set()
        self._stocks: dict[Hashable, Stock] = {}

    def take_room(self, job: Job) -> None:
        """Pipelines the job's minimum, if it can."""
        session = self._session
        if not self._may_evict(job):
            return
        session.takings.append(0)
        if (like := session.classes.of_attempt(job)) in self._failed:
            if like in self._tried:
                session.tried.add(job)
            return
        with session.journal.statement() as statement:
            # A stock counts the room as it stands, so a job that gives room back cannot share one.
            gave_back = release(session, job)
            tasks = pending_in_order(session, job)
            wanted, batches = wanted_tasks(session, job, tasks), batches_of(tasks)
            if not wanted:
                return
            claim = self._claim(job, requests_of(wanted))
            stock = claim and (stock_for(session, job, self._rules) if gave_back else self._stock(job))
            is_worth_it = stock and stock.tasks and stock.could_hold(job, needs_of(session, job, batches))
            if not (claim and stock and is_worth_it and (clearing := self._clearing(claim, stock))):
                self._failed.add(like)
                return
            # A lower tier is worth no eviction if a higher one has room.
            if place_minimum(session, job, tasks, SOON) and place_minimum(
                session, job, tasks, Site(Room.FUTURE, clearing)
            ):
                self._failed.add(like)
                if job in session.tried:
                    self._tried.add(like)
                return
            taken = reprieve(session, job, clearing.taken())
            statement.commit()
        self._failed.clear()
        self._stocks.clear()
        session.victims_weighed += len(clearing.candidates)
        session.takings[-1] = sum(len(each.bundle.tasks) for each in taken)
        keep_room(session, job, taken)

    def would_admit(self, job: Job, refusals: Sequence[Reason]) -> bool:
        """Whether the job would be admitted without what it may evict, or pass in line."""
        session, asked, used = self._session, job.still_needs(), self._session.cluster_used
        like = session.classes.of_job(job)
        if like in self._failed or any(each.permanent for each in refusals):
            return False
        with session.journal.statement():
            if not self._rules.reclaims and self._pass_lesser_admissions(job):
                refusals = session.refusals_to_enqueue(job)
            claim = self._claim(job, asked) if refusals and self._may_evict(job) else None
            clearing = self._clearing(claim, self._stock(job)) if claim and self._could_ease(job, refusals[0]) else None
            while refusals and clearing and clearing.clear_quota(refusals[0]):
                session.cluster_used = excess(session.cluster_used, requests_of(clearing.last_taken))
                refusals = session.refusals_to_enqueue(job)
            session.cluster_used = used
        if refusals:
            self._failed.add(like)
        return not refusals

    def _pass_lesser_admissions(self, job: Job) -> bool:
        """Quota that is only promised to a lesser job is no obstacle, since the greater is placed first."""
        state = self._session.state
        priority = state.priority_of(job)
        holders = state.charges.holders.get(job.queue, {}).values()
        lesser = [each for each in holders if each.charged[1].inqueue and state.priority_of(each) < priority]
        for each in lesser if self._may_evict(job) else ():
            self._session.journal.set_hopeless(each, True)
        return bool(lesser)

    def _claim(self, job: Job, asked: Amounts) -> Claim | None:
        claim = claim_of(job, asked, self._rules.reclaims)
        return claim if not claim.reclaims or self._session.entitles(claim) else None

    def _stock(self, job: Job) -> Stock:
        key = None if self._rules.reclaims else (job.queue, self._session.state.priority_of(job))
        if key not in self._stocks:
            self._stocks[key] = stock_for(self._session, job, self._rules)
        return self._stocks[key]

    def _could_ease(self, job: Job, refusal: Reason) -> bool:
        shortfalls = refusal.shortfalls if isinstance(refusal, QueueLimit | ClusterOvercommitted) else ()
        return any(each.resource in self._stock(job).resources for each in shortfalls)

    def _clearing(self, claim: Claim, stock: Stock) -> Clearing | None:
        clearing = Clearing(self._session, claim, Victims(self._session, claim, self._rules, stock))
        return clearing if clearing.candidates else None

    def _may_evict(self, job: Job) -> bool:
        """Admission gives each pod its class's policy; the group's class stands in for pods that have none."""
        policies = {task.pod.spec.preemption_policy for task in job.tasks[Status.PENDING].values()}
        priority_class = self._session.state.class_of(job)
        return NEVER not in policies and not (priority_class and priority_class.preemption_policy == NEVER)
