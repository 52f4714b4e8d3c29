"""A job's time limit, as pages and REST show it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from django.utils import timezone

from controlplane.db.mirror.models import Job, JobKind, JobState, Queue
from controlplane.db.mirror.timing import Timing
from scheduler.manifests import names
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.time.attempts import whole_seconds
from scheduler.manifests.time.limits import TimePolicy

#: By the queue's annotation that sets a limit.
SOURCES = {"": "job", names.MAX_RUNTIME: "queue-max", names.DEFAULT_RUNTIME: "queue-default"}


@dataclass(frozen=True, slots=True)
class TimeLimit:
    #: With the extension.
    seconds: int
    source: str
    extension_seconds: int
    #: None unless an attempt is under way.
    ends_at: datetime | None = None
    #: What is added because the limit came too late for a fair warning.
    grace_seconds: int = 0
    warned: bool = False
    #: Whether it has ended the latest attempt.
    reached: bool = False
    #: Why the job still runs although it has reached it.
    problem: str = ""

    @property
    def seconds_left(self) -> int | None:
        return max(0, int((self.ends_at - timezone.now()).total_seconds())) if self.ends_at else None


class TimeLimits:
    """For any number of jobs that the reader may see, in at most two queries."""

    def __init__(self) -> None:
        limiting = Queue.objects.filter(marks__annotations__has_any_keys=[names.MAX_RUNTIME, names.DEFAULT_RUNTIME])
        self._metas = {
            key: ObjectMeta(annotations=marks["annotations"]) for key, marks in limiting.values_list("key", "marks")
        }
        self._parents = dict(Queue.objects.values_list("key", "parent")) if self._metas else {}

    def of(self, job: Job) -> TimeLimit | None:
        timing = Timing.read(job.timing)
        attempt, extension = timing.attempt, whole_seconds(timing.extension)
        if attempt and (timing.timed_out or job.state == JobState.RUNNING):
            ends = None if timing.timed_out else datetime.fromtimestamp(attempt.ends, UTC)
            grace, problem = attempt.allowed - attempt.limit, attempt.problem * (job.gpus_held + job.ready > 0)
            source = SOURCES.get(attempt.source, "job")
            return TimeLimit(attempt.limit, source, extension, ends, grace, attempt.warned, timing.timed_out, problem)
        is_queued = job.kind in (JobKind.JOB, JobKind.POD_GROUP) and not job.ended_at
        policy = TimePolicy.along(self._path(job.queue) if is_queued else ())
        if (seconds := policy.limit_for(timing.asked)) == math.inf or timing.exempt:
            return None
        source = SOURCES[policy.source_for(timing.asked)]
        return TimeLimit(whole_seconds(seconds + extension), source, extension, reached=timing.timed_out)

    def _path(self, key: str) -> Iterator[ObjectMeta]:
        seen = set()
        while key not in seen:
            seen.add(key)
            if key in self._metas:
                yield self._metas[key]
            key = self._parents.get(key) or names.ROOT_QUEUE


def idle_since(job: Job) -> datetime | None:
    """When a running job was told that its GPUs are idle, if they still are."""
    told = Timing.read(job.timing).idle_at
    return datetime.fromtimestamp(told, UTC) if told and job.state == JobState.RUNNING else None
