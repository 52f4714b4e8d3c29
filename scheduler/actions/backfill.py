"""Places the pods that request nothing, by filters and pod count."""

from scheduler.actions.turns import Turns, placeable_jobs
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.state.shapes import Shape


class Backfill(Action):
    name = "backfill"

    def run(self, session: Session) -> None:
        Turns(session, _requests_nothing).run(placeable_jobs(session, _requests_nothing))


def _requests_nothing(shape: Shape) -> bool:
    return shape.best_effort
