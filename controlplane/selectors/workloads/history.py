"""A job's past: its changes of state, and how long it waited for each reason."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from controlplane.db.mirror.models import Job
from controlplane.db.mirror.waits import seconds_waited


@dataclass(frozen=True, slots=True)
class StateChange:
    at: datetime
    state: str
    note: str
    #: None for the last.
    lasted: timedelta | None


@dataclass(frozen=True, slots=True)
class Wait:
    reason: str
    lasted: timedelta
    #: For the reason that holds now: when it would have begun had it held without a break, for the browser to count.
    counts_from: datetime | None


def changes_of(job: Job) -> list[StateChange]:
    times = [datetime.fromisoformat(each["at"]) for each in job.timeline]
    return [
        StateChange(at, each["state"], each["note"], end - at if end else None)
        for each, at, end in zip(job.timeline, times, [*times[1:], None], strict=False)
    ]


def waits_of(job: Job) -> list[Wait]:
    """Those that are over and took under a second are left out."""
    found = []
    for reason, seconds in seconds_waited(job.waits, timezone.now()).items():
        counts_from = None
        if reason == job.waits["reason"]:
            earlier = timedelta(seconds=job.waits["ended"].get(reason, 0))
            counts_from = datetime.fromisoformat(job.waits["since"]) - earlier
        if counts_from or seconds >= 1:
            found.append(Wait(reason, timedelta(seconds=seconds), counts_from))
    return found
