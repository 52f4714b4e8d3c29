"""The stretch of time in view. Times are in Unix seconds, and are worded in UTC."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from controlplane.selectors.time.timetable import LAST_MOMENT

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
#: Each zoom's length, and the time between its ticks.
ZOOMS = {
    "5m": (5 * _MINUTE, _MINUTE),
    "15m": (15 * _MINUTE, 2 * _MINUTE),
    "1h": (_HOUR, 10 * _MINUTE),
    "3h": (3 * _HOUR, 30 * _MINUTE),
    "6h": (6 * _HOUR, _HOUR),
    "12h": (12 * _HOUR, 2 * _HOUR),
    "24h": (_DAY, 3 * _HOUR),
    "3d": (3 * _DAY, 12 * _HOUR),
    "7d": (7 * _DAY, _DAY),
    "30d": (30 * _DAY, 4 * _DAY),
}
#: The view moves on in this many steps of its length, so that most polls find it unchanged.
STEPS = 300
#: The share of the known ends that the first view holds.
_MOST = 0.8


class TimeTick(NamedTuple):
    at: str
    label: str
    is_day: bool
    #: Whether a narrow screen leaves it out, and whether the label lies clear of both edges.
    minor: bool
    labelled: bool


@dataclass(frozen=True, slots=True)
class TimeAxis:
    zoom: str
    now: float
    #: None follows the present.
    chosen_start: float | None = None

    @property
    def length(self) -> int:
        return ZOOMS[self.zoom][0]

    @property
    def is_live(self) -> bool:
        return self.chosen_start is None or self.chosen_start <= self.now

    @property
    def start(self) -> float:
        return self.now - self.now % (self.length / STEPS) if self.is_live else self.chosen_start or 0

    @property
    def end(self) -> float:
        return self.start + self.length

    @property
    def ticks(self) -> list[TimeTick]:
        step, ticks = ZOOMS[self.zoom][1], []
        for count in range(math.floor(self.start / step) + 1, math.ceil(self.end / step)):
            is_day, share = count * step % _DAY == 0, self.share(count * step)
            label = day_text(count * step) if is_day else _clock(count * step)
            ticks.append(TimeTick(f"{share:.2%}", label, is_day, count % 2 == 1, 0.02 < share < 0.95))
        return ticks

    def share(self, moment: float) -> float:
        """From 0 at the left edge to 1 at the right."""
        return min(1.0, max(0.0, (moment - self.start) / self.length))

    def text(self, moment: float) -> str:
        """Today's times go without their day."""
        return _clock(moment) if moment // _DAY == self.now // _DAY else moment_text(moment)


def fitting_zoom(now: float, ends: Iterable[float], must_hold: Iterable[float] = ()) -> str:
    """The closest that holds most of the ends."""
    known = sorted(ends)
    reach = max([*known[int(len(known) * _MOST) :][:1], *must_hold], default=now + _DAY) - now
    return next((zoom for zoom, (length, _) in ZOOMS.items() if reach <= length), "30d")


def axis_around(now: float, start: float, end: float) -> TimeAxis:
    """From now if the stretch can then still be made out, and otherwise from a little before it."""
    length = end - max(start, now)
    if start - now <= 8 * length and end - now <= ZOOMS["30d"][0]:
        return TimeAxis(fitting_zoom(now, (), [end + length / 8]), now)
    zoom = fitting_zoom(0, (), [2 * length])
    return TimeAxis(zoom, now, start - ZOOMS[zoom][0] / 4)


def day_text(moment: float) -> str:
    parts = time.gmtime(min(moment, LAST_MOMENT))
    return time.strftime(f"%a {parts.tm_mday} %b", parts)


def moment_text(moment: float) -> str:
    return f"{day_text(moment)} {_clock(moment)}"


def _clock(moment: float) -> str:
    return f"{int(moment % _DAY // _HOUR):02}:{int(moment % _HOUR // _MINUTE):02}"


def minute_text(moment: float) -> str:
    """As an address has it."""
    return f"{datetime.fromtimestamp(min(moment, LAST_MOMENT), UTC):%Y-%m-%dT%H:%MZ}"
