"""Placing a gang's minimum: all of it or none, a shape at a time."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from scheduler.framework.session import Session
from scheduler.placement.bounds import batches_of, ruled_out
from scheduler.placement.pods import nodes_unfit, place_pods
from scheduler.reasons import Reason
from scheduler.resources import dominant_share, total_of
from scheduler.state.jobs import Job
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

#: How many times a gang of several shapes is tried again with the shape that fell short going first.
MAX_REORDERS = 3


class _Shortage(NamedTuple):
    shape: Shape
    reason: Reason


def place_minimum(session: Session, job: Job, tasks: Sequence[Task], room: Room) -> tuple[Reason, ...]:
    """Places enough of the tasks, which are in order, to give the job its minimum. Else places none and says why."""
    batches = batches_of(tasks)
    several = len({each.shape for each in batches}) > 1
    over_quota = session.queue_limits(job, total_of(task.shape.request for task in _wanted(job, tasks, ())))
    no_room = ruled_out(session, job, batches, room)
    if no_room or (over_quota and not several):
        return tuple(filter(None, (over_quota, no_room)))
    shortage = _try_orders(session, job, tasks, room)
    if shortage and several and len(tasks) > job.missing_pods():
        # Spare pods leave a choice, and the smallest may fit where the first in order do not.
        smallest_first = sorted(tasks, key=lambda task: dominant_share(task.shape.request, session.cluster_total))
        if smallest_first != list(tasks) and not _try_orders(session, job, smallest_first, room):
            return ()
    return (over_quota or shortage.reason,) if shortage else ()


def _try_orders(session: Session, job: Job, tasks: Sequence[Task], room: Room) -> _Shortage | None:
    """Hardest first: the shape of which the nodes take the fewest. Returns the shortage of that first try."""
    shapes = dict.fromkeys(task.shape for task in tasks)
    order = sorted(shapes, key=lambda shape: session.placer.room_for(job.queue, shape, room))
    first = None
    for _ in range(1 + MAX_REORDERS):
        with session.journal.statement() as statement:
            shortage = _try(session, job, tasks, room, order)
            if not shortage:
                statement.commit()
                return None
        first = first or shortage
        if shortage.shape is order[0]:
            break
        order = [shortage.shape, *(shape for shape in order if shape is not shortage.shape)]
    return first


def _try(session: Session, job: Job, tasks: Sequence[Task], room: Room, order: Sequence[Shape]) -> _Shortage | None:
    shortages: dict[Shape, _Shortage] = {}
    while not job.has_minimum:
        by_shape: dict[Shape, list[Task]] = {}
        for task in _wanted(job, tasks, shortages):
            by_shape.setdefault(task.shape, []).append(task)
        if not by_shape:
            return next(iter(shortages.values()))
        for shape in order:
            if like := by_shape.get(shape):
                placed = place_pods(session, job, like, room)
                if placed < len(like):
                    reason = session.queue_limits(job, shape.request)
                    reason = reason or nodes_unfit(session, job, shape, room, needed=len(like), fit=placed)
                    shortages[shape] = _Shortage(shape, reason)
                    break
    return None


def _wanted(job: Job, tasks: Sequence[Task], exhausted: Collection[Shape]) -> list[Task]:
    """The pods that would complete the minimum, each role's first. Empty if too few are left."""
    roles = job.missing_roles()
    for_roles, others = [], []
    for task in tasks:
        if task.status is Status.PENDING and task.shape not in exhausted:
            if roles and roles.get(task.role):
                roles[task.role] -= 1
                for_roles.append(task)
            else:
                others.append(task)
    more = max(0, job.missing_pods() - len(for_roles))
    return [] if any(roles.values()) or len(others) < more else for_roles + others[:more]
