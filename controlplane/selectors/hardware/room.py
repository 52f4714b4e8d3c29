"""Where a waiting job has room, as the engine counts it."""

from controlplane.answers.desk import desk
from controlplane.answers.room import RoomQuestion
from controlplane.db.mirror.models import Job
from controlplane.selectors.workloads.why import lacks_room
from scheduler.explain.room import JobRoom
from scheduler.manifests.meta import object_key


def room_for(*, job: Job) -> JobRoom | None:
    """For a job that its reader may see. None unless one of its reasons is a lack of room. Raises NoAnswer."""
    if not lacks_room(job):
        return None
    found, _ = desk.ask(RoomQuestion(object_key(job.namespace, job.group)))
    return found.room
