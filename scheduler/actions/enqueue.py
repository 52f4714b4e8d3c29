"""Admits jobs. A Volcano Job gets no pods until then."""

from scheduler.framework.action import Action
from scheduler.framework.line import Line
from scheduler.framework.session import Session


class Enqueue(Action):
    name = "enqueue"

    def run(self, session: Session) -> None:
        line = Line(session, (job for job in session.jobs if not job.admitted))
        while line:
            job = line.pop()
            if job.min_resources and (refusals := session.refusals_to_enqueue(job)):
                session.reasons[job.key] = refusals
            else:
                session.admit(job)
