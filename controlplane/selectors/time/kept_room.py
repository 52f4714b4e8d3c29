"""The GPUs that stand idle because they are kept for a waiting job."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from django.db.models import F

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobState, Node
from controlplane.db.mirror.models.base import as_gpus
from controlplane.selectors.scope import visible
from scheduler.plan.timetable import idle_in


@dataclass(frozen=True, slots=True)
class IdleRoom:
    gpus: float
    #: None if the actor may not see it.
    owner: Job | None
    #: When the owner is expected to start, if that is known.
    until: datetime | None


def kept_by_node() -> Counter[str]:
    """The thousandths of a GPU that are kept, whether or not they are free yet. It tells nothing of their owners."""
    kept = Counter[str]()
    for forecast in Job.objects.filter(state=JobState.WAITING, forecast__has_key="kept").values_list(
        "forecast", flat=True
    ):
        kept.update(forecast["kept"])
    return kept


def idle_kept_room(*, actor: User) -> list[IdleRoom]:
    """The soonest first."""
    waiting = Job.objects.filter(state=JobState.WAITING, forecast__has_key="kept")
    soonest = waiting.order_by(F("expected_start").asc(nulls_last=True), "key")
    if not (owners := list(soonest.only("namespace", "name", "kind", "known_as", "expected_start", "forecast"))):
        return []
    rooms = [job.forecast["kept"] for job in owners]
    nodes = Node.objects.filter(key__in={name for room in rooms for name in room})
    free = dict(nodes.values_list("key", "thousandths_free"))
    seen = set(visible(Job, actor).filter(key__in=[job.key for job in owners]).values_list("key", flat=True))
    return [
        IdleRoom(as_gpus(idle), job if job.key in seen else None, job.expected_start)
        for job, idle in zip(owners, idle_in(rooms, free), strict=True)
        if idle
    ]
