"""A gang that gave up its room because its pods did not come up. A condition of its PodGroup keeps the count."""

from datetime import UTC, datetime
from typing import NamedTuple

from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupCondition

CONDITION, _REASON = "Requeued", "Attempt"
FIRST_PAUSE_S, LONGEST_PAUSE_S = 60.0, 3600.0


class Setback(NamedTuple):
    """Later ones compare higher."""

    attempts: int = 0
    #: When the last one was given up, in whole Unix seconds.
    at: int = 0

    @property
    def until(self) -> float:
        return self.at + min(FIRST_PAUSE_S * 2 ** min(self.attempts - 1, 16), LONGEST_PAUSE_S)

    @classmethod
    def of(cls, group: PodGroup) -> "Setback":
        for each in group.status.conditions:
            count = each.reason.removeprefix(_REASON)
            if each.type == CONDITION and each.last_transition_time and count.isdecimal() and len(count) < 9:
                return cls(int(count), int(each.last_transition_time.timestamp()))
        return NO_SETBACK

    def as_condition(self) -> PodGroupCondition:
        message, at = "Its pods did not all run in time.", datetime.fromtimestamp(self.at, UTC)
        return PodGroupCondition(CONDITION, "True", f"{_REASON}{self.attempts}", message, last_transition_time=at)


NO_SETBACK = Setback()
