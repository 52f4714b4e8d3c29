"""Changes that have to do with time: a limit that fits a gap, and waiting for a moment."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Self

from scheduler.explain.answers import Patch, Step
from scheduler.explain.changes.base import Change, merge
from scheduler.explain.changes.editing import unbound_pods
from scheduler.explain.world import World
from scheduler.manifests import kinds, names
from scheduler.manifests.duration import parse_duration, short_duration
from scheduler.reasons.kept import clock_text
from scheduler.reasons.redaction import LabelText
from scheduler.state.jobs import Job

_ROUND = tuple(
    map(
        parse_duration,
        ["5m", "10m", "15m", "20m", "30m", "45m", "1h", "90m", "2h", "3h", "4h", "6h", "8h", "12h", "18h", "1d", "36h"],
    )
)
_DAY = 86400
#: A limit must still fit its gap once somebody has read the remedy and applied it.
TO_APPLY_S = 60


def limits_within(gaps: Iterable[float], least: float) -> tuple[int, ...]:
    """For each gap, the longest round limit that fits it and is `least` or more. The longest come first."""
    found = set()
    for gap in (each - TO_APPLY_S for each in gaps):
        longest = gap // _DAY * _DAY if gap >= 2 * _DAY else max((each for each in _ROUND if each <= gap), default=0)
        # What the job needs may lie between a round limit and the gap.
        if 0 < (limit := max(longest, math.ceil(least / 60) * 60)) <= gap:
            found.add(int(limit))
    return tuple(sorted(found, reverse=True))


def limit_patches(world: World, job: Job, seconds: int) -> list[Patch]:
    given = list(filter(None, (job.owner, world.get(kinds.POD_GROUP, job.key))))
    patch = {"metadata": {"annotations": {names.MAX_RUNTIME: short_duration(seconds)}}}
    return [merge(each, patch) for each in given or unbound_pods(world, job)]


@dataclass(frozen=True)
class LimitRuntime(Change):
    #: In seconds, the longest first. The last is the one that is set.
    limits: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.limits)

    def resized(self, size: int) -> Self:
        return replace(self, limits=self.limits[:size])

    def after(self, earlier: Self) -> Self:
        return replace(self, limits=(*earlier.limits, *self.limits))

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        limit = short_duration(self.limits[-1])
        patches = tuple(limit_patches(world, job, self.limits[-1]))
        message = f"Give it a time limit of {limit}, so that it can start now and be gone before the room is needed."
        return Step(self.code, message, "job-owner", patches) if patches else None


@dataclass(frozen=True)
class _WaitUntil(Change):
    moment: int

    @property
    def target(self) -> Hashable:
        return _WaitUntil

    def _waiting(self, what: str) -> Step:
        return Step(self.code, f"Wait until {clock_text(self.moment)}, when {what}.", "time", (), until=self.moment)

    def complete(self, world: World, job: Job, step: Step) -> Step:
        world.pass_time(self.moment)
        return step


@dataclass(frozen=True)
class WaitForReservation(_WaitUntil):
    reservation: LabelText

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        return self._waiting(f"reservation {shown.reservation} ends")


@dataclass(frozen=True)
class WaitForMinRuntime(_WaitUntil):
    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        return self._waiting("the jobs that it may evict have had their least run time")
