"""A live engine with a clock that a test moves."""

from datetime import UTC, datetime

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from tests.support.builders import NOW, flatten, queue, typed


def stamp(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


def since(moment, documents):
    """With their pods made, and bound if they are, at that moment."""
    for each in (each for each in flatten([documents]) if each["kind"] == "Pod"):
        each["metadata"]["creationTimestamp"] = stamp(moment)
    return documents


class Live:
    def __init__(self, *documents, config=None):
        self.engine = Engine(config or default_config())
        self.put(queue("root"), queue("default", parent="root"), *documents)

    def put(self, *documents):
        for each in flatten(documents):
            self.engine.put(typed(each))

    def drop(self, *documents):
        for each in flatten(documents):
            self.engine.drop(typed(each))

    def at(self, seconds):
        """The plan of a session so long after NOW."""
        return self.engine.session(NOW + seconds)
