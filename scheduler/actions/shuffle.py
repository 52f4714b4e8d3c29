from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions

REASON = "Shuffled"


class Shuffle(Action):
    """Evicts the running pods that plugins name. The first tier that names any decides. It places nothing."""

    name = "shuffle"

    def run(self, session: Session) -> None:
        evicted = False
        for tier in session.tiers(Evictions.unwanted):
            for plugin in tier:
                for task, message in plugin.unwanted():
                    session.journal.evict(task, REASON, message)
                    evicted = True
            if evicted:
                return
