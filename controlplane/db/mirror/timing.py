"""What a job's row keeps of its time limit. Its queue's part is read with the row, since that changes by itself."""

import msgspec

from controlplane.cluster.scope import current_scope
from scheduler.manifests import names
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.time.attempts import TIME_LIMIT, Attempt, moment_in
from scheduler.manifests.time.limits import readable_seconds
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.pod_sets import runs_elsewhere


class Timing(msgspec.Struct, frozen=True, omit_defaults=True):
    """In seconds."""

    asked: float | None = None
    extension: float = 0.0
    #: The one under way, or the last if its limit ended it.
    attempt: Attempt | None = None
    #: When it was told that it is idle, or 0.
    idle_at: int = 0
    #: Whether its limit has ended its latest attempt.
    timed_out: bool = False
    #: Whether no limit holds for it, since another scheduler places its pods.
    exempt: bool = False

    @classmethod
    def read(cls, column: Json) -> "Timing":
        return msgspec.convert(column, cls)


def timing_column(job: Manifest | None, group: Manifest | None, reason: str, before: Json | None) -> Json:
    """`reason` is the Volcano Job's. `before` is the stored column of a job that has ended and lost its group."""
    wishes = (readable_seconds(each.metadata, names.MAX_RUNTIME) for each in (job, group) if each)
    past = Timing.read(before or {})
    attempt = (Attempt.of(group.metadata) if group else None) or past.attempt
    timing = Timing(
        next(filter(None, wishes), None),
        (readable_seconds(group.metadata, names.RUNTIME_EXTENSION) if group else None) or past.extension,
        attempt,
        moment_in(group.metadata, names.RUNTIME_IDLE) if group else 0,
        reason == TIME_LIMIT or bool(attempt and attempt.over and not job),
        isinstance(group, PodGroup) and runs_elsewhere(group, current_scope()),
    )
    column: Json = msgspec.to_builtins(timing)
    return column
