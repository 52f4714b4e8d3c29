"""Clears a network domain for each hero that only other work keeps from starting."""

from scheduler.actions.drain.course import Course
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.plugins.hero.heroes import HeroSettings, is_hero, wrong_marks


class Drain(Action):
    name = "drain"
    needs_plugin = "hero"

    def run(self, session: Session) -> None:
        state, setup = session.state, session.config.setup_of("hero")
        assert setup
        assert isinstance(setup.settings, HeroSettings)
        jobs = {state.jobs[key] for key in state.drains.recorded()}
        jobs.update(job for job in session.jobs if is_hero(state, job, setup.settings))
        for job in sorted(jobs, key=session.job_order):
            Course(session, job, setup.settings).advance()
        session.plan.marks = wrong_marks(session)
