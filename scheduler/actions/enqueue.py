"""Admits jobs. A Volcano Job gets no pods until then.

Admission holds back what a limit forbids, and spares the API server. It leaves no room idle: a job that is refused
only for the cluster's size, or for what waiting jobs were promised, is admitted after all if it can start.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property
from operator import attrgetter

from scheduler.actions.evicting import Evicting
from scheduler.eviction.claims import Claims
from scheduler.eviction.idle import IDLE_RULES
from scheduler.framework.line import Line
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.framework.site import SOON
from scheduler.framework.stages import Counting, Ordering
from scheduler.manifests.amounts import Amounts, excess, gpus_in, is_gpu, on_nodes, total_of
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.jobs import no_room
from scheduler.reasons import Reason
from scheduler.reasons.queue import ClusterOvercommitted, OverLimit
from scheduler.reasons.queueing import RoomPromised
from scheduler.state.jobs import Job
from scheduler.times.limits import LimitBook, times_stated

#: All of a shape that decides where it fits, but for its size.
_RULES = attrgetter("rules", "ports", "terms", "claims", "wants")


class Enqueue(Action):
    name = "enqueue"

    def run(self, session: Session) -> None:
        self.consider(session, [job for job in session.jobs if not job.admitted])

    @staticmethod
    def consider(session: Session, jobs: list[Job]) -> None:
        door, line, refused = _Door(session), Line(session, jobs), []
        while line:
            job = line.pop()
            refusals = session.refusals_to_enqueue(job) if job.min_resources else ()
            if door.needs_room(job):
                if refusals := refusals or door.lack_of_room(job):
                    session.refused[job] = session.reasons[job.key] = refusals
                else:
                    session.on_trial.add(job)
                    session.admit(job)
            elif refusals and not (door.could_evict_for(job, refusals) or door.is_at_front(job, refusals)):
                session.refused[job] = refusals
                refused.append(job)
                session.reasons[job.key] = (*refusals, *door.shields_against(job, refusals))
            elif refusals or not door.would_only_add_pods(job):
                session.admit(job)
        for job in refused:
            if job.has_its_pods and door.could_start(job):
                session.on_trial.add(job)
                del session.reasons[job.key]
                session.admit(job)

    def finish(self, session: Session) -> None:
        """A job that has no pods yet cannot be tried, so it is admitted to the room that nobody has taken."""
        for job in session.on_trial:
            if job not in session.refused:
                # A job that was ahead of it may have taken the room since.
                if taken := no_room(session, job, unbound_batches(job, loosely=True)):
                    session.journal.set_phase(job, "Pending")
                    session.reasons[job.key] = (taken,)
            elif not (job.placed_tasks() or job in session.draining or job in session.kept):
                session.journal.set_phase(job, "Pending")
                session.reasons[job.key] = session.refused[job]
        door = _Door(session)
        for job in session.refused:
            if not (job.has_its_pods or job.admitted) and door.could_start(job):
                del session.reasons[job.key]
                session.admit(job)


class _Door:
    """The ways in for a refused job. It is asked about jobs in their order, while no pod moves."""

    def __init__(self, session: Session) -> None:
        self._session, self._state = session, session.state
        actions = (each for each in session.config.actions if isinstance(each, Evicting))
        self._evictors = {each: Claims(session, each.rules) for each in actions}
        #: By class, how many such jobs were let in to idle room.
        self._let_in: Counter[Hashable] = Counter()
        #: The classes whose later jobs are not at the front, and those whose later jobs could not start.
        self._behind: set[Hashable] = set()
        self._shut: set[Hashable] = set()

    def needs_room(self, job: Job) -> bool:
        """Another scheduler's pods would not wait their turn for nodes, so their job does. An autoscaler is told."""
        asks = job.runs_elsewhere and any(each.shape.request for each in job.templates)
        return asks and job not in self._session.unplaceable

    def lack_of_room(self, job: Job) -> tuple[Reason, ...]:
        session = self._session
        if self._has_idle_room(job, 0):
            return ()
        lack = session.queue_limits(job, job.still_needs()) or no_room(session, job, unbound_batches(job, loosely=True))
        return (lack or RoomPromised(),)

    def could_evict_for(self, job: Job, refusals: tuple[Reason, ...]) -> bool:
        return not job.hopeless and any(each.would_admit(job, refusals) for each in self._claims_for(job))

    def is_at_front(self, job: Job, refusals: tuple[Reason, ...]) -> bool:
        """Whether only the cluster's size is in its way, and an autoscaler should hear of it."""
        if not all(isinstance(each, OverLimit) and each.may_be_by_size for each in refusals):
            return False
        if (like := self._session.classes.of_job(job)) in self._behind:
            return False
        with self._session.counting_only(Counting.SET_LIMITS):
            is_within = not self._session.refusals_to_enqueue(job)
        has_factor = any(isinstance(each, ClusterOvercommitted) for each in refusals)
        if is_within and (self._is_first_of_its_pool(job) or (not has_factor and self._is_below_capability(job))):
            return True
        self._behind.add(like)
        return False

    def would_only_add_pods(self, job: Job) -> bool:
        """A Job that no node could hold is promised no quota, so only its place in line keeps such Jobs few."""
        awaits_admission = (job.owner or job.is_queued) and job.min_resources and not any(job.tasks)
        if not (awaits_admission and job in self._session.unplaceable):
            return False
        if (like := self._session.classes.of_job(job)) not in self._behind:
            if self._is_first_of_its_pool(job) or self._is_below_capability(job):
                return False
            self._behind.add(like)
        return True

    def shields_against(self, job: Job, refusals: tuple[Reason, ...]) -> list[Reason]:
        """The shields but for which it would have preempted its way in."""
        claims = () if job.hopeless else self._claims_for(job)
        return [found for each in claims if (found := each.shielded_quota(job, refusals))][:1]

    def could_start(self, job: Job) -> bool:
        """By counting: within the limits that were set, on idle nodes or in the place of its victims."""
        session = self._session
        if job.hopeless or not all(isinstance(each, OverLimit) and each.counts_others for each in session.refused[job]):
            return False
        if (like := session.classes.of_job(job)) in self._shut:
            return False
        with session.counting_only(Counting.FIRM):
            refusals = session.refusals_to_enqueue(job)
            is_within = not refusals or self.could_evict_for(job, refusals)
        if is_within and (job.has_its_pods or not self._follows_its_like(job)):
            if not refusals and self._has_idle_room(job, self._let_in[like] * job.has_its_pods):
                self._let_in[like] += 1
                return True
            is_its_turn = job.has_its_pods or all(each.queue != job.queue for each in self._awaiting_pods())
            self._shut.add(like)
            return is_its_turn and any(each.could_take_room(job) for each in self._claims_for(job))
        self._shut.add(like)
        return False

    def _claims_for(self, job: Job) -> Iterator[Claims]:
        if job in self._session.woken or job.runs_elsewhere:
            return
        yield from self._idle_claims
        yield from (claims for action, claims in self._evictors.items() if action.serves(job))

    @cached_property
    def _idle_claims(self) -> list[Claims]:
        return [Claims(self._session, IDLE_RULES)] if self._evictors and self._state.book(LimitBook).idle_jobs() else []

    def _ahead(self, job: Job) -> Iterator[Job]:
        """The admitted jobs of its queue that have yet to start, and that came before it or outrank it."""
        priority_of = self._state.priority_of
        place = -priority_of(job), job.created
        starting = self._state.charges.starting.get(job.queue, {}).values()
        return (each for each in starting if (-priority_of(each), each.created) <= place)

    def _is_first_of_its_pool(self, job: Job) -> bool:
        """Users who take turns each have a first job, or one's turn would come while only the other's had pods."""
        pool, priority_of = _pool_of(job), self._state.priority_of
        take_turns = any(plugin.orders_users for plugin in self._session.plugins[Ordering.job_order])
        return all(
            _pool_of(each) != pool or (take_turns and each.user != job.user and priority_of(each) == priority_of(job))
            for each in self._ahead(job)
        )

    def _is_below_capability(self, job: Job) -> bool:
        """Jobs that no node could hold yet are promised nothing, but count here."""
        tree, needs = self._state.queues, job.still_needs()
        dearest = [name for name in needs if is_gpu(name)] or list(needs)
        starting = self._state.charges.starting.get(job.queue, {}).values()
        capped = [key for key in tree.path(job.queue) if not tree.records[key].capability.keys().isdisjoint(dearest)]
        more = total_of([needs, *(each.still_needs() for each in starting if each.hopeless)]) if capped else {}
        return bool(capped) and not any(
            name in needs and name in capability
            for usage, capability in ((tree.total(key), tree.records[key].capability) for key in capped)
            for name in excess(total_of((usage.allocated, usage.inqueue, more)), capability)
        )

    def _follows_its_like(self, job: Job) -> bool:
        """Whether a Job that is no harder to place has its pods and still waits: counting promises too much."""
        return bool(job.templates) and any(each.has_its_pods and _is_no_harder(each, job) for each in self._ahead(job))

    def _awaiting_pods(self) -> Iterator[Job]:
        return (job for jobs in self._state.charges.starting.values() for job in jobs.values() if job.awaits_pods)

    def _has_idle_room(self, job: Job, like_jobs: int) -> bool:
        """Beside that many like jobs and, if it has no pods, beside the others whose pods are on their way."""
        session, batches = self._session, unbound_batches(job, loosely=True)
        if session.queue_limits(job, job.still_needs()) and not job.has_its_pods:
            return False
        if not batches:
            total, used = self._state.nodes.totals()
            coming = (each.still_needs() for each in self._awaiting_pods())
            wanted = total_of((used, job.still_needs(), *coming))
            return on_nodes(job.still_needs()).keys().isdisjoint(excess(wanted, total))
        if no_room(session, job, batches):
            return False
        shape = max(batches, key=lambda each: (each.shape.gpus, each.size)).shape
        slots = session.placer.most_slots(job.queue, shape, SOON)
        rivals = (
            each.still_needs()
            for each in (() if job.has_its_pods else self._awaiting_pods())
            if any(slots[session.placer.allowed(each.queue, batch.shape.tolerating)].any() for batch in each.templates)
        )
        taken = _in_pods(total_of([*rivals, *[job.still_needs()] * like_jobs]), shape.request)
        return not taken or taken + _in_pods(job.still_needs(), shape.request) <= int(slots.sum())


def _pool_of(job: Job) -> Hashable:
    """Equal for jobs for which an autoscaler would buy the same nodes."""
    batches = job.templates or unbound_batches(job)
    rules = frozenset((each.shape.rules.selector, each.shape.rules.affinity, each.shape.gpus) for each in batches)
    return job.hopeless, rules, bool(gpus_in(job.min_resources))


def _is_no_harder(job: Job, other: Job) -> bool:
    """Whether their templates differ at most in that the first one's request less."""
    assert other.group
    if not job.group or job.group.spec.network_topology != other.group.spec.network_topology:
        return False
    if times_stated(job) != times_stated(other):
        return False  # with another limit it may be gone before the nodes are needed
    # The cluster may give the pods of one namespace tolerations that it denies to those of another.
    if (job.namespace, job.min_member, len(job.templates)) != (other.namespace, other.min_member, len(other.templates)):
        return False
    return all(
        own.size == its.size
        and _RULES(own.shape) == _RULES(its.shape)
        and not excess(own.shape.request, its.shape.request)
        for own, its in zip(job.templates, other.templates, strict=True)
    )


def _in_pods(amounts: Amounts, request: Amounts) -> int:
    """The room of how many such pods that much takes, by GPUs if they have any."""
    names = [name for name in request if is_gpu(name)] or request
    return max(-(-amounts.get(name, 0) // request[name]) for name in names) if names else 0
