"""When a CronJob's schedule fires. Times are Unix seconds, and no answer costs more for a longer span."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from scheduler.manifests.duration import parse_duration
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.cron import CronJobSpec

MAX_SCHEDULE_LENGTH = 1000
#: The longest gap between two 29ths of February.
_MOST_YEARS_BETWEEN = 8
#: A change of clocks skips at most two hours, in which a schedule may fire each minute.
_MOST_SKIPPED = 121
_EVERY = "@every "
_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_TERM = re.compile(r"(?:[*?]|(\w+)(?:-(\w+))?)(?:/(\d+))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    first: int
    last: int
    words: tuple[str, ...] = ()

    def expand(self, text: str) -> str:
        """`*`, or every value. croniter's own syntax is wider than Volcano's, and reads some steps differently."""
        values: set[int] = set()
        anything = False
        for term in filter(None, text.split(",")):
            if not (match := _TERM.fullmatch(term)):
                raise ValueError(f"{term[:32]!r} is no {self.name}; write it like *, 5, 1-5 or */2")
            start, end, step = match.groups()
            low = self._value(start) if start else self.first
            high = self._value(end) if end else low if start and not step else self.last
            if low > high or not (stride := int(step or 1)):
                raise ValueError(f"{term[:32]!r} matches no {self.name}; a range must rise, by a step of 1 or more")
            anything |= not start and stride == 1
            values.update(range(low, high + 1, stride))
        if not values:
            raise ValueError(f"the {self.name} is empty; write * for any")
        return "*" if anything else ",".join(map(str, sorted(values)))

    def _value(self, text: str) -> int:
        if text.lower() in self.words:
            return self.first + self.words.index(text.lower())
        if not (text.isdigit() and self.first <= int(text) <= self.last):
            raise ValueError(f"{text[:32]!r} is no {self.name}; use {self.first} to {self.last}")
        return int(text)


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    _Field("day of the week", 0, 6, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)


@dataclass(frozen=True, slots=True)
class Interval:
    """`@every`, which counts from the last run."""

    seconds: int

    def around(self, since: float, now: float) -> tuple[float | None, float | None]:
        runs = max(0, math.floor((now - since) / self.seconds))
        return since + runs * self.seconds if runs else None, since + (runs + 1) * self.seconds


@dataclass(frozen=True, slots=True)
class Calendar:
    fields: tuple[str, ...]
    zone: tzinfo

    def around(self, since: float, now: float) -> tuple[float | None, float | None]:
        """The latest run after `since` that is due by `now`, and the first after `now`."""
        latest = self._nearest(math.floor(now) + 1, backwards=True)
        return latest if latest and latest > since else None, self._nearest(math.floor(now), backwards=False)

    def _nearest(self, start: int, *, backwards: bool) -> float | None:
        from croniter import CroniterBadDateError, croniter

        times = croniter(
            " ".join(self.fields),
            datetime.fromtimestamp(start, self.zone),
            max_years_between_matches=_MOST_YEARS_BETWEEN,
        )
        for _ in range(_MOST_SKIPPED):
            try:
                found: datetime = times.get_prev(datetime) if backwards else times.get_next(datetime)
            except CroniterBadDateError:
                break
            # croniter moves a time that the clocks skip to the end of the gap. Kubernetes leaves that run out.
            clock = zip((found.minute, found.hour), self.fields, strict=False)
            if all(field == "*" or str(value) in field.split(",") for value, field in clock):
                return found.timestamp()
        return None


def schedule_of(spec: CronJobSpec) -> Interval | Calendar:
    """Raises ManifestError."""
    zone, text = _zone(spec.time_zone), spec.schedule.strip()
    try:
        if len(text) > MAX_SCHEDULE_LENGTH:
            raise ValueError(f"it is over {MAX_SCHEDULE_LENGTH} characters; use ranges and steps")
        if "TZ" in text:
            raise ValueError("it may not hold TZ or CRON_TZ; put the zone in spec.timeZone")
        if text.startswith(_EVERY):
            return Interval(max(1, int(parse_duration(text.removeprefix(_EVERY)))))
        parts = _SHORTHANDS.get(text, text).split()
        if len(parts) != len(_FIELDS):
            raise ValueError(
                f"{text[:64]!r} is not a schedule; write five fields like '0 3 * * *', @daily or @every 2h"
            )
        return Calendar(tuple(field.expand(part) for field, part in zip(_FIELDS, parts, strict=True)), zone)
    except ValueError as error:
        raise ManifestError("spec.schedule", str(error)) from None


def _zone(name: str | None) -> tzinfo:
    if name is None or name == "UTC":
        return UTC
    if name not in _zone_names():
        raise ManifestError("spec.timeZone", f"{name[:64]!r} is not an IANA time zone; use one like Europe/Paris")
    return ZoneInfo(name)


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime"})
