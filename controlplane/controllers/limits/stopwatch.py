"""How long an attempt has run, in a way that no wrong or jumping clock makes longer."""

import math
import time
from datetime import UTC, datetime

from controlplane.cluster.events import event_body
from controlplane.cluster.port import Cluster, NotFound, Refused
from controlplane.controllers.writer import COMPONENT
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import EVENT, POD_GROUP
from scheduler.manifests.meta import Manifest

#: One reading serves all attempts that are first seen within this time.
READING_LIFE_S = 1.0
#: The API server cuts its times to the second.
_ROUNDING_S = 1.0


class Stopwatch:
    """Placements carry the API server's time, so that is read once for each. A monotonic clock does the rest."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._last = -math.inf, 0.0

    def origin(self, namespace: str, placed_at: int) -> float:
        """By `time.monotonic`, the latest that the placement can have been. Raises Unavailable."""
        at, reading = self._last
        if time.monotonic() - at > READING_LIFE_S:
            reading = server_time(self._cluster, namespace)
            at = time.monotonic()
            self._last = at, reading
        return min(time.monotonic(), at - (reading - placed_at - _ROUNDING_S))


def server_time(cluster: Cluster, namespace: str) -> float:
    """A dry run stores nothing, and its answer has a creation time."""
    now = datetime.now(UTC)
    body = event_body(
        POD_GROUP, namespace, "clock", "", type="Normal", reason="Clock", message="", component=COMPONENT, now=now
    )
    try:
        return convert(cluster.create(EVENT, body, dry_run=True), Manifest).metadata.created
    except (Refused, NotFound):
        return now.timestamp()
