"""The scheduling loop: watch events in, sessions, binds out."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster, Conflict, NotFound
from controlplane.runtime.binding.arrivals import Arrivals
from controlplane.runtime.binding.binder import Binder, Move
from controlplane.runtime.binding.device_claims import ClaimReleaser
from controlplane.runtime.binding.evicting import EvictionsInDoubt
from controlplane.runtime.binding.server_clock import ServerClock
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.drains.drain_steps import StepWriter
from controlplane.runtime.drains.marks import Marker
from controlplane.runtime.engine_loop import RESYNC_S, EngineLoop
from controlplane.runtime.load.idle import IdleWatch
from controlplane.runtime.metrics.registry import Metrics
from controlplane.runtime.receipts.drawer import Drawer, Intent
from controlplane.runtime.reporting.reporter import StatusWriter
from controlplane.runtime.turn import Turn
from controlplane.runtime.vetting import Vetting
from scheduler.framework.session import GaveWayError
from scheduler.manifests.kinds import NODE, POD
from scheduler.manifests.kubernetes.pod import Pod, only_conditions_differ
from scheduler.manifests.meta import Manifest, ObjectMeta, same_but_for_version
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.plan.plan import Binding, Eviction, Nomination, Ungating
from scheduler.plan.reports import Changes
from scheduler.state.tasks import Status

log = logging.getLogger(__name__)

IDLE_S = 0.25
LONGEST_REST_S = 0.5
#: A rest ends after this long with no news and no bind waiting. It lets the other threads have the session lock.
BREATH_S = 0.02
#: No rest follows a short session after this long without one, since a job's pod comes right behind its PodGroup.
BURST_S = 0.1
#: How long the first session waits for the first readings, if the config asks for any.
FIRST_LOAD_S = 1.0
STOP_GRACE_S = 2.0
FAILURE_GRACE_S = 30.0
#: The time that a mended watch gets to tell what it missed.
CATCH_UP_S = 1.0


class Scheduling(EngineLoop):
    """Carries the engine's plans out, within one term of the Lease."""

    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        config_file: ConfigFile,
        metrics: Metrics,
        publish: Callable[[Changes], None],
        crashed_on: dict[str, str],
        status_rate: float,
        binders: int,
        receipts: Drawer[Intent] | None = None,
    ) -> None:
        super().__init__(cluster, cache, config_file, crashed_on)
        self._pods = cache.store(POD)
        self._metrics, self._publish = metrics, publish
        self.binder = Binder(cluster, self._finished, binders, self._pods, receipts)
        self.reporter = StatusWriter(cluster, cache, self._collect, Turn(self.is_pressed), status_rate)
        self.marker, self.steps = Marker(cluster, cache.store(NODE)), StepWriter(cluster, metrics)
        self._releaser, self._idle = ClaimReleaser(cluster), IdleWatch(cluster, cache)
        self._evicted: deque[tuple[float, Eviction]] = deque()
        self._to_forget: Agenda[Binding | Eviction] = Agenda()
        self._failures: dict[str, int] = {}
        self._unconfirmed: set[str] = set()
        self._news = 0
        self._arrivals = Arrivals()
        self._server_clock = ServerClock(cluster)
        self._in_doubt = EvictionsInDoubt()
        self._vetting = Vetting(cache.store(NODE), lambda: self._config)
        # Whoever holds the session lock alone touches what follows.
        self._groups: dict[str, ObjectMeta] = {}
        self._wake_at: float | None = None
        self._opening: float | None = None
        self._last_session = 0.0
        self._uncollected = False

    def tick(self, *, force: bool = False) -> None:
        idle_for = time.monotonic() - self._last_session
        # A session out of turn would cut the loop's rest short, and has nothing to add to so recent a one.
        if self.decided.is_set() and (force or idle_for > LONGEST_REST_S + IDLE_S):
            self._session(force=force or idle_for > RESYNC_S)

    def problems(self) -> list[str]:
        return [self.steps.problem, self.marker.problem, *super().problems()]

    def _begin(self, stack: ExitStack, over: threading.Event) -> None:
        self.binder.start()
        stack.callback(self.binder.stop, STOP_GRACE_S)
        stack.callback(self._metrics.record_drains, (), 0)
        for writer in (self._releaser, self.reporter, self.marker, self.steps):
            writer.start()
            stack.callback(writer.stop)
        stack.callback((ended := threading.Event()).set)
        threading.Thread(target=self._idle.run, args=(lambda: self._config, ended), name="idle", daemon=True).start()
        stack.callback(self._await_confirmations, over)
        self.load.tried.wait(FIRST_LOAD_S)

    def _turn(self, over: threading.Event) -> None:
        self._wake.clear()
        self._server_clock.look(self._opening)
        in_burst = time.monotonic() - self._last_session < BURST_S
        spent = self._session(force=not self.decided.is_set())
        # Resting lets a burst of events share one session, and leaves the interpreter to the binder.
        if spent and self._engine.cache_counts.is_slice and not self.binder.waiting:
            self._wake.wait(min(spent, LONGEST_REST_S))
        elif spent and (in_burst or spent > BURST_S or self.binder.waiting):
            self._rest(over, spent)
        self._wake.wait(IDLE_S if self._wake_at is None else min(IDLE_S, max(0.01, self._wake_at - time.time())))

    def _rest(self, over: threading.Event, spent: float) -> None:
        """For as long as binds wait, or more briefly while news keeps coming. A few arrivals end it at once."""
        began, heard = time.monotonic(), self._news
        while not (self._arrivals.has_few.wait(min(spent, BREATH_S)) or over.is_set()):
            longest = LONGEST_REST_S if self.binder.waiting else BURST_S if self._news > heard + 1 else 0
            if time.monotonic() - began >= min(3 * spent, longest):
                return
            heard = self._news

    def is_pressed(self) -> bool:
        return bool(self.binder.waiting) or self._arrivals.are_few

    def _await_confirmations(self, over: threading.Event) -> None:
        """After a failure, the next engine knows only the cache, and would give away the room of binds in flight."""
        deadline = time.monotonic() + FAILURE_GRACE_S
        while self._error and self._unconfirmed and time.monotonic() < deadline and not over.wait(0.05):
            pass

    def _queue(self, old: Manifest | None, new: Manifest | None) -> None:
        super()._queue(old, new)
        if new is None and old:
            self._unconfirmed.discard(old.metadata.uid)
            self._failures.pop(old.metadata.uid, None)
        elif isinstance(new, Pod) and new.spec.node_name and new.metadata.uid in self._unconfirmed:
            # The engine counts this bind as done already, so there is no hurry.
            self._unconfirmed.discard(new.metadata.uid)
            return
        self._arrivals.notice(old, new)
        if not _is_echo(old, new):
            self._news += 1
            self._wake.set()

    def _round(self, *, force: bool) -> float:
        self._catch_up()
        self._engine.vouch_for(self._server_clock.reading)
        due = self._wake_at is not None and self._wake_at <= time.time()
        spent = self._decide() if force or due or self._engine.stale else 0.0
        self._arrivals.decided()
        return spent

    def _catch_up(self) -> None:
        state = self._engine.state
        if not self.decided.is_set():
            self._vetting.resume(self._pods.all())
        self._arrivals.take()
        for _ in range(len(self._inbox)):
            old, new = self._inbox.popleft()
            self._uncollected = True
            self.reporter.nudge()
            if isinstance(new, PodGroup):
                new = self._vetting.vetted(new, resuming=not self.decided.is_set())
            if isinstance(fed := self._feed(old, new), PodGroup):
                self._groups[fed.key] = fed.metadata
            elif new is None and isinstance(old, PodGroup):
                self._groups.pop(old.key, None)
                self.steps.group_gone(old.metadata.uid)
                self._vetting.gone(old)
        for group in self._vetting.take_stopped(state):
            self._feed(None, group)
        self._send(self._in_doubt.take_free(state))
        self._measure()
        # A bind that failed may have been applied. Its room is kept until the watch could have said so.
        while not self._pods.broke_within(CATCH_UP_S) and (move := self._to_forget.poll()):
            self._uncollected = True
            if isinstance(move, Binding):
                self._engine.forget_binding(move)
            else:
                for binding in self._in_doubt.take_void(state, move):
                    self._engine.forget_binding(binding)
                self._engine.forget_eviction(move)
        while step := self.steps.failed.poll():
            self._engine.forget_drain_step(step)

    def _decide(self) -> float:
        now, began = time.time(), time.perf_counter()
        self._releaser.submit(self._engine.take_back_claims(only_failed=True))
        try:
            plan = self._engine.session(now, lambda: self._arrivals.wait)
        except GaveWayError:
            return 0.0
        self._releaser.submit(self._engine.take_back_claims(only_failed=False))
        spent = time.perf_counter() - began
        self._metrics.record_session(now, spent, self._engine.action_seconds)
        self._metrics.record_takings(plan.takings)
        self._metrics.record_cache(self._engine.cache_counts)
        self._wake_at, self._last_session, self._uncollected = plan.wake_at, time.monotonic(), True
        self._opening = plan.opening
        self._in_doubt.expect(self._engine.state, plan.evictions, plan.bindings)
        self._send([*plan.nominations, *plan.evictions, *self._in_doubt.take_free(self._engine.state), *plan.ungatings])
        self._vetting.decided(plan.drain_steps)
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

    def _send(self, moves: Sequence[Move]) -> None:
        self._unconfirmed.update(move.uid for move in moves if isinstance(move, Binding))
        state = self._engine.state
        self.binder.submit(
            [self._vetting.with_queue(state, move) if isinstance(move, Binding) else move for move in moves]
        )

    def _lacks_pods(self, key: str) -> bool:
        job = self._engine.state.jobs[key]
        return job.count(Status.PENDING, Status.HELD) < max(1, job.min_member)

    def _collect(self) -> Changes:
        with self._lock:
            steps = self.steps.take_written()
            has_news = self._uncollected or steps or self._evicted or self._forecaster.has_news
            if self._error or not (has_news and self.decided.is_set()):
                return Changes()
            self._uncollected = False
            try:
                changes = self._engine.changes()
            except Exception as error:
                self._error = error
                return Changes()
        changes.drain_steps = steps
        changes.evictions = [self._evicted.popleft() for _ in range(len(self._evicted))]
        self._publish(self._forecaster.annotate(changes))
        return changes

    def _finished(self, move: Move, error: Exception | None) -> None:
        if isinstance(move, Ungating):
            if error and not isinstance(error, NotFound | Conflict):
                log.warning("Could not lift the gate of pod %s/%s: %s", move.namespace, move.name, error)
            return
        if isinstance(move, Nomination):
            # The engine keeps the room either way. The pod's field only carries that over a restart.
            if error and not isinstance(error, NotFound | Conflict):
                log.info("Could not nominate a node for pod %s/%s: %s", move.namespace, move.name, error)
            return
        if isinstance(move, Eviction) and isinstance(error, NotFound | None) and self._in_doubt.landed(move.uid):
            self._wake.set()
        metrics = self._metrics
        for counter in (metrics.binds, metrics.attempts) if isinstance(move, Binding) else (metrics.evictions,):
            counter.labels("error" if error else "success").inc()
        if error is None:
            if isinstance(move, Eviction):
                self._evicted.append((time.time(), move))
                metrics.record_eviction(move, time.time())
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
