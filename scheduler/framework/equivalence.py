"""Equivalence classes: the one key that says which jobs, and which pods, may share their answers.

The basic key of a job is its namespace, user, queue, phase, PodGroup spec, templates and stated times, with the
keys of its pods while it waits, and their sums once it runs. A pod's is its shape, role and priority. Each plugin adds
what else it reads. A job or pod that is like no other is its own key.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import groupby, repeat
from operator import attrgetter
from typing import Any

import msgspec

from scheduler.framework.memo import Memo
from scheduler.framework.setup import Config
from scheduler.manifests.names import JOB_HELD_REASONS
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task
from scheduler.times.limits import times_stated
from scheduler.times.runs import RunBook

_encode = msgspec.json.Encoder().encode
_POSITION = attrgetter("position")
_BASICS = attrgetter("shape", "role", "priority", "pod.spec.priority_class_name", "pod.spec.preemption_policy")
#: Places in `Job.equivalence`, after what it was worked out for.
_KEY, _IS_MARKED, _WAITING_PODS = 5, 6, 7
_PENDING, _BOUND = Status.PENDING, Status.BOUND


class Classes:
    """Serves one state under one config."""

    def __init__(self, state: State, config: Config) -> None:
        self._state, self._is_off = state, not config.takes_shortcuts
        declared = [(each.plugin.reads, each.settings) for each in config.plugins if each.plugin.reads]
        self._job_readers = [(reads.job, settings) for reads, settings in declared if reads.job]
        self._pod_readers = [(reads.pod, settings) for reads, settings in declared if reads.pod]

    def of_job(self, job: Job) -> Hashable:
        return job if self._is_off or job.claimed else self._known(job)[_KEY] or job

    def of_pod(self, job: Job, task: Task) -> Hashable:
        if self._is_off:
            return task
        return _BASICS(task), *[read(settings, job, task) for read, settings in self._pod_readers]

    def of_pods(self, job: Job) -> Callable[[Task], Hashable]:
        """As `of_pod`, for the job's bound pods, and far quicker where no plugin reads anything of them."""
        return partial(self.of_pod, job) if self._is_off or self._known(job)[_IS_MARKED] else _BASICS

    def of_attempt(self, job: Job) -> Hashable:
        """As `of_job`, for placing its pods. Other pods' affinity may speak of them, which no key can foresee."""
        neighbours = self._state.neighbours
        is_picked = neighbours.has_terms and any(map(neighbours.terms_picking, job.tasks[_PENDING].values()))
        return job if is_picked else self.of_job(job)

    def _known(self, job: Job) -> tuple[Any, ...]:
        """One flat tuple, since a job keeps it for as long as it runs."""
        as_of = self, job.version, job.recounts, job.phase, job.hopeless
        if (known := job.equivalence)[:_KEY] == as_of:
            return known
        if bound := job.tasks[_BOUND].values():
            is_marked = False
            for read, settings in self._pod_readers:
                for task in bound:
                    is_marked = is_marked or read(settings, job, task) is not None
            pods = self._while_running(job, is_marked)
            job.equivalence = *as_of, None if pods is None else self._key(job, pods), is_marked, None
        else:
            # Admission changes a job's class, but not those of its pods.
            pods = (known[:3] == as_of[:3] and known[_WAITING_PODS]) or self._while_waiting(job)
            job.equivalence = *as_of, None if pods is None else self._key(job, pods), False, pods
        return job.equivalence

    def _of_each(self, job: Job, tasks: Iterable[Task]) -> Iterator[Hashable]:
        """As `of_pod`, by position."""
        tasks = sorted(tasks, key=_POSITION)
        reads = [map(read, repeat(settings), repeat(job), tasks) for read, settings in self._pod_readers]
        return zip(map(_BASICS, tasks), *reads, strict=True)

    def _key(self, job: Job, pods: tuple[Hashable, ...]) -> Hashable:
        group = job.group
        if not group or job.told_idle or group.spec.sub_group_policy or group.spec.topology_affinity:
            return None
        if job.stranded or (not job.tasks[_BOUND] and (job.setback.attempts or job.failed_on)):
            return None
        is_held = job.owner and job.owner.status.state.reason in JOB_HELD_REASONS
        read = [read(settings, job) for read, settings in self._job_readers] if self._job_readers else ()
        return (
            job.namespace,
            job.user,
            job.queue,
            job.phase,
            job.hopeless,
            is_held,
            job.may_start_in_steps,
            job.templates,
            job.is_queued,
            job.runs_elsewhere,
            times_stated(job),
            _encode(group.spec),
            *read,
            *pods,
        )

    def _while_running(self, job: Job, is_marked: bool) -> tuple[Hashable, ...] | None:
        ready, bound, held = job.ready, job.tasks[_BOUND].values(), job.allocated
        if job.phase != "Running" or job.troubled or not job.min_member <= ready == sum(map(len, job.tasks)):
            return None
        roles = tuple(job.placed_roles.items()) if job.min_roles else ()
        pods = tuple(self._of_each(job, bound)) if is_marked else len(bound)
        return ready, pods, roles, *held, *held.values()

    def _while_waiting(self, job: Job) -> tuple[Hashable, ...] | None:
        tasks = job.tasks[_PENDING].values()
        if len(tasks) < sum(map(len, job.tasks)) or (job.admitted and not tasks):
            return None  # ResourceQuotas have yet to count an admitted job without pods, so the session must
        if job.key in self._state.kept or any(task.nominated or task.pod.spec.resource_claims for task in tasks):
            return None
        pods = [(key, len(list(run))) for key, run in groupby(self._of_each(job, tasks))]
        return self._state.book(RunBook).likeness(job), *pods


def classes_in(memo: Memo, state: State, config: Config) -> Classes:
    return memo.get("classes", None, None, lambda: Classes(state, config))
