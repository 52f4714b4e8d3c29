"""What a queue says of time, and how long a job may run."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.manifests import names
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.meta import ManifestError, ObjectMeta

#: In the order of `TimePolicy`.
QUEUE_ANNOTATIONS = (
    *(names.MAX_RUNTIME, names.DEFAULT_RUNTIME, names.MIN_RUNTIME),
    *(names.IDLE_TIMEOUT, names.RESERVE_AFTER),
)
WORK_ANNOTATIONS = (names.MAX_RUNTIME, names.EXPECTED_RUNTIME)
_MAY_BE_ZERO = (names.MIN_RUNTIME, names.RESERVE_AFTER)


def field_of(key: str) -> str:
    return f"metadata.annotations[{key}]"


def seconds_in(meta: ObjectMeta, key: str) -> float | None:
    """The duration in that annotation, or None if it is absent. Raises ManifestError."""
    if key not in meta.annotations:
        return None
    try:
        seconds = parse_duration(meta.annotations[key])
    except ValueError as error:
        raise ManifestError(field_of(key), str(error)) from None
    if seconds < 1 and key not in _MAY_BE_ZERO:
        raise ManifestError(field_of(key), "must be 1s or more; to set none, leave it out")
    return seconds


def readable_seconds(meta: ObjectMeta, key: str) -> float | None:
    """An annotation that cannot be read counts as absent, so that it ends no job."""
    try:
        return seconds_in(meta, key)
    except ManifestError:
        return None


def durations_of(meta: ObjectMeta) -> dict[str, str]:
    """The annotations that pass from a workload to its PodGroup."""
    return {key: meta.annotations[key] for key in WORK_ANNOTATIONS if key in meta.annotations}


class TimePolicy(NamedTuple):
    """A queue's annotations, in seconds. None is unset."""

    max_runtime: float | None = None
    default_runtime: float | None = None
    min_runtime: float | None = None
    idle_timeout: float | None = None
    reserve_after: float | None = None

    @classmethod
    def along(cls, path: Iterable[ObjectMeta]) -> "TimePolicy":
        """What holds for a queue, given it and those above it. Only admins, who write Queues, shelter jobs."""
        policy = cls()
        for meta in path:
            own = cls(*(readable_seconds(meta, key) for key in QUEUE_ANNOTATIONS))
            policy = (own._replace(min_runtime=None) if meta.namespace else own).within(policy)
        return policy

    def within(self, above: "TimePolicy") -> "TimePolicy":
        """A queue may only tighten what holds above it: its jobs end sooner, and keep room later."""
        shortest = (min(_set(pair), default=None) for pair in zip(self[:-1], above[:-1], strict=True))
        return TimePolicy(*shortest)._replace(reserve_after=max(_set((self[-1], above[-1])), default=None))

    def limit_for(self, asked: float | None) -> float:
        """The limit of a job that asks for that, or for none. Infinite if it has none."""
        return min(asked or self.default_runtime or math.inf, self.max_runtime or math.inf)

    def source_for(self, asked: float | None) -> str:
        """The queue's annotation that gives such a job its limit, or "" if its own does."""
        limit = self.limit_for(asked)
        return "" if limit == asked else names.MAX_RUNTIME if limit == self.max_runtime else names.DEFAULT_RUNTIME


def _set(values: tuple[float | None, ...]) -> list[float]:
    return [each for each in values if each is not None]
