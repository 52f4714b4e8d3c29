"""Placing like pods of one job, within its queue's limits and the nodes' room."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from scheduler.framework.session import Session
from scheduler.reasons import Reason
from scheduler.reasons.nodes import NodesUnfit
from scheduler.state.jobs import Job
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task


def place_pods(session: Session, job: Job, tasks: Sequence[Task], room: Room) -> int:
    """Places as many of the tasks, which have one shape, as there is room for, in order. Returns how many."""
    shape = tasks[0].shape
    status = Status.BOUND if room is Room.IDLE else Status.PIPELINED
    wanted, placed = quota_for(session, job, shape, len(tasks)), 0
    while placed < wanted and (nodes := session.placer.choose(job.queue, shape, room, wanted - placed)):
        for node in nodes:
            session.journal.place(tasks[placed], status, node)
            placed += 1
    return placed


def quota_for(session: Session, job: Job, shape: Shape, count: int) -> int:
    """How many of `count` such pods the job's queue has room for."""

    def refused(pods: int) -> bool:
        asked = {resource: amount * pods for resource, amount in shape.request.items()}
        return session.queue_limits(job, asked) is not None

    return bisect_left(range(1, count + 1), True, key=refused) if refused(count) else count


def nodes_unfit(
    session: Session, job: Job, shape: Shape, room: Room, *, needed: int, fit: int, extra: bool = False
) -> Reason:
    return NodesUnfit(
        needed=needed,
        fit=fit,
        request=shape.stated_request,
        nodes=int(np.count_nonzero(session.state.nodes.exists)),
        causes=session.placer.causes(job.queue, shape, room),
        never=room is Room.EMPTY,
        extra=extra,
        largest=session.state.nodes.outgrown_by(shape.stated_request) if room is Room.EMPTY else {},
    )
