"""How long a queue's gangs may be in trouble."""

from contextlib import suppress

from scheduler.framework.session import Session
from scheduler.manifests.health import Timeouts
from scheduler.manifests.meta import ManifestError
from scheduler.queues.references import is_namespaced


def timeouts_by_queue(session: Session) -> dict[str, Timeouts]:
    """The nearest that are set on a queue's path. An annotation that cannot be read counts as absent."""
    tree = session.state.queues

    def of(queue: str) -> Timeouts:
        found = Timeouts()
        for key in reversed(tree.path(queue)):
            with suppress(ManifestError):
                own = Timeouts.read(tree.records[key].manifest.metadata, found)
                # A tenant's own queue can only shorten them.
                found = Timeouts(*map(_shorter, own, found)) if is_namespaced(key) else own
        return found

    return session.memo.get("timeouts", None, tree.epoch, lambda: {key: of(key) for key in tree.records})


def _shorter(first: float, second: float) -> float:
    return min(first or second, second or first)
