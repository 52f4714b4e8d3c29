from scheduler.drains.heroes import HeroSettings, resume_drains
from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin


class Hero(Plugin[HeroSettings]):
    """Says which jobs are heroes, and keeps others out of the domains that the action `drain` clears for them."""

    name = "hero"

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
