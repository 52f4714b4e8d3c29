"""The fewest jobs whose end would give a job its quota or its nodes."""

from collections.abc import Mapping, Sequence

import numpy as np

from scheduler.eviction.clearing import Clearing
from scheduler.eviction.lack import claim_of
from scheduler.eviction.listing import listed
from scheduler.eviction.reprieve import reprieve
from scheduler.eviction.stock import VictimRules
from scheduler.eviction.victims import Victims
from scheduler.framework.bundles import Bundle, Listing, Rank
from scheduler.framework.claim import Claim
from scheduler.framework.session import Session
from scheduler.framework.site import EMPTY, Site
from scheduler.manifests.amounts import Amounts, excess, on_nodes, total_of
from scheduler.manifests.gpus import ONE, as_requested, parts_in
from scheduler.placement.gang import Gang
from scheduler.placement.jobs import place_minimum
from scheduler.placement.topology.apart import peers_of, terms_of
from scheduler.plan.timetable import Stay
from scheduler.reasons import Reason
from scheduler.reasons.kept import RoomKept
from scheduler.reasons.queue import NamespaceQuota, OverLimit, QueueLimit, UserLimit
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.tasks import Status, Task

#: Beyond one for each pod, so many of the emptiest nodes are looked at.
SPARE_NODES = 32


def holding_quota(session: Session, job: Job, reason: OverLimit) -> list[Job]:
    """The smallest job that frees enough, else the largest ones first. Empty if all together do not."""
    state = session.state
    queues = [
        key
        for key in state.charges.holders
        if not isinstance(reason, QueueLimit | UserLimit) or reason.queue in state.queues.path(key)
    ]
    others = [each for key in queues for each in state.charges.holders[key].values() if each is not job]
    if isinstance(reason, NamespaceQuota):
        others = [each for each in others if each.namespace == job.namespace]
    elif isinstance(reason, UserLimit):
        others = [each for each in others if each.user == job.user]
    record = state.queues.records.get(reason.queue) if isinstance(reason, QueueLimit | UserLimit) else None
    held = {each: _counted(each, job.admitted or not record, record) for each in others}
    lack = {
        each.resource.removeprefix("requests.").removeprefix("limits."): each.thousandths_over
        for each in reason.shortfalls
    }
    chosen = []
    while lack:
        resource = next(iter(lack))
        useful = sorted(
            (each for each in held if held[each].get(resource)),
            key=lambda each: (held[each][resource], each.created, each.key),
        )
        if not useful:
            return []
        chosen.append(next((each for each in useful if held[each][resource] >= lack[resource]), useful[-1]))
        lack = excess(lack, held.pop(chosen[-1]))
    return chosen


def holding_nodes(session: Session, job: Job, domain: str = "") -> list[Job]:
    """Looks in that domain, or else at the nodes that are nearest to having room."""
    gang = Gang(session, job)
    if not gang.wanted or session.invalid(job):
        return []
    state, hosts = session.state, _likeliest_nodes(session, job, gang, domain)
    keys = {task.job for index in hosts for task in state.nodes.records[state.nodes.names[index]].tasks.values()}
    others = [state.jobs[key] for key in sorted(keys - {"", job.key})]
    claim = claim_of(session, job, gang.asked, (), reclaims=False)
    clearing = Clearing(session, claim, _WholeJobs(session, claim, others))
    with session.journal.statement():
        if not clearing.candidates or place_minimum(session, job, Site(Room.FUTURE, clearing)):
            return []
        return [state.jobs[each.bundle.tasks[0].job] for each in reprieve(session, job, clearing.taken())]


def planned_before(state: State, job: Job, stays: Mapping[str, Stay], reasons: Sequence[Reason]) -> list[Job]:
    """Those that the plan has on its nodes, or in a quota that it lacks, and that end before it starts there."""
    own, tree = stays[job.key], state.queues
    assert own.start
    full = {
        each.queue for each in reasons if isinstance(each, QueueLimit | UserLimit) and not each.more_nodes_would_help
    }
    if any(isinstance(each, RoomKept) and not each.nodes for each in reasons):
        full.add(job.queue)
    over = (each for each in stays.values() if each.end and each.end <= own.start)
    keys = (
        each.job
        for each in over
        if not own.nodes.keys().isdisjoint(each.nodes)
        or (full and each.standing == "running" and not full.isdisjoint(tree.path(each.queue)))
    )
    return [other for key in sorted(keys) if (other := state.jobs.get(key)) and other.group and other is not job]


def repelling(session: Session, job: Job) -> list[Job]:
    """The placed peers of its required anti-affinity, the smallest first."""
    peers = {peer for term in terms_of(job).required for peer in peers_of(session, job, term) if peer is not job}
    return sorted((each for each in peers if each.allocated), key=lambda each: (each.count(Status.BOUND), each.key))


def _counted(job: Job, with_elastic: bool, queue: QueueRecord | None) -> Amounts:
    """In thousandths of every unit. Only a queue counts parts of GPUs towards whole ones."""
    usage = job.usage()
    held = excess(total_of((usage.allocated, usage.inqueue)), {} if with_elastic else as_requested(usage.elastic))
    return total_of(({key: ONE * amount for key, amount in held.items()}, parts_in(held, queue.named) if queue else {}))


def _likeliest_nodes(session: Session, job: Job, gang: Gang, domain: str) -> list[int]:
    nodes, members = session.state.nodes, session.state.network.fabric.members
    pods = [task for unit in gang.wanted for task in unit.tasks]
    found: set[int] = set()
    for shape in {task.shape for task in pods}:
        could = session.placer.most_slots(job.queue, shape, EMPTY) > 0
        if domain in members and len(members) > SPARE_NODES:
            could &= nodes.mask_of(members[domain].tolist())
        if len(usable := np.flatnonzero(could)):
            free, request = nodes.free(Room.FUTURE), on_nodes(shape.request)
            lack = np.max(
                [1 - free[nodes.rows[name], usable] / float(amount) for name, amount in request.items()], axis=0
            )
            # A node that has room for some pods may be the one to have room for more.
            found.update(usable[np.lexsort((nodes.rank[usable], lack))][: len(pods) + SPARE_NODES].tolist())
    return sorted(found)


class _WholeJobs(Victims):
    def __init__(self, session: Session, claim: Claim, jobs: list[Job]) -> None:
        super().__init__(session, claim, VictimRules(reclaims=False, by_gang=True))
        self._jobs = jobs

    def listing(self, presumes: bool) -> Listing:
        jobs = sorted(self._jobs, key=lambda job: (job.count(Status.BOUND), job.created, job.key))
        return listed(self._state.nodes, self, jobs, range(len(jobs)))

    def weight(self, job: Job, is_whole: bool) -> int:
        return 0

    def why(self, bundle: Bundle) -> tuple[str, str]:
        return "", ""

    def _bundle(self, job: Job, task: Task, beside: Sequence[Task], exact: bool) -> Bundle:
        return Bundle(list(job.tasks[Status.BOUND].values()), Rank(breaks_gang=True), is_whole=True)
