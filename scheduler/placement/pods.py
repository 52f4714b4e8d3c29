"""Placing pods of one job, within its queue's limits and the nodes' room."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.framework.session import Session
from scheduler.placement.cohort import Cohort
from scheduler.placement.units import Unit
from scheduler.reasons import Reason
from scheduler.reasons.nodes import NodeCount, NodesUnfit
from scheduler.resources import total_of
from scheduler.state.jobs import Job
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task


class Shortage(NamedTuple):
    cohort: Cohort
    reason: Reason


def place_like_pods(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], room: Room) -> Shortage | None:
    """Places as many of the tasks as there is room for, in order."""
    shape, placer = cohort.shape, session.placer
    status = Status.BOUND if room is Room.IDLE else Status.PIPELINED
    wanted, placed = _quota_for(session, job, shape, len(tasks)), 0
    while placed < wanted and (nodes := placer.choose(job.queue, cohort, room, wanted - placed)):
        claims = placer.claim_bindings(shape, nodes[0]) if shape.claims else ()
        session.journal.place(tasks[placed : placed + len(nodes)], status, nodes, claims)
        placed += len(nodes)
    if placed == len(tasks):
        return None
    reason = session.queue_limits(job, shape.request) or nodes_unfit(
        session, shape, placer.causes(job.queue, shape, room, cohort), needed=len(tasks), fit=placed
    )
    return Shortage(cohort, reason)


def place_unit(session: Session, job: Job, unit: Unit, room: Room) -> Shortage | None:
    """Places all of the unit or none, its hardest shape first."""
    if over_quota := session.queue_limits(job, total_of(task.shape.request for task in unit.tasks)):
        return Shortage(unit.cohorts[0], over_quota)
    like: dict[Cohort, list[Task]] = {}
    for task, cohort in zip(unit.tasks, unit.cohorts, strict=True):
        like.setdefault(cohort, []).append(task)
    with session.journal.statement() as statement:
        for cohort in hardest_first(session, job, list(like), room):
            if shortage := place_like_pods(session, job, cohort, like[cohort], room):
                return shortage
        statement.commit()
    return None


def hardest_first(session: Session, job: Job, cohorts: list[Cohort], room: Room) -> list[Cohort]:
    """Those of which the nodes take the fewest. Pods that must join others, maybe of their own gang, go last."""

    def ease(cohort: Cohort) -> tuple[bool, int]:
        needed = (term for term in cohort.shape.terms if term.kind == "affinity" and not term.weight)
        joins_others = not cohort.picked_by.issuperset(needed)
        return joins_others, session.placer.room_for(job.queue, cohort.shape, room)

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
