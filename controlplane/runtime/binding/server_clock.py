"""A Reservation evicts only once the API server's clock agrees that its start has come."""

import math
import time
from contextlib import suppress

from controlplane.cluster.port import Cluster, ClusterError
from controlplane.controllers.limits.stopwatch import server_time

ASK_EVERY_S = 1.0


class ServerClock:
    """So a worker whose clock is wrong, or jumps, evicts nothing early."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._asked_at = cluster, -math.inf
        #: The API server's time when it was last asked.
        self.reading = -math.inf

    def look(self, moment: float | None) -> None:
        """Asks again, if that moment is waited for. Call it outside the session lock."""
        if moment is not None and self.reading < moment and time.monotonic() - self._asked_at >= ASK_EVERY_S:
            self._asked_at = time.monotonic()
            with suppress(ClusterError):
                self.reading = server_time(self._cluster, "default")
