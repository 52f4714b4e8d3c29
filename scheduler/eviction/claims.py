"""Taking room for a job: all of its minimum, from no more victims than it needs, or nothing."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from scheduler.eviction.clearing import Clearing, PresumedTooMuchError
from scheduler.eviction.idle import IdleVictims
from scheduler.eviction.lack import claim_of
from scheduler.eviction.mixed import MixedVictims
from scheduler.eviction.reprieve import keep_room, reprieve
from scheduler.eviction.stock import Stock, VictimRules, runs_on
from scheduler.eviction.victims import Victims
from scheduler.framework.bundles import Choice, Taken
from scheduler.framework.claim import Claim
from scheduler.framework.session import Session
from scheduler.framework.site import EMPTY, SOON, Site
from scheduler.manifests.amounts import Amounts, excess
from scheduler.manifests.gpus import measure
from scheduler.placement.bounds import Need, batches_of, needs_of, ruled_out, unbound_batches
from scheduler.placement.gang import lineup_of
from scheduler.placement.holds import hold_loosely, loose_holders, release
from scheduler.placement.jobs import place_extras, place_minimum
from scheduler.placement.lending import outranks
from scheduler.placement.models import admission_needs, charges_of, in_order, is_metered, models_of, on_model
from scheduler.placement.subgroups import needs_of_unit
from scheduler.placement.units import Unit
from scheduler.reasons import Reason
from scheduler.reasons.health import VictimsTooYoung
from scheduler.reasons.nodes import VictimsShielded
from scheduler.reasons.queue import ClusterOvercommitted, QueueLimit
from scheduler.state.cluster import State
from scheduler.state.jobs import Batch, Job
from scheduler.state.tasks import Status, requests_of

NEVER = "Never"
#: A claim for up to this many pods is worked out in two ways, and the one that does less harm is taken.
MOST_TRIED_TWICE = 64
#: In a stock of more pods, plugins are asked only about the victims that a claim comes to.
MOST_JUDGED = 1_000

#: Places a claim's pods at a site. Returns whether it has.
_Attempt = Callable[[Site], bool]
#: The claims that a job may make, each with where it would go.
_Claimed = list[tuple[Claim, Site]]


class _Way(NamedTuple):
    """One way to work a claim out."""

    claim: Claim
    site: Site
    clearing: Clearing


class Claims:
    """One action's attempts. What one job could not get, a like job does not try for until something has changed."""

    def __init__(self, session: Session, rules: VictimRules, in_own_queue: VictimRules | None = None) -> None:
        """With `in_own_queue`, a claim to other queues' pods takes lesser jobs of its own queue too."""
        self._session, self._rules, self._in_own_queue = session, rules, in_own_queue
        #: By class: whether counting could not rule such a job out, and what else it is told.
        self._failed: dict[Hashable, tuple[bool, Reason | None]] = {}
        self._stocks: dict[Hashable, Stock] = {}
        self._quota_shields: dict[Hashable, Reason | None] = {}

    def is_ruled_out(self, job: Job) -> bool:
        """Whether counting alone shows that `take_room` would get it nothing, as things stand."""
        if not self._may_claim(job):
            return True
        like = self._session.classes.of_attempt(job)
        return like in self._failed or not self._attempt(job, like, only_counts=True)

    def take_room(self, job: Job) -> None:
        """Pipelines the job's minimum, if it can."""
        session = self._session
        if not self._may_claim(job):
            return
        if not self._in_own_queue:
            session.takings.append(0)
        if (like := session.classes.of_attempt(job)) not in self._failed and self._attempt(job, like):
            return
        was_tried, shielded = self._failed[like]
        if was_tried:
            session.tried.add(job)
        self._tell(job, shielded)

    def _may_claim(self, job: Job) -> bool:
        return self._may_evict(job) and bool(not self._in_own_queue or self._own_stock(job))

    def _attempt(self, job: Job, like: Hashable, *, only_counts: bool = False) -> bool:
        """Whether it has taken room, or by counting might. A failure is noted for its class."""
        session = self._session
        session.give_way()
        if only_counts and job.tasks[Status.PIPELINED]:
            return True
        with session.journal.statement() as statement:
            # A stock counts the room as it stands, so a job that gives room back cannot share one.
            if gave_back := release(session, job):
                self._stocks.clear()
            _, _, _, batches, needs, _ = lineup_of(session, job)

            def place(site: Site) -> bool:
                # A lower tier is worth no eviction if a higher one has room.
                return not (place_minimum(session, job, SOON) and place_minimum(session, job, site))

            claims = self._claims(job, batches) if batches else []
            if self._could_hold(job, claims, needs):
                if only_counts:
                    return True
                if self._take(job, claims, sum(each.size for each in batches), place):
                    statement.commit()
                    return True
            shielded = self._shielded(job, claims, needs, place)
            self._failed[like] = job in session.tried, shielded
            if gave_back:
                self._stocks.clear()
        return False

    def take_more(self, job: Job) -> None:
        """Pipelines as many of the pods above its minimum as it may take room for."""
        session = self._session
        alike: dict[Hashable, list[Unit]] = {}
        for unit in lineup_of(session, job).units if self._may_evict(job) else ():
            if unit.is_due(job):
                alike.setdefault(unit.likeness, []).append(unit)
        for like in alike.values():
            # Its parent's share may cover more than its own, which is all that it can take from a sibling.
            if (most := self._most_owed(job, like)) and not self._take_for(job, like[:most]) and most > 1:
                self._take_for(job, like[:1])

    def could_take_room(self, job: Job) -> bool:
        """By counting, for a job that may have no pods yet."""
        if not self._may_evict(job):
            return False
        batches = unbound_batches(job, loosely=True)
        needs = needs_of(self._session, job, batches)
        asks = (admission_needs(self._session, job, model) for model in self._models(job, batches))
        is_owed = any(self._claim(job, asked, batches) for asked in asks)
        return is_owed and self._stock(job).could_hold(job, needs)

    def would_admit(self, job: Job, refusals: Sequence[Reason]) -> bool:
        """Whether the job would be admitted without what it may evict, or pass in line."""
        session, used = self._session, self._session.cluster_used
        like = session.classes.of_job(job), session.counting
        if like in self._failed or any(each.permanent for each in refusals) or not self._may_evict(job):
            return False
        with session.journal.statement():
            if not self._rules.reclaims and self._pass_lesser_admissions(job):
                refusals = session.refusals_to_enqueue(job)
            batches = unbound_batches(job, loosely=True)
            claim = self._claim(job, admission_needs(session, job), batches) if refusals else None
            clearing = self._clearing(claim, presumes=True) if claim and self._could_ease(job, refusals[0]) else None
            while refusals and clearing and clearing.clear_quota(refusals[0]):
                session.cluster_used = excess(session.cluster_used, requests_of(clearing.last_taken))
                refusals = session.refusals_to_enqueue(job)
            session.cluster_used = used
        if refusals:
            self._failed[like] = False, None
        return not refusals

    def shielded_quota(self, job: Job, refusals: Sequence[Reason]) -> Reason | None:
        """The shields in its own queue but for which `would_admit` would hold."""
        is_capped = any(isinstance(each, QueueLimit) and not each.more_nodes_would_help for each in refusals)
        if self._rules.reclaims or not is_capped or not (jobs := self._stock(job).shielded.get(job.queue)):
            return None
        if (like := self._session.classes.of_job(job)) not in self._quota_shields:
            would = self._past_shields.would_admit(job, refusals)
            self._quota_shields[like] = _shields_of(self._stock(job), jobs) if would else None
        return self._quota_shields[like]

    def _take_for(self, job: Job, units: Sequence[Unit]) -> bool:
        session, needs = self._session, needs_of_unit(units[0])

        def place(site: Site) -> bool:
            for each in (SOON, site):
                if left := [unit for unit in units if unit.is_due(job)]:
                    place_extras(session, job, left, each)
            return not all(unit.is_due(job) for unit in units)

        wanted = [task for unit in units for task in unit.tasks]
        claims = self._claims(job, batches_of(wanted))
        if self._could_hold(job, claims, needs) and self._take(job, claims, len(wanted), place):
            return True
        self._tell(job, self._shielded(job, claims, needs, place))
        return False

    def _most_owed(self, job: Job, units: Sequence[Unit]) -> int:
        def is_refused(count: int) -> bool:
            return not self._claims(job, batches_of(task for unit in units[:count] for task in unit.tasks))

        return 0 if is_refused(1) else 1 + bisect_left(range(2, len(units) + 1), True, key=is_refused)

    def _could_hold(self, job: Job, claims: _Claimed, needs: Sequence[Need]) -> bool:
        return bool(claims) and self._stock(job).could_hold(job, needs, self._own_stock(job))

    def _take(self, job: Job, claims: _Claimed, pods: int, place: _Attempt) -> bool:
        """Evicts and nominates, or does nothing. Lesser jobs that only wait for room give way before any that runs."""
        session = self._session
        loose = [each for each in loose_holders(session) if each is not job]
        with session.journal.statement() as statement:
            lesser = {each: release(session, each) for each in loose if outranks(session, job, each)}
            if not self._take_either_way(job, claims, pods, place):
                return False
            statement.commit()
        for each in sorted(lesser, key=session.job_order):
            hold_loosely(session, each, lesser[each])
        # The others' places have gone into the choice of victims, so they are promised too.
        if session.taken[job]:
            hosts = {task.node for task in job.tasks[Status.PIPELINED].values()}
            for each in (each for each in loose if each not in lesser):
                if each.queue == job.queue or any(task.node in hosts for task in each.placed_tasks()):
                    session.nominated[each] = None
        return True

    def _take_either_way(self, job: Job, claims: _Claimed, pods: int, place: _Attempt) -> bool:
        session = self._session
        if _may_presume(session.state, job, is_large=len(self._stock(job).pods.tasks) > MOST_JUDGED):
            was_tried = job in session.tried
            try:
                return self._take_by(job, claims, pods, place, presumes=True)
            except PresumedTooMuchError:
                if not was_tried:
                    session.tried.discard(job)
        return self._take_by(job, claims, pods, place, presumes=False)

    def _take_by(self, job: Job, claims: _Claimed, pods: int, place: _Attempt, *, presumes: bool) -> bool:
        session = self._session
        ways: list[_Way] = []
        for claim, site in claims:
            session.give_way()
            if clearing := self._clearing(claim, presumes=presumes):
                ways.append(_Way(claim, site, clearing))
                each = measure(claim.asked) / pods
                if 1 < pods <= MOST_TRIED_TWICE and clearing.candidates.has_larger_than(each):
                    second = Clearing(session, claim, self._victims(claim, pods), presumes=presumes)
                    ways.append(_Way(claim, site, second))
        if len(ways) > 1:
            harms = [(harm, i) for i, way in enumerate(ways) if (harm := self._harm(way, place))]
            ways = [ways[min(harms)[1]]] if harms else []
        if not ways or (taken := self._clear(ways[0], place)) is None:
            return False
        claim, _, clearing = ways[0]
        self._failed.clear()
        self._stocks.clear()
        session.victims_weighed += clearing.candidates.weighed
        if self._in_own_queue or self._rules.for_extras:
            session.takings.append(0)
        session.takings[-1] = sum(len(each.bundle.tasks) for each in taken)
        keep_room(session, job, taken)
        # A pod that was only unplaced has been told so.
        evicted = [each for each in taken if each.bundle.tasks[0].status is Status.LEAVING]
        if claim.gives:  # what its own queue gave up is what entitles it
            proviso = partial(self._stays_within_share, claim, taken)
            evicted = [each if each.bundle.rank.is_stranger else each._replace(proviso=proviso) for each in evicted]
        session.taken.setdefault(job, []).extend(evicted)
        return True

    def _clear(self, way: _Way, place: _Attempt) -> list[Taken] | None:
        session, (claim, site, clearing) = self._session, way
        with session.journal.statement() as statement:
            if not place(replace(site, clearer=clearing)):
                return None
            taken = reprieve(session, claim.job, clearing.taken())
            if claim.gives and not self._stays_within_share(claim, taken):
                return None
            statement.commit()
        return taken

    def _harm(self, way: _Way, place: _Attempt) -> tuple[Any, ...] | None:
        with self._session.journal.statement():
            if (taken := self._clear(way, place)) is None:
                return None
            dearest = max((each.bundle.rank for each in taken), default=())
            return way.claim.job.count(Status.PENDING), dearest, sum(each.loss for each in taken)

    def _stays_within_share(self, claim: Claim, taken: list[Taken]) -> bool:
        """Against the queues of those that are still gone, with what its own queue has in fact given up."""
        counted = claim.asked if claim.job.tasks[Status.PIPELINED] else {}
        placed, jobs = replace(claim, find_lack=lambda: claim.lack, gives=counted), self._session.state.jobs
        gone = (each.bundle.tasks[0] for each in taken)
        queues = {jobs[each.job].queue for each in gone if each.status is not Status.BOUND} - {claim.job.queue}
        return all(self._session.entitles(placed, against=queue) for queue in queues)

    def _shielded(self, job: Job, claims: _Claimed, needs: Sequence[Need], place: _Attempt) -> Reason | None:
        """The shields but for which the claim would have succeeded."""
        past = self._past_shields
        if self._in_own_queue or not claims:
            return None
        if not ((stock := self._stock(job)).shielded and past._stock(job).could_hold(job, needs)):
            return None
        claim, site = claims[0]
        state = self._session.state
        if stock.could_hold(job, needs):  # counting cannot tell what is in the way
            clearing = past._clearing(claim)
            with self._session.journal.statement():
                taken = past._clear(_Way(claim, site, clearing), place) if clearing else None
            keys = {each.bundle.tasks[0].job for each in taken or ()}
            jobs = [state.jobs[key] for key in keys]
        else:

            def is_in_reach(queue: str) -> bool:
                return self._rules.only_idle or (queue != job.queue) == claim.reclaims

            others = (each for queue, own in stock.shielded.items() if is_in_reach(queue) for each in own)
            jobs = [each for each in others if runs_on(state, each, claim.lack.nodes)]
        return _shields_of(stock, jobs)

    @cached_property
    def _past_shields(self) -> "Claims":
        claims = Claims(self._session, self._rules._replace(past_shields=True))
        claims._stocks = self._stocks
        return claims

    def _tell(self, job: Job, shielded: Reason | None) -> None:
        told = self._session.reasons.get(job.key, ())
        if shielded and not any(isinstance(each, VictimsShielded | VictimsTooYoung) for each in told):
            self._session.reasons[job.key] = (*told, shielded)

    def _pass_lesser_admissions(self, job: Job) -> bool:
        """Quota that is only promised to a lesser job is no obstacle, since the greater is placed first."""
        state = self._session.state
        priority = state.priority_of(job)
        holders = state.charges.holders.get(job.queue, {}).values()
        lesser = [each for each in holders if each.charged[1].inqueue and state.priority_of(each) < priority]
        for each in lesser:
            self._session.journal.set_hopeless(each, True)
        return bool(lesser)

    def _models(self, job: Job, batches: Sequence[Batch]) -> Sequence[str | None]:
        """Where shares go by model, a claim is for one, unless none is large enough."""
        session, shapes = self._session, [each.shape for each in batches]
        if not any(is_metered(session, each) for each in shapes):
            return [None]
        needs = needs_of(session, job, batches)
        models = in_order(session, job, models_of(session, job, shapes))
        if len(models) > 1 and not job.has_minimum:
            models = [m for m in models if not ruled_out(session, job, needs, on_model(session, job, shapes, EMPTY, m))]
        return models or [None]

    def _claims(self, job: Job, batches: Sequence[Batch]) -> _Claimed:
        session, found = self._session, []
        for model in self._models(job, batches):
            if claim := self._claim(job, charges_of(session, job, batches, model), batches):
                shapes = (each.shape for each in batches)
                found.append((claim, SOON if model is None else on_model(session, job, shapes, SOON, model)))
        return found

    def _claim(self, job: Job, asked: Amounts, batches: Sequence[Batch]) -> Claim | None:
        claim = claim_of(self._session, job, asked, batches, reclaims=self._rules.reclaims)
        if (own := self._own_stock(job)) is not None:
            # Had they all that it asks for, it would need nobody else's.
            most = {name: amount - 1 for name, amount in asked.items()}
            claim = replace(claim, gives={name: min(has, most.get(name, 0)) for name, has in own.amounts.items()})
        return claim if not claim.reclaims or self._session.entitles(claim) else None

    def _stock(self, job: Job, rules: VictimRules | None = None) -> Stock:
        rules = rules or self._rules
        key = rules, None if rules.reclaims else (job.queue, self._session.state.priority_of(job))
        if key not in self._stocks:
            self._stocks[key] = Stock(self._session, job, rules)
        return self._stocks[key]

    def _own_stock(self, job: Job) -> Stock | None:
        return self._stock(job, self._in_own_queue) if self._in_own_queue else None

    def _could_ease(self, job: Job, refusal: Reason) -> bool:
        shortfalls = refusal.shortfalls if isinstance(refusal, QueueLimit | ClusterOvercommitted) else ()
        return any(self._stock(job).holds(each.resource) for each in shortfalls)

    def _victims(self, claim: Claim, pods: int = 1) -> Choice:
        kind = IdleVictims if self._rules.only_idle else Victims
        victims = kind(self._session, claim, self._rules, self._stock(claim.job), pods)
        if not self._in_own_queue:
            return victims
        in_queue = replace(claim, reclaims=False, find_lack=lambda: claim.lack)
        own = Victims(self._session, in_queue, self._in_own_queue, self._own_stock(claim.job), pods)
        return MixedVictims(self._session, claim.job.queue, own, victims)

    def _clearing(self, claim: Claim, *, presumes: bool = False) -> Clearing | None:
        clearing = Clearing(self._session, claim, self._victims(claim), presumes=presumes)
        return clearing if clearing.candidates else None

    def _may_evict(self, job: Job) -> bool:
        """Admission gives each pod its class's policy; the group's class stands in for pods that have none."""
        if self._has_nobody_below(job):
            return False
        policies = {task.pod.spec.preemption_policy for task in job.tasks[Status.PENDING].values()}
        priority_class = self._session.state.class_of(job)
        return NEVER not in policies and not (priority_class and priority_class.preemption_policy == NEVER)

    def _has_nobody_below(self, job: Job) -> bool:
        """Whether no other queue runs anything, or no priority is lower, which a look at the names shows."""
        state, rules = self._session.state, self._in_own_queue or self._rules
        if rules.only_idle:
            return False
        if rules.reclaims:
            return all(queue == job.queue for queue in state.charges.holders)
        return rules.by_gang and state.priority_of(job) <= self._lowest_priority

    @cached_property
    def _lowest_priority(self) -> int:
        return min([0, *(each.value for each in self._session.state.priority_classes.values())])


def _may_presume(state: State, job: Job, *, is_large: bool) -> bool:
    """Where a count of victims only rules nodes out, presuming changes nothing. Where it orders domains or shapes,
    it may change which of them are tried first, which is worth it only in a large stock."""
    assert job.group
    shapes = {task.shape for task in job.tasks[Status.PENDING].values()}
    has_domains = job.group.spec.network_topology or job.subgroups.policies
    return not any(map(state.wants_grants, shapes)) and (is_large or (len(shapes) == 1 and not has_domains))


def _shields_of(stock: Stock, jobs: Sequence[Job]) -> Reason | None:
    if ends := [stock.young[each] for each in jobs if each in stock.young]:
        return VictimsTooYoung(len(ends), math.ceil(min(ends)))
    found = [names for each in jobs if (names := stock.shields(list(each.tasks[Status.BOUND].values())))]
    return VictimsShielded(len(found), tuple(sorted({name for names in found for name in names}))) if found else None
