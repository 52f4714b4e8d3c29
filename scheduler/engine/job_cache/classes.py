"""Waiting jobs that differ only in name and age."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from operator import attrgetter

import msgspec

from scheduler.manifests.names import JOB_HELD_REASONS, PREEMPTABLE
from scheduler.plugins.sla import WAITING_TIME
from scheduler.reasons import Reason
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

_encode = msgspec.json.Encoder(order="deterministic").encode
#: A job's place in line among its kin. No two have the same.
_Age = tuple[float, str]


def kinship_of(job: Job) -> Hashable:
    """All that the counts and the quotas read of a job. One with anything of its own is kin to no other."""
    group, tasks = job.group, job.tasks[Status.PENDING].values()
    if not group or group.spec.sub_group_policy or group.spec.topology_affinity or job.claimed:
        return job
    if len(tasks) < sum(map(len, job.tasks)) or any(task.nominated or task.pod.spec.resource_claims for task in tasks):
        return job
    if job.admitted and not tasks:
        return job  # ResourceQuotas have yet to count it, so the session must
    meta = group.metadata
    marks = {key: value for key, value in meta.annotations.items() if key.startswith(("volcano.sh/", WAITING_TIME))}
    return (
        *(job.namespace, job.queue, job.phase, job.hopeless, job.templates),
        job.owner and job.owner.status.state.reason in JOB_HELD_REASONS,
        _encode((group.spec, marks, meta.labels.get(PREEMPTABLE))),
        tuple(map(_traits, sorted(tasks, key=attrgetter("position")))),
    )


def _traits(task: Task) -> Hashable:
    spec = task.pod.spec
    return task.shape, task.role, task.priority, spec.priority_class_name, spec.preemption_policy


class Kin:
    """Every order keeps them oldest first, so a session can judge them all by the first few and the last."""

    def __init__(self, kinship: Hashable, now: float) -> None:
        self.kinship = kinship
        #: When a session last looked at every one of them.
        self.all_seen_at = now
        #: Whether counting was not enough to rule the last of them out, so that each needs a try of its own.
        self.needs_tries = False
        #: What those are told that the last session skipped, and since when.
        self.told: tuple[Reason, ...] = ()
        self.told_at = now
        #: Those that a session has looked at, and that may have been told something else.
        self.told_apart: set[Job] = set()
        self._line: list[tuple[_Age, Job]] = []
        self._ages: dict[Job, _Age] = {}

    def __len__(self) -> int:
        return len(self._line)

    @property
    def admitted(self) -> bool:
        return self._line[0][1].admitted

    def add(self, job: Job) -> None:
        self._ages[job] = age = job.created, job.name
        insort(self._line, (age, job))
        self.told_apart.add(job)

    def remove(self, job: Job) -> None:
        del self._line[bisect_left(self._line, (self._ages.pop(job),))]
        self.told_apart.discard(job)

    def ends(self, width: int) -> list[Job]:
        """The first `width` and the last, which may be all."""
        line = self._line if width + 1 >= len(self._line) else [*self._line[:width], self._line[-1]]
        return [job for _, job in line]
