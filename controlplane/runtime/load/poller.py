"""Polls the config's metrics source from a thread of its own, so that no session waits for it."""

import logging
import threading
import time
from collections.abc import Callable

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster
from controlplane.http.outbound import ExchangeFailed
from controlplane.runtime.load.gpus import GpuReport, read_gpus
from controlplane.runtime.load.sources import read_nodes
from scheduler.engine.config import Config
from scheduler.framework.metrics_source import PROMETHEUS, MetricsSource
from scheduler.manifests.kinds import NODE, POD
from scheduler.plugins.load.rescheduling import ReschedulingSettings
from scheduler.state.readings import FRESH_S, USAGE_PERIOD, Measurement, Reading

log = logging.getLogger(__name__)

LOOK_S = 0.5
#: GPUs have many more series than nodes, and only pages read them.
GPUS_EVERY_S = 60.0


class LoadPoller:
    """`measurement` and `gpu_report` are replaced, never changed. `wake` is called for each new measurement."""

    def __init__(self, cluster: Cluster, cache: Cache, config: Callable[[], Config], wake: Callable[[], None]) -> None:
        self._cluster, self._config, self._wake = cluster, config, wake
        self._nodes, self._pods = cache.store(NODE), cache.store(POD)
        self.measurement = Measurement()
        self.gpu_report: GpuReport | None = None
        #: Set once the first poll has ended, well or not, or there is nothing to poll.
        self.tried = threading.Event()
        self._problems = {"nodes": "", "gpus": ""}
        self._asked: tuple[MetricsSource | None, tuple[int, ...]] = None, ()
        self._nodes_due = self._gpus_due = 0.0
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="load", daemon=True).start()

    def stop(self) -> None:
        """Does not wait for a poll under way, which writes nothing."""
        self._stopping.set()

    @property
    def problems(self) -> list[str]:
        return [each for each in self._problems.values() if each]

    def look(self, now: float) -> None:
        """Makes the polls that are due, which after a change of the config is all of them."""
        config = self._config()
        source, periods = asked = config.metrics, _periods(config)
        if asked != self._asked:
            self._asked, self._nodes_due, self._gpus_due, self.gpu_report = asked, 0.0, 0.0, None
            self._problems = dict.fromkeys(self._problems, "")
            self._offer(Measurement())
        if periods and not source:
            self._note("nodes", "The plugins usage and rescheduling do nothing until the scheduler config has metrics.")
        if source and periods and not 0 < self._nodes_due - now <= source.interval:
            self._nodes_due = now + source.interval
            self._poll_nodes(source, periods, now)
        self.tried.set()
        if source and source.type == PROMETHEUS and self._pods.synced.is_set():
            every = max(source.interval, GPUS_EVERY_S)
            if not 0 < self._gpus_due - now <= every:
                self._gpus_due = now + every
                self._poll_gpus(source, now)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self.look(time.time())
            except Exception:
                self.tried.set()
                log.exception("Could not poll the metrics source")
            self._stopping.wait(LOOK_S)

    def _poll_nodes(self, source: MetricsSource, periods: tuple[int, ...], now: float) -> None:
        try:
            means = {period: read_nodes(source, self._cluster, period, now) for period in periods}
        except ExchangeFailed as error:
            means = {period: _fresh(readings, now) for period, readings in self.measurement.means.items()}
            after = f"Scheduling goes on, and ignores readings that are over {FRESH_S / 60:g} minutes old."
            self._note("nodes", f"Cannot read the nodes' load from {source.type}: {error}. {after}")
        else:
            names = (name for readings in means.values() for name in _fresh(readings, now))
            is_useless = self._nodes.synced.is_set() and not any(map(self._nodes.get, names)) and self._nodes.all()
            problem = (
                f"No node's load is in {source.type}. Check that its series are recent and carry the nodes' names."
            )
            self._note("nodes", problem if is_useless else "")
        self._offer(Measurement(now, source.interval, means))

    def _poll_gpus(self, source: MetricsSource, now: float) -> None:
        try:
            self.gpu_report = read_gpus(source, self._pods.get, now)
        except ExchangeFailed as error:
            self._note(
                "gpus", "" if self._problems["nodes"] else f"Cannot read the GPUs' use from prometheus: {error}."
            )
        else:
            self._note("gpus", "")

    def _offer(self, measurement: Measurement) -> None:
        self.measurement = measurement
        self._wake()

    def _note(self, about: str, problem: str) -> None:
        if problem and problem != self._problems[about]:
            log.warning("%s", problem)
        self._problems[about] = problem


def _periods(config: Config) -> tuple[int, ...]:
    """The spans of the means that the config's plugins read."""
    periods = {each.settings.period for each in config.plugins if isinstance(each.settings, ReschedulingSettings)}
    return tuple(sorted(periods | {USAGE_PERIOD} if config.setup_of("usage") else periods))


def _fresh(readings: dict[str, Reading], now: float) -> dict[str, Reading]:
    return {name: each for name, each in readings.items() if now - each.at < FRESH_S}
