"""The scheduling loop: watch events in, sessions, binds out."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster, Conflict, NotFound, Unavailable
from controlplane.runtime.binding.binder import Binder, Move
from controlplane.runtime.binding.device_claims import ClaimReleaser
from controlplane.runtime.binding.evicting import EvictionsInDoubt
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.configs.device_config import DeviceConfigFollower
from controlplane.runtime.digestion import put_or_set_aside
from controlplane.runtime.drains.drain_steps import StepWriter
from controlplane.runtime.drains.marks import Marker
from controlplane.runtime.load.poller import LoadPoller
from controlplane.runtime.metrics.registry import Metrics
from controlplane.runtime.reporting.reporter import Reporter
from controlplane.runtime.turn import Turn
from scheduler.engine.live import Engine
from scheduler.manifests.kinds import NODE, POD
from scheduler.manifests.kubernetes.pod import Pod, only_conditions_differ
from scheduler.manifests.meta import Manifest, ObjectMeta, same_but_for_version
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.plan.fairshare import Account
from scheduler.plan.plan import Binding, Eviction, Nomination
from scheduler.plan.reports import Changes, FairshareReport
from scheduler.state.tasks import Status

log = logging.getLogger(__name__)

IDLE_S = 0.25
LONGEST_REST_S = 0.5
#: No rest follows a short session after this long without one, since a job's pod comes right behind its PodGroup.
BURST_S = 0.1
#: A tick runs a session even though nothing has changed, if there has been none for this long.
RESYNC_S = 30.0
#: How long the first session waits for the first readings, if the config asks for any.
FIRST_LOAD_S = 1.0
STOP_GRACE_S = 2.0
FAILURE_GRACE_S = 30.0
#: The time that a mended watch gets to tell what it missed.
CATCH_UP_S = 1.0


class Scheduling:
    """One engine's life, within one term of the Lease. If the engine raises, `run` does too, and a new Scheduling is
    built from the cache. `indigestible` outlives it: the version of each object on which an engine raised, by uid."""

    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        config_file: ConfigFile,
        metrics: Metrics,
        publish: Callable[[Changes], None],
        indigestible: dict[str, str],
        status_rate: float,
        binders: int,
    ) -> None:
        self._stores = [cache.store(kind) for kind in Engine.KINDS]
        self._pods = cache.store(POD)
        self._config_file, self._metrics, self._publish = config_file, metrics, publish
        self._indigestible = indigestible
        self.binder = Binder(cluster, self._finished, binders)
        self.reporter = Reporter(cluster, cache, self._collect, Turn(lambda: self.binder.waiting), status_rate)
        self.marker, self.steps = Marker(cluster, cache.store(NODE)), StepWriter(cluster, metrics)
        self.device_config = DeviceConfigFollower(cluster, cache, lambda: config_file.config)
        self._releaser = ClaimReleaser(cluster)
        #: Set once the first session has handed its binds over.
        self.decided = threading.Event()
        self.looked_at = time.monotonic()
        self._evicted: deque[tuple[float, Eviction]] = deque()
        self._inbox: deque[tuple[Manifest | None, Manifest | None]] = deque()
        self._to_forget: Agenda[Binding | Eviction] = Agenda()
        self._failures: dict[str, int] = {}
        self._unconfirmed: set[str] = set()
        self._in_doubt = EvictionsInDoubt()
        self._wake = threading.Event()
        self.load = LoadPoller(cluster, cache, lambda: config_file.config, self._wake.set)
        # Whoever holds the session lock alone touches what follows.
        self._lock = threading.Lock()
        self._config = config_file.config
        self._engine = Engine(self._config, time.perf_counter)
        self._measurement = self.load.measurement
        self._groups: dict[str, ObjectMeta] = {}
        self._wake_at: float | None = None
        self._last_session = 0.0
        self._uncollected = False
        self._error: Exception | None = None
        self._ledger_restored = False

    def run(self, over: threading.Event) -> None:
        while not all(store.synced.wait(IDLE_S) for store in self._stores):
            if over.is_set():
                return
        with ExitStack() as stack:
            self.device_config.start()
            stack.callback(self.device_config.stop)
            for store in self._stores:
                stack.callback(store.subscribe(self._queue))
            self.binder.start()
            stack.callback(self.binder.stop, STOP_GRACE_S)
            stack.callback(self._metrics.record_drains, (), 0)
            for writer in (self._releaser, self.reporter, self.marker, self.steps, self.load):
                writer.start()
                stack.callback(writer.stop)
            self.load.tried.wait(FIRST_LOAD_S)
            self._loop(over)
            if self._error:
                self._await_confirmations(over)
                raise self._error

    def tick(self, *, force: bool = False) -> None:
        if self.decided.is_set():
            self._session(force=force or time.monotonic() - self._last_session > RESYNC_S)

    def fairshare(self, saved: Callable[[], list[Account]]) -> FairshareReport | None:
        """The first call adds the saved ledger, which is read outside the session lock."""
        if not (self.decided.is_set() and self._config.setup_of("fairshare")):
            return None
        accounts = [] if self._ledger_restored else saved()
        with self._lock:
            if not self._ledger_restored:
                self._engine.restore_fairshare(accounts, time.time())
                self._ledger_restored = True
            return None if self._error else self._engine.fairshare(time.time())

    def _loop(self, over: threading.Event) -> None:
        while not (over.is_set() or self._error):
            self._wake.clear()
            in_burst = time.monotonic() - self._last_session < BURST_S
            spent = self._session(force=not self.decided.is_set())
            # Resting lets a burst of events share one session, and leaves the interpreter to the binder.
            if spent and (in_burst or spent > BURST_S or self.binder.waiting):
                over.wait(min(spent * (3 if self.binder.waiting else 1), LONGEST_REST_S))
            self._wake.wait(IDLE_S if self._wake_at is None else min(IDLE_S, max(0.01, self._wake_at - time.time())))

    def _await_confirmations(self, over: threading.Event) -> None:
        """The next engine knows only what the cache shows, and would give away the room of binds in flight."""
        deadline = time.monotonic() + FAILURE_GRACE_S
        while self._unconfirmed and time.monotonic() < deadline and not over.wait(0.05):
            pass

    def _queue(self, old: Manifest | None, new: Manifest | None) -> None:
        self._inbox.append((old, new))
        if new is None and old:
            self._unconfirmed.discard(old.metadata.uid)
            self._failures.pop(old.metadata.uid, None)
        elif isinstance(new, Pod) and new.spec.node_name and new.metadata.uid in self._unconfirmed:
            # The engine counts this bind as done already, so there is no hurry.
            self._unconfirmed.discard(new.metadata.uid)
            return
        if not (self._wake.is_set() or _is_echo(old, new)):
            self._wake.set()

    def _session(self, *, force: bool) -> float:
        """Applies what has happened, and decides if that can change anything. Returns the seconds spent deciding."""
        with self._lock:
            if self._error:
                return 0.0
            self.looked_at = time.monotonic()
            try:
                self._catch_up()
                if self._in_doubt.remain:
                    return 0.0
                due = self._wake_at is not None and self._wake_at <= time.time()
                return self._decide() if force or due or self._engine.stale else 0.0
            except Exception as error:
                self._error = error
                return 0.0

    def _catch_up(self) -> None:
        if self._config is not (config := self._config_file.config):
            self._engine.config = self._config = config
            self.device_config.look()
        for _ in range(len(self._inbox)):
            old, new = self._inbox.popleft()
            self._uncollected = True
            self.reporter.nudge()
            if new:
                self._put(new)
            elif old:
                self._engine.drop(old)
                self._indigestible.pop(old.metadata.uid, None)
                if isinstance(old, PodGroup):
                    self._groups.pop(old.key, None)
                    self.steps.group_gone(old.metadata.uid)
        if self._measurement is not (measurement := self.load.measurement):
            self._measurement = measurement
            self._engine.measure(measurement)
        # A bind that failed may have been applied. Its room is kept until the watch could have said so.
        while not self._pods.broke_within(CATCH_UP_S) and (move := self._to_forget.poll()):
            self._uncollected = True
            if isinstance(move, Binding):
                self._engine.forget_binding(move)
            else:
                self._engine.forget_eviction(move)
                self._in_doubt.settle(move.uid)
        while step := self.steps.failed.poll():
            self._engine.forget_drain_step(step)

    def _put(self, obj: Manifest) -> None:
        if isinstance(put_or_set_aside(self._engine, obj, self._indigestible), PodGroup):
            self._groups[obj.key] = obj.metadata

    def _decide(self) -> float:
        now, began = time.time(), time.perf_counter()
        self._releaser.submit(self._engine.take_back_claims(only_failed=True))
        plan = self._engine.session(now)
        self._releaser.submit(self._engine.take_back_claims(only_failed=False))
        spent = time.perf_counter() - began
        self._metrics.record_session(now, spent, self._engine.action_seconds)
        self._metrics.record_takings(plan.takings)
        self._metrics.record_cache(self._engine.cache_counts)
        self._wake_at, self._last_session, self._uncollected = plan.wake_at, time.monotonic(), True
        self._unconfirmed.update(binding.uid for binding in plan.bindings)
        self._in_doubt.expect((eviction.uid for eviction in plan.evictions), self._failures)
        self.binder.submit([*plan.nominations, *plan.evictions, *plan.bindings])
        self.steps.submit(plan.drain_steps)
        self.marker.submit(plan.marks)
        self._metrics.record_drains(plan.drains.values(), len(plan.marks))
        for key, phase in plan.phases.items():
            if phase == "Inqueue" and key in self._groups and self._lacks_pods(key):
                self.reporter.admit(self._groups[key])
        self.decided.set()
        self.reporter.nudge()
        if self._engine.stale:
            self._wake.set()
        return spent

    def _lacks_pods(self, key: str) -> bool:
        job = self._engine.state.jobs[key]
        return job.count(Status.PENDING, Status.HELD) < max(1, job.min_member)

    def _collect(self) -> Changes:
        with self._lock:
            steps = self.steps.take_written()
            if self._error or not ((self._uncollected or steps or self._evicted) and self.decided.is_set()):
                return Changes()
            self._uncollected = False
            try:
                changes = self._engine.changes()
            except Exception as error:
                self._error = error
                return Changes()
        changes.drain_steps = steps
        changes.evictions = [self._evicted.popleft() for _ in range(len(self._evicted))]
        self._publish(changes)
        return changes

    def _finished(self, move: Move, error: Exception | None) -> None:
        if isinstance(move, Nomination):
            # The engine keeps the room either way. The pod's field only carries that over a restart.
            if error and not isinstance(error, NotFound | Conflict):
                log.info("Could not nominate a node for pod %s/%s: %s", move.namespace, move.name, error)
            return
        if isinstance(move, Eviction) and not isinstance(error, Unavailable) and self._in_doubt.settle(move.uid):
            self._wake.set()
        metrics = self._metrics
        for counter in (metrics.binds, metrics.attempts) if isinstance(move, Binding) else (metrics.evictions,):
            counter.labels("error" if error else "success").inc()
        if error is None:
            if isinstance(move, Eviction):
                self._evicted.append((time.time(), move))
            self._failures.pop(move.uid, None)
            self.reporter.moved(move)
            return
        self._unconfirmed.discard(move.uid)
        failures = 1
        # A pod that has gone, or that someone else has bound, is no fault: the watch is about to say so.
        if not isinstance(error, NotFound):
            failures = self._failures[move.uid] = self._failures.get(move.uid, 0) + 1
        if not isinstance(error, NotFound | Conflict):
            log.warning("%s of pod %s/%s failed: %s", type(move).__name__, move.namespace, move.name, error)
            if isinstance(move, Binding):
                self.reporter.bind_failed(move, error)
        # Until it is forgotten the engine counts the move as done, so it does not try it again at once.
        self._to_forget.add(move, backoff(failures, first=0.5, longest=30.0))


def _is_echo(old: Manifest | None, new: Manifest | None) -> bool:
    """Whether it is a change such as the reporter makes, which can wait for the loop's next round."""
    if isinstance(old, PodGroup) and isinstance(new, PodGroup):
        return old.spec == new.spec and same_but_for_version(old.metadata, new.metadata)
    return only_conditions_differ(old, new)
