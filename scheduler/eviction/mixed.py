"""One claim that takes both borrowers in other queues and lesser jobs in its own."""

from collections.abc import Sequence

from scheduler.eviction.listing import joined
from scheduler.eviction.victims import Victims
from scheduler.framework.bundles import Bundle, Listing, Rank
from scheduler.framework.session import Session
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task


class MixedVictims:
    """Borrowers in other queues, and lesser jobs in the claimant's own. Those go first, since they entitle it."""

    def __init__(self, session: Session, queue: str, own: Victims, others: Victims) -> None:
        self._jobs, self._queue, self._own, self._others = session.state.jobs, queue, own, others

    def listing(self, presumes: bool) -> Listing:
        own, others = self._own.listing(presumes), self._others.listing(presumes)
        strangers = [each._replace(is_stranger=True) for each in others.ranks]
        return joined(own, others._replace(ranks=strangers, turn=others.turn + 1))

    def in_order(self, jobs: list[Job]) -> list[Job]:
        return self._of(jobs[0]).in_order(jobs)

    def is_offered(self, task: Task) -> bool:
        return self._of(self._jobs[task.job]).is_offered(task)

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
