"""How long an attempt may run, and when its owner is told. Pure."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.manifests.duration import short_duration
from scheduler.manifests.time.attempts import Attempt, whole_seconds
from scheduler.manifests.time.limits import TimePolicy

#: An attempt that is first seen later than this may have started under other terms.
JUST_STARTED_S = 30.0
LONGEST_NOTICE_S = 900.0
SHORTEST_GRACE_S, LONGEST_GRACE_S = 60.0, 3600.0
#: A warning that is no later than this puts nothing off.
_LATE_S = 5.0


class Terms(NamedTuple):
    """What the job and its queue say now, in seconds."""

    policy: TimePolicy
    asked: float | None
    extension: float = 0.0


def notice(attempt: Attempt) -> float:
    """How long before the end the owner is warned."""
    return min(attempt.limit / 10, LONGEST_NOTICE_S)


def advance(old: Attempt | None, terms: Terms, started: int, ran: float) -> Attempt | None:
    """The record of an attempt that has run for so many seconds. None if it has no limit."""
    is_new = old is None and ran < JUST_STARTED_S
    at_start = (terms.asked or 0.0) if is_new else old.asked if old else None
    # Others were promised the room by what it asked for at its start, so its owner can only shorten that.
    wishes = [terms.asked] if at_start is None else [at_start or None, *filter(None, [terms.asked])]
    asked = min(wishes, key=terms.policy.limit_for)
    if (seconds := terms.policy.limit_for(asked)) == math.inf:
        return None
    limit = whole_seconds(seconds + terms.extension)
    with_grace = whole_seconds(ran + min(max(ran / 10, SHORTEST_GRACE_S), LONGEST_GRACE_S))
    if old is None:
        allowed = limit if is_new else max(limit, with_grace)
    else:
        allowed = max(limit, min(old.allowed, with_grace) if limit < old.limit else old.allowed)
    new = Attempt(started, limit, allowed, terms.policy.source_for(asked), at_start)
    if old and old.warned and old.allowed == allowed:
        return replace(new, warned=True)
    if allowed == limit and ran < allowed - notice(new):
        return new
    is_late = ran + notice(new) > allowed + _LATE_S
    return replace(new, warned=True, allowed=whole_seconds(ran + notice(new)) if is_late else allowed)


def next_look(attempt: Attempt) -> float:
    """In seconds from its start."""
    return attempt.allowed if attempt.warned else attempt.allowed - notice(attempt)


def warning(attempt: Attempt) -> str:
    at = f"{datetime.fromtimestamp(attempt.ends, UTC):%Y-%m-%d %H:%M:%S} UTC"
    grace = " and a grace to save its work" * (attempt.allowed > attempt.limit)
    return f"It will be ended at {at}, after its time limit of {short_duration(attempt.limit)}{grace}."
