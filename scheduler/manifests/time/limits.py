"""What a queue says of time, and how long a job may run."""

import math
from typing import NamedTuple

from scheduler.manifests import names
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.meta import ManifestError, ObjectMeta

_ANNOTATIONS = (names.MAX_RUNTIME, names.DEFAULT_RUNTIME, names.MIN_RUNTIME, names.IDLE_TIMEOUT, names.RESERVE_AFTER)


def seconds_in(meta: ObjectMeta, key: str, *, may_be_zero: bool = False) -> float | None:
    """The duration in that annotation, or None if it is absent. Raises ManifestError."""
    if key not in meta.annotations:
        return None
    field = f"metadata.annotations[{key}]"
    try:
        seconds = parse_duration(meta.annotations[key])
    except ValueError as error:
        raise ManifestError(field, str(error)) from None
    if seconds < 1 and not may_be_zero:
        raise ManifestError(field, "must be 1s or more; to set none, leave the annotation out")
    return seconds


class TimePolicy(NamedTuple):
    """A queue's annotations, in seconds. None is unset."""

    max_runtime: float | None = None
    default_runtime: float | None = None
    min_runtime: float | None = None
    idle_timeout: float | None = None
    reserve_after: float | None = None

    @classmethod
    def read(cls, meta: ObjectMeta) -> "TimePolicy":
        """Raises ManifestError."""
        zero_will_do = (names.MIN_RUNTIME, names.RESERVE_AFTER)
        return cls(*(seconds_in(meta, key, may_be_zero=key in zero_will_do) for key in _ANNOTATIONS))

    def within(self, above: "TimePolicy") -> "TimePolicy":
        """A queue may only tighten what holds above it: its jobs end sooner, and keep room later."""
        shortest = (min(_set(pair), default=None) for pair in zip(self[:-1], above[:-1], strict=True))
        return TimePolicy(*shortest)._replace(reserve_after=max(_set((self[-1], above[-1])), default=None))

    def limit_for(self, asked: float | None) -> float:
        """The limit of a job that asks for that, or for none. Infinite if it has none."""
        return min(asked or self.default_runtime or math.inf, self.max_runtime or math.inf)


def _set(values: tuple[float | None, ...]) -> list[float]:
    return [each for each in values if each is not None]
