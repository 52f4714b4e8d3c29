"""What the owners of kept room are told, and the jobs that it keeps waiting."""

from scheduler.framework.session import Session
from scheduler.framework.site import SOON
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.confinement import within_its_rules
from scheduler.placement.jobs import no_room_in
from scheduler.placement.lending import in_the_way
from scheduler.placement.windows import outside_windows
from scheduler.reasons.kept import RoomKept, RoomKeptForIt
from scheduler.state.jobs import Job
from scheduler.times.run_times import UNKNOWN


def kept_for_it(session: Session, job: Job) -> RoomKeptForIt | None:
    if not (room := session.plan.kept.get(job.key)):
        return None
    return RoomKeptForIt(len(room.amounts), None if room.start is None else int(room.start))


def kept_from_it(session: Session, job: Job) -> RoomKept | None:
    """If, by counting, it would fit but for kept room. It names the room that is needed soonest."""
    if not (found := list(in_the_way(session, job, SOON))):
        return None
    site = outside_windows(session, job, within_its_rules(session, job, SOON))
    if no_room_in(session, job, unbound_batches(job), site):
        return None
    first = min(found, key=lambda each: (session.kept[each.owner].start, each.owner.key))
    return room_kept(session, first.owner, len(first.columns))


def room_kept(session: Session, owner: Job, nodes: int) -> RoomKept:
    start = session.kept[owner].start
    return RoomKept(owner.title, nodes, int(start) if start < UNKNOWN else None)
