"""Ruling a gang out by counting, before any pod is moved."""

from collections import Counter
from collections.abc import Iterable, Sequence

from scheduler.framework.session import Session
from scheduler.placement.pods import nodes_unfit, room_for
from scheduler.placement.site import Site
from scheduler.reasons import Reason
from scheduler.resources import excess
from scheduler.state.jobs import Batch, Job
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task

#: Shapes are compared in pairs only up to this many.
MAX_COMPARED = 16


def batches_of(tasks: Iterable[Task]) -> list[Batch]:
    return [Batch(*kind, size) for kind, size in Counter((task.role, task.shape) for task in tasks).items()]


def ruled_out(session: Session, job: Job, batches: Sequence[Batch], site: Site) -> Reason | None:
    """Why the nodes cannot take the job's minimum from these pods.

    None does not mean that it fits. A job that lacks pods is not ruled out here: those to come may be smaller.
    """
    room = site.room
    missing = job.missing_pods() if session.keeps_gangs_whole else 0
    roles = job.missing_roles() if session.keeps_gangs_whole else {}
    demands = [([each for each in batches if each.role == role], least) for role, least in roles.items()]
    for offered, least in (*demands, (batches, max(1, missing))):
        have: Counter[Shape] = Counter()
        for each in offered:
            have[each.shape] += each.size
        fit = {shape: min(size, room_for(session, job, shape, site)) for shape, size in have.items()}
        short = least - sum(fit.values())
        if short > 0 and have.total() >= least:
            shape = max(have, key=lambda shape: have[shape] - fit[shape])
            causes, needed = session.placer.causes(job.queue, shape, room), min(have[shape], fit[shape] + short)
            return nodes_unfit(session, shape, causes, needed=needed, fit=fit[shape], never=room is Room.EMPTY)
        comparable = have.total() == least and 1 < len(have) <= MAX_COMPARED and not site.clearer
        if comparable and (reason := _crowded(session, job, have, room)):
            return reason
    return None


def _crowded(session: Session, job: Job, pods: Counter[Shape], room: Room) -> Reason | None:
    """Pods that each ask at least as much as one shape take a place of that shape each."""
    for shape in pods:
        larger = [each for each in pods if not excess(shape.request, each.request)]
        needed = sum(pods[each] for each in larger)
        if len(larger) > 1 and (fit := session.placer.room_shared_by(job.queue, shape, larger, room)) < needed:
            causes = session.placer.causes(job.queue, shape, room)
            return nodes_unfit(session, shape, causes, needed=needed, fit=fit, never=room is Room.EMPTY)
    return None
