"""The record that a PodGroup carries of an attempt under a time limit. Times are whole Unix seconds."""

import math
from typing import Annotated

import msgspec

from scheduler.manifests import names
from scheduler.manifests.annotations import count_in
from scheduler.manifests.duration import short_duration
from scheduler.manifests.meta import ObjectMeta

#: The reason of a Job, an eviction or an event that a limit has brought about.
TIME_LIMIT = "TimeLimit"
#: Keeps every end within the calendar.
LONGEST_S = 100 * 365 * 86400
_Moment = Annotated[int, msgspec.Meta(ge=0, le=2**35)]


class Attempt(msgspec.Struct, frozen=True, omit_defaults=True):
    """It lasts for as long as the group holds room without a break."""

    started: _Moment
    #: In seconds, with the extension.
    limit: _Moment
    #: The limit, or more if that came too late for a fair warning.
    allowed: _Moment
    #: The annotation of the queue that sets the limit, or "" if the job's own does.
    source: str = ""
    #: What the job asked for as it started, with 0 for nothing. None if nobody saw that.
    asked: float | None = None
    warned: bool = False
    #: Once its time is up, when the last of its pods was placed. Later pods belong to the next attempt.
    over: _Moment = 0
    #: Why its pods are still there, long after its time was up.
    problem: str = ""

    @classmethod
    def of(cls, meta: ObjectMeta) -> "Attempt | None":
        if not (text := meta.annotations.get(names.RUNTIME_ATTEMPT)):
            return None
        try:
            return msgspec.json.decode(text, type=cls)
        except (msgspec.MsgspecError, RecursionError):
            return None

    @property
    def ends(self) -> int:
        return self.started + self.allowed

    @property
    def verdict(self) -> str:
        return f"It reached its time limit of {short_duration(self.limit)}"

    def as_text(self) -> str:
        return msgspec.json.encode(self).decode()


def whole_seconds(seconds: float) -> int:
    return math.ceil(min(seconds, LONGEST_S))


def moment_in(meta: ObjectMeta, key: str) -> int:
    """The time in that annotation, or 0."""
    return count_in(meta.annotations.get(key, ""), digits=10) or 0
