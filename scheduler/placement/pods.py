"""Placing pods of one job, within its queue's limits and the nodes' room."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import Cohort, Site
from scheduler.framework.stages import Granting, Scoring
from scheduler.manifests.amounts import Amounts, total_of
from scheduler.placement.units import Unit
from scheduler.reasons import Reason
from scheduler.reasons.causes import NodeCount
from scheduler.reasons.nodes import NodesUnfit
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task, requests_of


class Shortage(NamedTuple):
    cohort: Cohort
    reason: Reason
    #: What one such pod's grants would cost its queue, if that is why it has no node.
    beside: Amounts | None = None


def place_like_pods(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], site: Site) -> Shortage | None:
    """Places as many of the tasks as there is room for, in order."""
    shape, placer, placed = cohort.shape, session.placer, 0
    while True:
        wanted = placed + _quota_for(session, job, shape, len(tasks) - placed)
        while placed < wanted and (nodes := _choose(session, job, cohort, tasks[placed:wanted], site)):
            put_on(session, tasks[placed : placed + len(nodes)], nodes, site.room)
            placed += len(nodes)
        if placed == len(tasks):
            return None
        if not _clear(session, job, cohort, site):
            break
    reason = _over_quota(session, job, shape, site) or nodes_unfit(
        session, shape, placer.causes(job.queue, shape, site, cohort), needed=len(tasks), fit=placed
    )
    return Shortage(cohort, reason, _charge_beside(session, job, shape, site))


def _over_quota(session: Session, job: Job, shape: Shape, site: Site) -> Reason | None:
    beside = _charge_beside(session, job, shape, site)
    return session.queue_limits(job, total_of((shape.request, beside)) if beside else shape.request)


def _charge_beside(session: Session, job: Job, shape: Shape, site: Site) -> Amounts:
    plugins = session.plugins[Granting.charge_beside] if shape.wants else ()
    return total_of(each.charge_beside(job.queue, shape, site.room) for each in plugins)


def _choose(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], site: Site) -> list[str]:
    biases = filter(None, (plugin.bias(job, tasks, site) for plugin in session.plugins[Scoring.bias]))
    return session.placer.choose(job.queue, cohort, site, len(tasks), biases)


def put_on(session: Session, tasks: Sequence[Task], nodes: Sequence[str], room: Room) -> None:
    """The tasks are alike, and each node has room for its own."""
    shape, status = tasks[0].shape, Status.BOUND if room is Room.IDLE else Status.PIPELINED
    granting = session.plugins[Granting.grants]
    if not (granting and (shape.claims or session.state.is_booked(shape))):
        session.journal.place(tasks, status, nodes, ())
        return
    for task, node in zip(tasks, nodes, strict=True):
        column = session.state.nodes.records[node].index
        grants = tuple(grant for plugin in granting for grant in plugin.grants(task, column, room))
        session.journal.place([task], status, [node], grants)


def _clear(session: Session, job: Job, cohort: Cohort, site: Site) -> bool:
    """The node comes first, since its victims may free the quota too."""
    if not site.clearer:
        return False
    if not session.placer.slots(job.queue, cohort, site).any():
        if site.clearer.clear_node(cohort, site):
            return True
        if not _charge_beside(session, job, cohort.shape, site):
            return False
    over_quota = _over_quota(session, job, cohort.shape, site)
    return over_quota is not None and site.clearer.clear_quota(over_quota)


def place_unit(session: Session, job: Job, unit: Unit, site: Site) -> Shortage | None:
    """Places all of the unit or none, its hardest shape first."""
    if not site.clearer and (over_quota := session.queue_limits(job, requests_of(unit.tasks))):
        return Shortage(unit.cohorts[0], over_quota)
    like: dict[Cohort, list[Task]] = {}
    for task, cohort in zip(unit.tasks, unit.cohorts, strict=True):
        like.setdefault(cohort, []).append(task)
    with session.journal.statement() as statement:
        for cohort in hardest_first(session, job, list(like), site):
            if shortage := place_like_pods(session, job, cohort, like[cohort], site):
                return shortage
        statement.commit()
    return None


def room_for(session: Session, job: Job, shape: Shape, site: Site) -> int:
    """No more such pods than this can be placed there."""
    return int(session.placer.most_slots(job.queue, shape, site).sum())


def hardest_first(session: Session, job: Job, cohorts: list[Cohort], site: Site) -> list[Cohort]:
    """Those of which the nodes take the fewest. Pods that must join others, maybe of their own gang, go last."""

    def ease(cohort: Cohort) -> tuple[bool, int]:
        needed = (term for term in cohort.shape.terms if term.kind == "affinity" and not term.weight)
        joins_others = not cohort.picked_by.issuperset(needed)
        return joins_others, room_for(session, job, cohort.shape, site)

    return sorted(cohorts, key=ease) if len(cohorts) > 1 else cohorts


def nodes_unfit(
    session: Session, shape: Shape, causes: tuple[NodeCount, ...], *, needed: int, fit: int, never: bool = False
) -> Reason:
    nodes, request = session.state.nodes, shape.stated_request
    return session.placer.blocked(shape) or NodesUnfit(
        needed=needed,
        fit=fit,
        request=request,
        nodes=int(np.count_nonzero(nodes.exists)),
        causes=causes,
        never=never,
        largest=nodes.outgrown_by(request) if never else {},
    )


def _quota_for(session: Session, job: Job, shape: Shape, count: int) -> int:
    """How many of `count` such pods the job's queue has room for."""

    def refused(pods: int) -> bool:
        asked = {resource: amount * pods for resource, amount in shape.request.items()}
        return session.queue_limits(job, asked) is not None

    return bisect_left(range(1, count + 1), True, key=refused) if refused(count) else count
