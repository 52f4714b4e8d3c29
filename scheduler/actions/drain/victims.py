"""Whom a hero may evict: lesser jobs of any queue, within quota or not."""

from collections.abc import Container, Sequence

from scheduler.eviction.listing import listed
from scheduler.eviction.stock import VictimRules
from scheduler.eviction.victims import Victims
from scheduler.eviction.wording import taker_as_seen
from scheduler.framework.bundles import Bundle, Listing, Rank
from scheduler.framework.claim import Claim
from scheduler.framework.session import Session
from scheduler.manifests.gpus import measure
from scheduler.manifests.names import PREEMPTION
from scheduler.plan.drains import victim_mark
from scheduler.plugins.hero.heroes import HeroSettings, is_hero
from scheduler.plugins.protections.pdb import DisruptionBudgets
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task
from scheduler.times.limits import LimitBook

_ALIKE = Rank()


class HeroVictims(Victims):
    def __init__(
        self,
        session: Session,
        claim: Claim,
        settings: HeroSettings,
        *,
        spares_young: bool = True,
        agreed: Container[str] | None = None,
    ) -> None:
        """With `agreed`, only the jobs whose `victim_mark` is there."""
        super().__init__(session, claim, VictimRules(reclaims=False, by_gang=True))
        self._settings, self._spares_young, self._agreed = settings, spares_young, agreed
        #: By key, the jobs that it has left out for their queue's least run time, and when that is over.
        self.young: dict[str, float] = {}
        # Budgets bind a drain whether or not the config lists their plugin.
        self._budgets = DisruptionBudgets(session, None, frozenset())

    def listing(self, presumes: bool) -> Listing:
        """The smallest first."""
        state = self._state
        holders = (job for jobs in state.charges.holders.values() for job in jobs.values() if job.group)
        lesser = (job for job in holders if state.priority_of(job) < self._priority)
        if (agreed := self._agreed) is not None:
            lesser = (job for job in lesser if victim_mark(job.key) in agreed)
        found = [job for job in lesser if not (is_hero(state, job, self._settings) or self._is_young(job))]
        found.sort(key=lambda job: (measure(job.allocated), job.count(Status.BOUND), -job.created, job.key))
        return listed(state.nodes, self, found, range(len(found)))

    def weight(self, job: Job, is_whole: bool) -> int:
        """A drain is costed in GPUs, so that the choice which an admin is shown does not shift with time."""
        return 1

    def why(self, bundle: Bundle) -> tuple[str, str]:
        hero, victim = self._claim.job, self._state.jobs[bundle.tasks[0].job]
        seen = taker_as_seen(self._state, hero, victim)
        who = f"hero job {seen.job}" if seen else "a hero job"
        return PREEMPTION, f"Evicted by a drain for {who}, which needs this network domain to itself."

    def _is_young(self, job: Job) -> bool:
        until = self._state.book(LimitBook).sheltered_until(job) if self._spares_young else 0.0
        if is_young := until > self._session.now:
            self._session.wake_by(until)
            self.young[job.key] = until
        return is_young

    def _kind_of(self, job: Job) -> Job:
        return job

    def _bundle(self, job: Job, task: Task, beside: Sequence[Task], exact: bool) -> Bundle | None:
        tasks = self._with_its_gang(job, task, beside)
        going = set(tasks)
        beside = [each for each in beside if each not in going]
        if any(task.is_critical for task in tasks):
            return None
        if exact and (self._budgets.protects(tasks, beside) or self._session.protects(tasks, beside)):
            return None
        return Bundle(tasks, _ALIKE, is_whole=not job.can_spare([*tasks, *beside]))
