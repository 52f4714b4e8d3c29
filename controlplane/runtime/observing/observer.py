"""The runtime of `--observe`."""

import logging
import threading
import time
from dataclasses import replace

from controlplane.cluster.guard import ReadOnlyCluster
from controlplane.cluster.port import Cluster
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.health import Health
from controlplane.runtime.observing.comparison import Comparison
from controlplane.runtime.observing.observation import Observation
from controlplane.runtime.roles import SCHEDULER
from controlplane.runtime.volcano import VolcanoGuard
from controlplane.runtime.worker import Runtime

log = logging.getLogger(__name__)

RESTART_S = 5.0
FAILURE_SHOWN_S = 60.0


class Observer(Runtime):
    """It watches and publishes as a scheduler does, but holds no Lease, runs no controller and minds no Volcano."""

    def __init__(self, cluster: Cluster, *, identity: str, config_file: ConfigFile, grace: float) -> None:
        cluster = ReadOnlyCluster(cluster)
        super().__init__(cluster, identity=identity, config_file=config_file, roles=())
        self.roles, self._guard = frozenset({SCHEDULER}), VolcanoGuard(self.cache, needed=False)
        self.comparison = Comparison(grace, self.metrics.registry)
        self._observation: Observation | None = None
        self._failed_at = float("-inf")
        self._observing = threading.Thread(target=self._observe, name="observer", daemon=True)

    def start(self) -> None:
        super().start()
        if not self._observing.ident:
            self._observing.start()

    @property
    def _loop(self) -> Observation | None:
        return self._observation

    def term(self) -> int | None:
        """It needs no Lease to write to its own database."""
        return 1

    def problems(self) -> list[str]:
        found = super().problems()
        if time.monotonic() - self._failed_at < FAILURE_SHOWN_S:
            found.append("The observer met an internal error and restarted. See its log.")
        return found

    def health(self) -> Health:
        # Only a leader's reports reach the mirror.
        return replace(super().health(), leading=True)

    def _observe(self) -> None:
        log.info("Observing: nothing is written to the cluster")
        while not self._stopping.is_set():
            offer = self._begin_reports()
            try:
                self._observation = Observation(
                    self.cache, self._config_file, self.metrics, self.comparison, offer, self._crashed_on
                )
                self._observation.run(self._stopping)
            except Exception:
                log.exception("The observer failed, and starts afresh")
                self._observation, self._failed_at = None, time.monotonic()
                self._stopping.wait(RESTART_S)
