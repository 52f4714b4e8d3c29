"""The loop that keeps an engine equal to the cache, the config and the measured load, and gives it its rounds."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice

from controlplane.cluster.cache import Cache, until_synced
from controlplane.cluster.port import Cluster
from controlplane.cluster.scope import current_scope
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.configs.device_config import DeviceConfigFollower
from controlplane.runtime.load.poller import LoadPoller
from controlplane.runtime.reporting.forecasts import Forecaster
from controlplane.runtime.turn import Turn
from scheduler.engine.live import Engine
from scheduler.engine.planning.outlook import Outlook, Survey
from scheduler.manifests.gpus import Holding
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, Unreadable
from scheduler.plan.fairshare import Account
from scheduler.plan.reports import FairshareReport
from scheduler.plan.timetable import KeptRoom, PastRun
from scheduler.times.chronicle import Chronicle
from scheduler.times.endings import EndedRun

log = logging.getLogger(__name__)

#: With nothing changed, a session still runs if there has been none for this long.
RESYNC_S = 30.0
RUNS_A_TURN = 1000


class EngineLoop(ABC):
    """One engine's life. If the engine raises, `run` does too, and a new loop is built from the cache.

    `crashed_on` outlives it: the version of each object on which an engine raised, by uid. It keeps that one object
    from stopping every engine after it.
    """

    def __init__(self, cluster: Cluster, cache: Cache, config_file: ConfigFile, crashed_on: dict[str, str]) -> None:
        self._stores = [cache.store(kind) for kind in Engine.KINDS]
        self._config_file, self._crashed_on = config_file, crashed_on
        self._inbox: deque[tuple[Manifest | None, Manifest | None]] = deque()
        self._wake = threading.Event()
        self.device_config = DeviceConfigFollower(cluster, cache, lambda: config_file.config)
        self.load = LoadPoller(cluster, cache, lambda: config_file.config, self._wake.set)
        #: Set once the first session's plan has been handed over.
        self.decided = threading.Event()
        self.looked_at = time.monotonic()
        # Whoever holds the session lock alone touches what follows.
        self._lock = threading.Lock()
        self._config = config_file.config
        self._engine = Engine(self._config, time.perf_counter, current_scope())
        self._measurement = self.load.measurement
        self._error: Exception | None = None
        self._ledger_restored = False
        self._chronicle = Chronicle(self._engine.state)
        self._forecaster = Forecaster(self._survey, lambda: self._engine.state.version)

    def run(self, over: threading.Event) -> None:
        if not until_synced(self._stores, over):
            return
        with ExitStack() as stack:
            for follower in (self.device_config, self.load):
                follower.start()
                stack.callback(follower.stop)
            for store in self._stores:
                stack.callback(store.subscribe(self._queue))
            self._begin(stack, over)
            stack.callback((ended := threading.Event()).set)
            forecasting = partial(self._forecaster.run, ended, Turn(self.is_pressed))
            threading.Thread(target=forecasting, name="forecaster", daemon=True).start()
            while not (over.is_set() or self._error):
                self._turn(over)
            if self._error:
                raise self._error

    def fairshare(self, saved: Callable[[float], list[Account]]) -> FairshareReport | None:
        """The first call adds the ledger up to the time at which this engine took over. It is read outside the lock."""
        if not (self.decided.is_set() and self._config.setup_of("fairshare")):
            return None
        accounts = [] if self._ledger_restored else saved(self._engine.counting_since(time.time()))
        with self._lock:
            if not self._ledger_restored:
                self._engine.restore_fairshare(accounts, time.time())
                self._ledger_restored = True
            return None if self._error else self._engine.fairshare(time.time())

    def keep_history(self, stored: Callable[[], list[EndedRun]], store: Callable[[list[EndedRun]], None]) -> None:
        """The first call that can read them adds the stored runs. Both functions run outside the session lock."""
        chronicle = self._chronicle
        if not chronicle.is_restored:
            earlier = stored()
            with self._lock:
                chronicle.restore(earlier)
            self._wake.set()
        if chronicle.unsaved:
            with self._lock:
                runs = list(islice(chronicle.unsaved, RUNS_A_TURN))
            store(runs)
            with self._lock:
                chronicle.saved({each.uid for each in runs})

    def past_runs(self) -> tuple[PastRun, ...]:
        with self._lock:
            return tuple(self._chronicle.lessons)

    def kept_rooms(self) -> dict[str, KeptRoom]:
        with self._lock:
            return dict(self._engine.state.kept)

    def holdings_of(self, pods: Sequence[Pod]) -> dict[str, Holding] | None:
        """By uid, what pods held that are over. None unless the engine has seen the cluster."""
        with self._lock:
            if self._error or not self.decided.is_set():
                return None
            holdings = {}
            for pod in pods:
                try:
                    holdings[pod.metadata.uid] = self._engine.state.holding_of(pod)
                except Exception:
                    log.exception("Cannot measure the pod %s", pod.key)
            return holdings

    def problems(self) -> list[str]:
        return [*self.load.problems, self.device_config.problem]

    def _begin(self, stack: ExitStack, over: threading.Event) -> None:  # noqa: B027
        """Starts whatever carries plans out. `stack` is unwound when the loop ends."""

    @abstractmethod
    def _turn(self, over: threading.Event) -> None:
        """Calls `_session` once, and waits until the next is due."""

    @abstractmethod
    def _round(self, *, force: bool) -> float:
        """Under the session lock: takes in the inbox and the load, and decides. Returns the seconds spent deciding."""

    def is_pressed(self) -> bool:
        """Whether binds wait, or soon will."""
        return False

    def _survey(self, survey: Survey) -> Outlook | None:
        with self._lock:
            return None if self._error else self._engine.survey(survey)

    def _queue(self, old: Manifest | None, new: Manifest | None) -> None:
        self._inbox.append((old, new))

    def _session(self, *, force: bool = False) -> float:
        """For any thread. A failure is kept for `run` to raise."""
        with self._lock:
            if self._error:
                return 0.0
            self.looked_at = time.monotonic()
            try:
                if self._config is not (config := self._config_file.config):
                    self._engine.config = self._config = config
                    self.device_config.look()
                return self._round(force=force)
            except Exception as error:
                self._error = error
                return 0.0

    def _measure(self) -> None:
        if self._measurement is not (measurement := self.load.measurement):
            self._measurement = measurement
            self._engine.measure(measurement)

    def _feed(self, old: Manifest | None, new: Manifest | None) -> Manifest | None:
        """Returns what the engine was given in place of `old`."""
        try:
            self._chronicle.notice(old, new, time.time())
        except Exception:
            log.exception("Cannot tell whether a run has ended with %s", old.key if old else "an event")
        if new is None:
            if old:
                self._engine.drop(old)
                self._crashed_on.pop(old.metadata.uid, None)
            return None
        meta = new.metadata
        if self._crashed_on.get(meta.uid) == meta.resource_version and not isinstance(new, Unreadable):
            new = Unreadable(metadata=meta, manifest_type=type(new), error="the scheduler failed on it; see its log")
        try:
            self._engine.put(new)
        except Exception as error:
            self._crashed_on[meta.uid] = meta.resource_version
            error.add_note(f"{type(new).__name__} {new.key} is set aside until it changes")
            raise
        return new
