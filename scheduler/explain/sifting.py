"""Sessions that look in full at a few waiting jobs, and at the others only if free room could start them."""

from collections.abc import Container

from scheduler.engine.job_cache.sieve import Sieve
from scheduler.engine.job_cache.sleepers import Sifting, can_sleep
from scheduler.engine.schedule import decide
from scheduler.explain.trial import TrialState
from scheduler.framework.session import Session
from scheduler.plan.plan import Plan
from scheduler.state.jobs import Job


class Sifter:
    """Serves one state under one config."""

    def __init__(self, state: TrialState) -> None:
        self._state, self._sieve = state, Sieve()
        self._sleepers: dict[Job, None] = {}
        #: Each waiting job's version when it was last seen.
        self._seen: dict[Job, int] = {}

    def schedule(self, session: Session, focus: Container[str]) -> Plan:
        """Only the jobs in `focus` may evict."""
        state, sleepers = self._state, self._sleepers
        waiting = state.every_waiting_job()
        seen, self._seen = self._seen, {job: job.version for job in waiting}
        for job in {job for job, _ in seen.items() ^ self._seen.items()}:
            self._sieve.forget(job)
            sleepers.pop(job, None)
            if job in self._seen and can_sleep(job):
                sleepers[job] = None
        absent = {job for job in waiting if job.key in state.absent}
        awake = [job for job in waiting if job.key in focus or job.key in state.kept or job not in sleepers]
        awake = [job for job in awake if job not in absent]
        session.asleep = Sifting(self._sleepers, self._sieve, absent)
        session.woken = {job for job in awake if job.key not in focus}
        result = decide(session, awake)
        state.effort += len(result.woken.union(awake))
        return result.plan
