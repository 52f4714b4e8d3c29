"""Equivalence classes: the one key that says which jobs, and which pods, may share their answers.

The basic key of a job is its namespace, queue, phase, PodGroup spec and templates, with the keys of its pods while it
waits, and their sums once it runs. A pod's is its shape, role and priority. Each plugin adds what else it reads.
A job or pod that is like no other is its own key.
"""

from collections.abc import Hashable
from itertools import groupby
from operator import attrgetter

import msgspec

from scheduler.framework.memo import Memo
from scheduler.framework.setup import Config
from scheduler.manifests.names import JOB_HELD_REASONS
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

_encode = msgspec.json.Encoder().encode
_POSITION = attrgetter("position")


class Classes:
    """Serves one state under one config."""

    def __init__(self, state: State, config: Config) -> None:
        self._state, self._is_off = state, not config.takes_shortcuts
        declared = [(each.plugin.reads, each.settings) for each in config.plugins if each.plugin.reads]
        self._job_readers = [(reads.job, settings) for reads, settings in declared if reads.job]
        self._pod_readers = [(reads.pod, settings) for reads, settings in declared if reads.pod]

    def of_job(self, job: Job) -> Hashable:
        if self._is_off or job.claimed:
            return job
        as_of = self, job.version, job.recounts, job.phase, job.hopeless
        if job.equivalence[0] != as_of:
            job.equivalence = as_of, self._key(job)
        return job.equivalence[1] or job

    def of_pod(self, job: Job, task: Task) -> Hashable:
        if self._is_off:
            return task
        spec = task.pod.spec
        basics = task.shape, task.role, task.priority, spec.priority_class_name, spec.preemption_policy
        return basics, *[read(settings, job, task) for read, settings in self._pod_readers]

    def of_attempt(self, job: Job) -> Hashable:
        """As `of_job`, for placing its pods. Other pods' affinity may speak of them, which no key can foresee."""
        picking = self._state.neighbours.terms_picking
        return job if any(map(picking, job.tasks[Status.PENDING].values())) else self.of_job(job)

    def _key(self, job: Job) -> Hashable:
        group = job.group
        if not group or group.spec.sub_group_policy or group.spec.topology_affinity:
            return None
        pods = self._while_running(job) if job.tasks[Status.BOUND] else self._while_waiting(job)
        if pods is None:
            return None
        is_held = job.owner and job.owner.status.state.reason in JOB_HELD_REASONS
        basics = job.namespace, job.queue, job.phase, job.hopeless, is_held, job.templates, _encode(group.spec), pods
        return basics, *[read(settings, job) for read, settings in self._job_readers]

    def _while_running(self, job: Job) -> Hashable:
        ready, bound = job.ready, job.tasks[Status.BOUND].values()
        if job.phase != "Running" or job.troubled or not job.min_member <= ready == sum(map(len, job.tasks)):
            return None
        roles = tuple(job.placed_roles.items()) if job.min_roles else ()
        marked = any(read(settings, job, task) is not None for read, settings in self._pod_readers for task in bound)
        pods = tuple([self.of_pod(job, task) for task in sorted(bound, key=_POSITION)]) if marked else len(bound)
        return ready, pods, roles, *job.allocated.items()

    def _while_waiting(self, job: Job) -> Hashable:
        tasks = job.tasks[Status.PENDING].values()
        if len(tasks) < sum(map(len, job.tasks)) or (job.admitted and not tasks):
            return None  # ResourceQuotas have yet to count an admitted job without pods, so the session must
        if any(task.nominated or task.pod.spec.resource_claims for task in tasks):
            return None
        keys = [self.of_pod(job, task) for task in sorted(tasks, key=_POSITION)]
        return tuple([(key, len(list(run))) for key, run in groupby(keys)])


def classes_in(memo: Memo, state: State, config: Config) -> Classes:
    return memo.get("classes", None, None, lambda: Classes(state, config))
