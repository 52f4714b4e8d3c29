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
#: How many more jobs than the state has may be remembered, before all are forgotten.
_SLACK = 1000


class Classes:
    """Serves one state under one config."""

    def __init__(self, state: State, config: Config) -> None:
        self._state, self._is_off = state, not config.takes_shortcuts
        declared = [(each.plugin.reads, each.settings) for each in config.plugins if each.plugin.reads]
        self._job_readers = [(reads.job, settings) for reads, settings in declared if reads.job]
        self._pod_readers = [(reads.pod, settings) for reads, settings in declared if reads.pod]
        self._known: dict[Job, tuple[object, Hashable]] = {}

    def of_job(self, job: Job) -> Hashable:
        if self._is_off or job.claimed:
            return job
        as_of, known = (job.version, job.recounts, job.phase, job.hopeless), self._known.get(job)
        if known is None or known[0] != as_of:
            if len(self._known) > 2 * len(self._state.jobs) + _SLACK:
                self._known.clear()
            known = self._known[job] = as_of, self._key(job)
        return known[1]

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
            return job
        pods = _while_running(job) if job.tasks[Status.BOUND] else self._while_waiting(job)
        if pods is None:
            return job
        is_held = job.owner and job.owner.status.state.reason in JOB_HELD_REASONS
        basics = job.namespace, job.queue, job.phase, job.hopeless, is_held, job.templates, _encode(group.spec), pods
        return basics, *[read(settings, job) for read, settings in self._job_readers]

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


def _while_running(job: Job) -> Hashable:
    ready = job.ready
    if job.phase != "Running" or job.troubled or not job.min_member <= ready == sum(map(len, job.tasks)):
        return None
    roles = tuple(job.placed_roles.items()) if job.min_roles else ()
    return ready, len(job.tasks[Status.BOUND]), roles, *job.allocated.items()
