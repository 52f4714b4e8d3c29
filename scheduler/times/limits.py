"""The limits that hold for the queues and jobs of a state."""

import math

from scheduler.manifests import names
from scheduler.manifests.names import JOB_TIMES
from scheduler.manifests.time.attempts import Attempt, moment_in
from scheduler.manifests.time.limits import TimePolicy, readable_seconds
from scheduler.state.books import Book
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: The engine's time of a placement and the API server's differ by less than this.
_SAME_START_S = 2.0


class LimitBook(Book):
    """An annotation that cannot be read counts as absent, so that it ends no job."""

    _policies: tuple[int, dict[str, TimePolicy]] = (-1, {})
    _with_idle_timeout: tuple[int, list[str]] = (-1, [])

    def policy_of(self, queue: str) -> TimePolicy:
        """With what holds above the queue."""
        tree = self.state.queues
        if self._policies[0] != tree.epoch:
            self._policies = tree.epoch, {}
        if (policy := self._policies[1].get(queue)) is None:
            records = filter(None, map(tree.records.get, tree.path(queue)))
            policy = self._policies[1][queue] = TimePolicy.along(each.manifest.metadata for each in records)
        return policy

    def limit_of(self, job: Job) -> float:
        """How many seconds each attempt may run, or the one under way with its grace. Infinite if it has no limit."""
        if job.runs_elsewhere:
            return math.inf  # Pumice ends no pod of another scheduler.
        attempt = Attempt.of(job.group.metadata) if job.group and job.tasks[Status.BOUND] else None
        if attempt and abs(job.started(0.0)[0] - attempt.started) < _SAME_START_S:
            return attempt.allowed
        extension = readable_seconds(job.group.metadata, names.RUNTIME_EXTENSION) if job.group else None
        return self.policy_of(job.queue).limit_for(declared(job, names.MAX_RUNTIME)) + (extension or 0)

    def sheltered_until(self, job: Job) -> float:
        """When its queue's least run time is over. 0 if there is none, or if the job has only just been given room."""
        if not (least := self.policy_of(job.queue).min_runtime):
            return 0.0
        placed = [task.bound_at for task in job.tasks[Status.BOUND].values() if not task.fresh]
        return min(placed) + least if placed else 0.0

    def is_idle(self, job: Job) -> bool:
        """Whether it has been told that it is idle, and has had no pod placed since."""
        if not (job.group and (told := moment_in(job.group.metadata, names.RUNTIME_IDLE))):
            return False
        tasks = job.tasks[Status.BOUND].values()
        is_same_run = bool(tasks) and not any(task.fresh or task.bound_at > told for task in tasks)
        return is_same_run and self.policy_of(job.queue).idle_timeout is not None

    def idle_jobs(self) -> list[Job]:
        tree, holders = self.state.queues, self.state.charges.holders
        if self._with_idle_timeout[0] != tree.epoch:
            self._with_idle_timeout = tree.epoch, [key for key in tree.records if self.policy_of(key).idle_timeout]
        watched = (holders.get(queue, {}) for queue in self._with_idle_timeout[1])
        return [job for jobs in watched for job in jobs.values() if self.is_idle(job)]


def declared(job: Job, key: str) -> float | None:
    """The duration in that annotation of its Volcano Job, or else of its PodGroup."""
    for each in (job.owner, job.group):
        if each and key in each.metadata.annotations and (seconds := readable_seconds(each.metadata, key)):
            return seconds
    return None


def times_stated(job: Job) -> tuple[str | None, ...]:
    """All that its Volcano Job and its PodGroup say of how long it runs."""
    return tuple([each.metadata.annotations.get(key) for each in (job.owner, job.group) if each for key in JOB_TIMES])
