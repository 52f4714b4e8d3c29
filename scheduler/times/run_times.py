"""How long a job will run."""

import math
from typing import NamedTuple

from scheduler.manifests import names
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.gpus import measure, whole_gpus
from scheduler.plan.timetable import Basis
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task
from scheduler.times.history import HistoryBook, stem_of
from scheduler.times.limits import LimitBook

#: Stands for the run time of a job that will end, nobody knows when. Infinity is for one that will not.
UNKNOWN = 1e15
_SERVICES = frozenset({"ReplicaSet", "Deployment", "StatefulSet", "DaemonSet", "LeaderWorkerSet", "RayService"})


class Said(NamedTuple):
    """What a job's manifests say of its run time, beside its limit."""

    #: Its pods' `activeDeadlineSeconds`.
    deadline: float
    declared: float | None
    is_service: bool
    gpus: int
    stem: str


class RunTime(NamedTuple):
    """Of one attempt, in seconds."""

    likely: float
    #: What it is safe to count on, before it is let into room that is needed later.
    at_most: float
    limit: float
    basis: Basis

    @property
    def is_known(self) -> bool:
        return self.likely < UNKNOWN


def said_by(job: Job) -> Said:
    task = next((task for tasks in job.tasks for task in tasks.values()), None)
    deadline = (task.pod.spec.active_deadline_seconds if task else None) or math.inf
    owners = (each.metadata.controller for each in (job.group, task and task.pod) if each)
    is_service = any(each and each.kind in _SERVICES for each in owners)
    return Said(deadline, _declared(job, task), is_service, gpus_of(job), stem_of(job.known_as))


def run_time_of(state: State, job: Job, said: Said) -> RunTime:
    """A declared time comes first, then the history of like jobs, then the limit."""
    limit = min(state.book(LimitBook).limit_of(job), said.deadline)
    history, owner = state.book(HistoryBook), (job.namespace, job.user)
    if said.declared and said.declared < limit:
        return RunTime(said.declared, said.declared, limit, "declared")
    guess = None
    if not (said.is_service or said.declared):
        is_limited = limit < math.inf
        guess = (
            history.within_limit(owner, said.gpus, limit)
            if is_limited
            else history.without_limit(owner, said.gpus, job.queue, said.stem)
        )
    if guess and guess.likely < limit:
        return RunTime(*guess, limit, "history")
    if limit < math.inf:
        return RunTime(limit, limit, limit, "limit")
    length = math.inf if said.is_service else UNKNOWN
    return RunTime(length, length, limit, "none")


def gpus_of(job: Job) -> int:
    """Of its minimum, which is the same before it starts and after."""
    asked: Amounts = job.min_resources or job.allocated or job.unbound
    return whole_gpus(measure(asked))


def _declared(job: Job, task: Task | None) -> float | None:
    stated = (each.metadata.annotations for each in (job.owner, job.group, task and task.pod) if each)
    texts = [each.get(names.EXPECTED_RUNTIME, "") for each in stated]
    for text in filter(None, (*texts, job.owner.spec.running_estimate if job.owner else "")):
        try:
            if seconds := parse_duration(text):
                return seconds
        except ValueError:
            continue
    return None
