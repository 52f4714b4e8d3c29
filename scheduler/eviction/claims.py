"""Taking room for a job: all of its minimum, from no more victims than it needs, or nothing."""

from collections.abc import Hashable, Sequence

from scheduler.eviction.clashes import can_clash, clashes_on_node, matters_from_afar
from scheduler.eviction.clearing import Clearing, Taken
from scheduler.eviction.victims import Rules
from scheduler.framework.claim import Claim
from scheduler.framework.session import Session
from scheduler.placement.bounds import batches_of
from scheduler.placement.cohort import Cohort
from scheduler.placement.gang import pending_in_order, place_minimum, wanted_tasks
from scheduler.placement.holds import release, waiting_for_room
from scheduler.placement.site import Site
from scheduler.reasons import Reason
from scheduler.reasons.nodes import RoomTaken
from scheduler.resources import Amounts, add_to, total_of
from scheduler.state.jobs import Job
from scheduler.state.nodes import Room
from scheduler.state.tasks import Status, Task, requests_of

NEVER = "Never"


def claim_of(job: Job, asked: Amounts, reclaims: bool) -> Claim:
    return Claim(job, asked, total_of((job.allocated, asked)), reclaims)


class Claims:
    """One action's attempts. What one job could not get, a like job does not try for until something has changed."""

    def __init__(self, session: Session, rules: Rules) -> None:
        self._session, self._rules = session, rules
        self._failed: set[Hashable] = set()

    def take_room(self, job: Job) -> bool:
        """Pipelines the job's minimum."""
        session = self._session
        with session.journal.statement() as statement:
            release(session, job)
            tasks = pending_in_order(session, job)
            wanted = wanted_tasks(session, job, tasks)
            likeness = self._likeness(job, tuple(batches_of(tasks)), tuple(batches_of(wanted)))
            if not wanted or likeness in self._failed or not (clearing := self._clearing(job, requests_of(wanted))):
                self._failed.add(likeness)
                return False
            if place_minimum(session, job, tasks, Site(Room.FUTURE, clearing)):
                self._failed.add(likeness)
                return False
            taken = _reprieve(session, job, clearing.taken())
            statement.commit()
        self._failed.clear()
        session.hoarding.discard(job)
        session.nominated[job] = None
        session.reasons[job.key] = (waiting_for_room(job),)
        for each in taken:
            if each.bundle.tasks[0].status is Status.PENDING and (why := each.moves[0].why):
                session.reasons[each.bundle.tasks[0].job] = (RoomTaken(why[1]),)
        return True

    def would_admit(self, job: Job, refusals: Sequence[Reason]) -> bool:
        """Whether the job would be admitted without what it may evict, or pass in line."""
        session, asked = self._session, job.still_needs()
        likeness = self._likeness(job, tuple(asked.items()), job.namespace)
        if likeness in self._failed or any(each.permanent for each in refusals):
            return False
        with session.journal.statement():
            if not self._rules.reclaims and self._pass_lesser_admissions(job):
                refusals = session.refusals_to_enqueue(job)
            clearing = self._clearing(job, asked) if refusals else None
            while refusals and clearing and clearing.clear_quota(refusals[0]):
                add_to(session.evictable, requests_of(clearing.last_taken))
                refusals = session.refusals_to_enqueue(job)
            session.evictable.clear()
        if refusals:
            self._failed.add(likeness)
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

    def _clearing(self, job: Job, asked: Amounts) -> Clearing | None:
        claim = claim_of(job, asked, self._rules.reclaims)
        if not self._may_evict(job) or (claim.reclaims and not self._session.entitles(claim)):
            return None
        clearing = Clearing(self._session, claim, self._rules)
        return clearing if clearing.candidates else None

    def _may_evict(self, job: Job) -> bool:
        """Admission gives each pod its class's policy; the group's class stands in for pods that have none."""
        policies = {task.pod.spec.preemption_policy for task in job.tasks[Status.PENDING].values()}
        priority_class = self._session.state.class_of(job)
        return NEVER not in policies and not (priority_class and priority_class.preemption_policy == NEVER)

    def _likeness(self, job: Job, *needs: Hashable) -> Hashable:
        assert job.group
        state, spec = self._session.state, job.group.spec
        is_plain = not (job.allocated or spec.sub_group_policy or spec.network_topology or job.min_roles)
        is_picked = any(map(state.neighbours.terms_picking, job.tasks[Status.PENDING].values()))
        is_plain = is_plain and not self._session.config.has_extender
        return (job.queue, state.priority_of(job), self._may_evict(job), needs) if is_plain and not is_picked else job


def _reprieve(session: Session, job: Job, taken: list[Taken]) -> list[Taken]:
    """Lets every victim stay that the placed job can do without, the dearest first. Returns the others."""
    state, placed = session.state, list(job.tasks[Status.PIPELINED].values())
    on_node: dict[str, set[Cohort]] = {}
    for task in placed:
        on_node.setdefault(task.node, set()).add(Cohort(task.shape, state.neighbours.terms_picking(task)))
    touchy = [cohort for cohort in set().union(*on_node.values()) if can_clash(cohort)]
    nothing_more = dict.fromkeys(requests_of(placed), 0)

    def is_in_the_way(task: Task, node: str) -> bool:
        if any(matters_from_afar(state, cohort, task) for cohort in touchy):
            return True
        nodes = state.nodes
        free = nodes.free(Room.FUTURE)[:, nodes.records[node].index]
        return any(
            clashes_on_node(state, cohort, task)
            or any(free[nodes.rows[name]] < task.shape.request.get(name, 0) > 0 for name in cohort.shape.request)
            for cohort in on_node.get(node, ())
        )

    def comes_back(each: Taken) -> bool:
        if is_in_the_way(each.moves[0].tasks[0], each.moves[0].nodes[0]):
            return False
        with session.journal.statement() as statement:
            for move in each.moves:
                if is_in_the_way(move.tasks[0], move.nodes[0]):
                    return False
                session.journal.take_back(move)
            if session.queue_limits(job, nothing_more):
                return False
            statement.commit()
        return True

    gone: list[Taken] = []
    gone_by_gang: set[str] = set()
    for each in sorted(taken, key=lambda each: (each.bundle.rank, len(each.moves), each.position), reverse=True):
        victim = each.bundle.tasks[0].job
        # Spare pods are no use to a gang that has gone whole.
        if victim in gone_by_gang or not comes_back(each):
            gone.append(each)
            if each.bundle.is_whole:
                gone_by_gang.add(victim)
    return gone
