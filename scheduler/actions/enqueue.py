"""Admits jobs. A Volcano Job gets no pods until then."""

from scheduler.actions.evicting import Evicting
from scheduler.eviction.claims import Claims
from scheduler.framework.line import Line
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session


class Enqueue(Action):
    name = "enqueue"

    def run(self, session: Session) -> None:
        evictors = {each: Claims(session, each.rules) for each in session.config.actions if isinstance(each, Evicting)}
        line = Line(session, (job for job in session.jobs if not job.admitted))
        while line:
            job = line.pop()
            refusals = session.refusals_to_enqueue(job) if job.min_resources else ()
            serving = (claims for action, claims in evictors.items() if action.serves(job))
            if refusals and (job.hopeless or not any(each.would_admit(job, refusals) for each in serving)):
                session.reasons[job.key] = refusals
            else:
                session.admit(job)
