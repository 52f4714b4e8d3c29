from collections.abc import Sequence

from scheduler.framework.arguments import Arguments
from scheduler.framework.claim import Claim, Offer
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Evictions
from scheduler.plugins.hero.heroes import HeroSettings, is_hero, resume_drains
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task


def _would_be_hero(settings: HeroSettings, job: Job) -> Job | None:
    """Each hero has a drain record of its own."""
    spec = job.group.spec if job.group else None
    return job if spec and spec.priority_class_name == settings.priority_class and spec.network_topology else None


class Hero(Plugin[HeroSettings], Evictions):
    """Says which jobs are heroes, and keeps others out of the domains that the action `drain` clears for them."""

    name = "hero"
    reads = Reads(job=_would_be_hero)

    @classmethod
    def read_settings(cls, arguments: Arguments) -> HeroSettings:
        timeout = arguments.duration("hero.drainTimeout", 1800.0) or 0.0
        if not 1 <= timeout <= 1e8:
            raise arguments.error("hero.drainTimeout", "expected a duration from 1s to 27000h")
        return HeroSettings(
            priority_class=arguments.text("hero.priorityClassName") or "hero",
            timeout=timeout,
            cool_off=arguments.duration("hero.coolOff", 600.0) or 0.0,
            max_attempts=arguments.integer("hero.maxAttempts", 3, least=1),
            dry_run=arguments.flag("hero.dryRun", False),
        )

    def session_opens(self) -> None:
        if self.session.config.runs("drain"):
            resume_drains(self.session, self.settings)

    def reclaimable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        """A drain evicts within quota too. If its victims could reclaim the hero's minimum, it would drain again."""
        job = self.state.jobs[victims[0].job]
        drains = is_hero(self.state, job, self.settings) and self.session.config.runs("drain")
        is_kept = drains and not self.settings.dry_run and not job.can_spare([*victims, *beside])
        return Offer.VETO if is_kept else Offer.ABSTAIN
