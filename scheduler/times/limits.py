"""The limits that hold for the queues and jobs of a state."""

from contextlib import suppress

from scheduler.manifests import names
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.names import JOB_TIMES
from scheduler.manifests.time.limits import TimePolicy, seconds_in
from scheduler.state.books import Book
from scheduler.state.jobs import Job


class LimitBook(Book):
    """An annotation that cannot be read counts as absent, so that it ends no job."""

    _policies: tuple[int, dict[str, TimePolicy]] = (-1, {})

    def policy_of(self, queue: str) -> TimePolicy:
        """With what holds above the queue."""
        tree = self.state.queues
        if self._policies[0] != tree.epoch:
            self._policies = tree.epoch, {}
        if (policy := self._policies[1].get(queue)) is None:
            policy = TimePolicy()
            for record in filter(None, map(tree.records.get, tree.path(queue))):
                with suppress(ManifestError):
                    policy = TimePolicy.read(record.manifest.metadata).within(policy)
            self._policies[1][queue] = policy
        return policy

    def limit_of(self, job: Job) -> float:
        """How many seconds each attempt may run. Infinite if it has no limit."""
        extension = _seconds(job.group.metadata, names.RUNTIME_EXTENSION) if job.group else None
        return self.policy_of(job.queue).limit_for(declared(job, names.MAX_RUNTIME)) + (extension or 0)


def declared(job: Job, key: str) -> float | None:
    """The duration in that annotation of its Volcano Job, or else of its PodGroup."""
    for each in (job.owner, job.group):
        if each and key in each.metadata.annotations and (seconds := _seconds(each.metadata, key)):
            return seconds
    return None


def times_stated(job: Job) -> tuple[str | None, ...]:
    """All that its Volcano Job and its PodGroup say of how long it runs."""
    return tuple([each.metadata.annotations.get(key) for each in (job.owner, job.group) if each for key in JOB_TIMES])


def _seconds(meta: ObjectMeta, key: str) -> float | None:
    try:
        return seconds_in(meta, key)
    except ManifestError:
        return None
