"""One claim that takes both borrowers in other queues and lesser jobs in its own."""

from collections.abc import Iterator, Sequence

from scheduler.eviction.victims import Victims
from scheduler.framework.bundles import Bundle, Rank, Rough
from scheduler.framework.session import Session
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task


class MixedVictims:
    """Borrowers in other queues, and lesser jobs in the claimant's own. Those go first, since they entitle it."""

    def __init__(self, session: Session, queue: str, own: Victims, others: Victims) -> None:
        self._jobs, self._queue, self._own, self._others = session.state.jobs, queue, own, others

    def jobs(self) -> list[Job]:
        return self._own.jobs() + self._others.jobs()

    def roughly(self, job: Job) -> Iterator[tuple[Sequence[Task], Rough]]:
        for run, rough in self._of(job).roughly(job):
            yield run, rough._replace(rank=self._ranked(job, rough.rank))

    def bundle(self, task: Task, beside: Sequence[Task]) -> Bundle | None:
        bundle = self._of(job := self._jobs[task.job]).bundle(task, beside)
        return bundle and bundle._replace(rank=self._ranked(job, bundle.rank))

    def go_singly(self, tasks: Sequence[Task], beside: Sequence[Task], rank: Rank) -> int:
        return self._of(self._jobs[tasks[0].job]).go_singly(tasks, beside, rank._replace(is_stranger=False))

    def weight(self, job: Job, is_whole: bool) -> int:
        return self._of(job).weight(job, is_whole)

    def price(self, job: Job, is_whole: bool, gpus: int) -> int:
        return self._of(job).price(job, is_whole, gpus)

    def why(self, bundle: Bundle) -> tuple[str, str]:
        return self._of(self._jobs[bundle.tasks[0].job]).why(bundle)

    def _of(self, job: Job) -> Victims:
        return self._own if job.queue == self._queue else self._others

    def _ranked(self, job: Job, rank: Rank) -> Rank:
        return rank._replace(is_stranger=job.queue != self._queue)
