"""The hours of each day in which a zone is lent."""

import re
from typing import NamedTuple

DAY = 86400
_CLOCK = r"([01]?\d|2[0-3]):([0-5]\d)"


class DailyWindow(NamedTuple):
    """Seconds after midnight, in UTC. It may cross midnight, and equal ends make it the whole day."""

    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> "DailyWindow":
        """Raises ValueError."""
        if not (found := re.fullmatch(f"{_CLOCK} ?- ?{_CLOCK}", text, re.ASCII)):
            raise ValueError(f"{text[:64]!r} is not a daily window; write it like 10:00-21:00")
        numbers = [int(each) for each in found.groups()]
        return cls(numbers[0] * 3600 + numbers[1] * 60, numbers[2] * 3600 + numbers[3] * 60)

    def holds(self, now: float) -> bool:
        return (now - self.start) % DAY < ((self.end - self.start) % DAY or DAY)

    def next_change(self, now: float) -> float | None:
        if self.start == self.end:
            return None
        moment = now // DAY * DAY + (self.end if self.holds(now) else self.start)
        return moment if moment > now else moment + DAY

    def __str__(self) -> str:
        return "-".join(f"{each // 3600:02}:{each // 60 % 60:02}" for each in self) + " UTC"
