"""The observer's loop: watch events in, sessions that nobody carries out, reports out."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from controlplane.cluster.cache import Cache
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.configs.device_config import DeviceConfigFollower
from controlplane.runtime.digestion import put_or_set_aside
from controlplane.runtime.load.poller import LoadPoller
from controlplane.runtime.metrics.registry import Metrics
from controlplane.runtime.observing.comparison import Comparison
from scheduler.engine.live import Engine
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest
from scheduler.plan.fairshare import Account
from scheduler.plan.plan import Plan
from scheduler.plan.reports import Changes, FairshareReport
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

PERIOD_S = 0.5
RESYNC_S = 30.0
#: The most that one round spends on sessions for judging Volcano's moves. Those beyond it go unjudged.
JUDGING_S = 2.0


class Observation:
    """One engine's life. If the engine raises, `run` does too."""

    def __init__(
        self,
        cache: Cache,
        config_file: ConfigFile,
        metrics: Metrics,
        comparison: Comparison,
        publish: Callable[[Changes], None],
        indigestible: dict[str, str],
    ) -> None:
        self._indigestible = indigestible
        self._stores = [cache.store(kind) for kind in Engine.KINDS]
        self._config_file, self._metrics, self._comparison, self._publish = config_file, metrics, comparison, publish
        self.device_config = DeviceConfigFollower(cache.cluster, cache, lambda: config_file.config)
        self.load = LoadPoller(cache.cluster, cache, lambda: config_file.config, lambda: None)
        self.decided = threading.Event()
        self._inbox: deque[tuple[Manifest | None, Manifest | None]] = deque()
        self._lock = threading.Lock()
        self._engine = Engine(config_file.config)
        self._measurement = self.load.measurement
        self._plan, self._due = Plan(), 0.0
        #: Whether nothing but Volcano's own moves has happened since the plan was made.
        self._plan_holds = False
        self._ledger_restored = False

    def run(self, over: threading.Event) -> None:
        while not all(store.synced.wait(PERIOD_S) for store in self._stores):
            if over.is_set():
                return
        with ExitStack() as stack:
            for follower in (self.device_config, self.load):
                follower.start()
                stack.callback(follower.stop)
            for store in self._stores:
                stack.callback(store.subscribe(lambda old, new: self._inbox.append((old, new))))
            while not over.is_set():
                began = time.monotonic()
                with self._lock:
                    self._round()
                over.wait(max(PERIOD_S, time.monotonic() - began))

    def fairshare(self, saved: Callable[[], list[Account]]) -> FairshareReport | None:
        """The first call adds the saved ledger, which is read outside the lock."""
        if not (self.decided.is_set() and self._engine.config.setup_of("fairshare")):
            return None
        accounts = [] if self._ledger_restored else saved()
        with self._lock:
            if not self._ledger_restored:
                self._engine.restore_fairshare(accounts, time.time())
                self._ledger_restored = True
            return self._engine.fairshare(time.time())

    def _round(self) -> None:
        engine = self._engine
        if engine.config is not self._config_file.config:
            engine.config = self._config_file.config
            self.device_config.look()
        if self._measurement is not (measurement := self.load.measurement):
            self._measurement = measurement
            engine.measure(measurement)
        self._plan_holds = not engine.stale
        deadline = time.monotonic() + JUDGING_S
        events = len(self._inbox)
        for _ in range(events):
            self._apply(*self._inbox.popleft(), deadline)
        if decides := engine.stale or time.time() >= self._due:
            self._rehearse()
        if events or decides:
            self._comparison.planned(engine.state, self._plan, time.time())
            self._publish(engine.changes())
        self._comparison.ripen(time.time())
        self.decided.set()

    def _apply(self, old: Manifest | None, new: Manifest | None, deadline: float) -> None:
        """Each of Volcano's moves is held against a plan for the cluster as it was just before."""
        state, is_move = self._engine.state, False
        if isinstance(old, Pod) and isinstance(new, Pod) and (job := self._job_of(old)):
            binds, evicts = new.spec.node_name and not old.spec.node_name, _preempted(new) and not _preempted(old)
            is_move = bool(binds or evicts)
            if is_move and (evicts or not job.count(Status.BOUND)):
                if not self._plan_holds and time.monotonic() < deadline:
                    self._rehearse()
                if self._plan_holds:
                    (self._comparison.evicted if evicts else self._comparison.started)(job, self._plan, time.time())
        version = state.version
        if new:
            put_or_set_aside(self._engine, new, self._indigestible)
        elif old:
            self._engine.drop(old)
        self._plan_holds &= is_move or state.version == version

    def _job_of(self, pod: Pod) -> Job | None:
        """None also if the PodGroups' watch is behind that of the pods."""
        state = self._engine.state
        task = state.tasks.get(pod.key)
        job = state.jobs.get(task.job) if task else None
        return job if job and job.group else None

    def _rehearse(self) -> None:
        now, began = time.time(), time.perf_counter()
        self._plan, self._plan_holds = self._engine.rehearse(now), True
        self._due = min(self._plan.wake_at or now + RESYNC_S, now + RESYNC_S)
        self._metrics.record_session(now, time.perf_counter() - began, {})


def _preempted(pod: Pod) -> bool:
    condition = pod.condition("DisruptionTarget")
    return bool(condition and condition.status == "True" and condition.reason == "PreemptionByScheduler")
