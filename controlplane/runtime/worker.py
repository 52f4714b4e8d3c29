"""Everything that one worker runs: its watches, and each role for as long as it holds that role's Lease."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from prometheus_client import Metric

from controlplane.cluster import lease
from controlplane.cluster.cache import Cache
from controlplane.cluster.guard import FencedCluster
from controlplane.cluster.port import Cluster
from controlplane.cluster.rate_limit import LimitedCluster, RateLimit
from controlplane.controllers import Controllers
from controlplane.controllers.job.successes import Successes
from controlplane.controllers.job_queueing.controller import QueueingController
from controlplane.runtime import vitals
from controlplane.runtime.binding.binder import DEFAULT_BINDERS
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.configs.controller_config import ControllerConfigFile
from controlplane.runtime.drains.kueue_loop import KueueLoop
from controlplane.runtime.engine_loop import EngineLoop
from controlplane.runtime.health import Health, UnreadableObjects, trouble_of
from controlplane.runtime.hyper_nodes import HyperNodeDuty
from controlplane.runtime.leadership import Duty, Leadership
from controlplane.runtime.load.poller import LoadPoller
from controlplane.runtime.metrics.figures import Figures
from controlplane.runtime.metrics.registry import Metrics
from controlplane.runtime.publishing import Publisher, Publishing
from controlplane.runtime.receipts.deleting import ReceiptingCluster
from controlplane.runtime.receipts.drawer import EVICTIONS, Drawer, ReceiptKind
from controlplane.runtime.reporting import pacing
from controlplane.runtime.roles import CONTROLLERS, HYPERNODES, KUEUE_DRAINS, ROLES, SCHEDULER
from controlplane.runtime.scheduling import Scheduling
from controlplane.runtime.turn import Turn
from controlplane.runtime.volcano import VolcanoGuard
from controlplane.sandbox import STAND_INS
from scheduler.engine.live import Engine
from scheduler.kueue.view import VIEWED
from scheduler.manifests.gpus import Holding
from scheduler.manifests.kinds import JOB, POD, QUEUEING_KINDS
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json
from scheduler.plan.fairshare import Account
from scheduler.plan.reports import Changes, FairshareReport
from scheduler.plan.timetable import KeptRoom, PastRun
from scheduler.times.endings import EndedRun

log = logging.getLogger(__name__)

T = TypeVar("T")
RELOAD_S = 1.0


class Runtime:
    def __init__(
        self,
        cluster: Cluster,
        *,
        identity: str,
        config_file: ConfigFile,
        controller_config: ControllerConfigFile | None = None,
        roles: Collection[str] = ROLES,
        lease_namespace: str = lease.DEFAULT_NAMESPACE,
        status_rate: float = pacing.DEFAULT_RATE,
        binders: int = DEFAULT_BINDERS,
        api_rate: float = 0,
        keep_receipts: bool = False,
    ) -> None:
        """Receipts are for a site where some worker has the database, and so clears them away."""
        self.identity, self.roles = identity, frozenset(roles)
        self.cache = Cache(cluster)
        self.metrics = Metrics()
        self._cluster, self._config_file, self._status_rate = cluster, config_file, status_rate
        self._binders, self._namespace = binders, lease_namespace
        self._keeps_receipts = keep_receipts
        self._figures: Figures | None = None
        self._controller_config = controller_config or ControllerConfigFile(None)
        self._hyper_nodes = HyperNodeDuty(self.cache, self._controller_config, self.metrics.registry)
        # The other roles may serve beside any scheduler, Volcano's too.
        self._guard = VolcanoGuard(self.cache, needed=not self.roles <= {HYPERNODES, KUEUE_DRAINS})
        #: The role whose reports are published. No worker has both.
        self._reporting = KUEUE_DRAINS if KUEUE_DRAINS in self.roles else SCHEDULER
        self._kueue: KueueLoop | None = None
        self._publishing = Publishing(self.health, Turn(self._is_pressed))
        self._scheduling: Scheduling | None = None
        self._queueing: QueueingController | None = None
        self._controllers: Controllers | None = None
        self._scheduled_until = -math.inf
        self._crashed_on: dict[str, str] = {}
        self._set_aside = UnreadableObjects()
        self._successes = Successes()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._look_around, name="runtime", daemon=True)
        limit = RateLimit(api_rate, self.metrics.api_wait.inc) if api_rate else None

        def leadership(role: str, duty: Duty) -> Leadership:
            def limited(fenced: Cluster, over: threading.Event) -> None:
                given: Cluster = LimitedCluster(fenced, limit, over) if limit else fenced
                if self._keeps_receipts and role in (SCHEDULER, CONTROLLERS):
                    given = ReceiptingCluster(given, self.cache, lease_namespace)
                duty(given, over)

            held = lease.Lease(cluster, lease_namespace, f"pumice-{role}", identity)
            self.metrics.leading.labels(role).set_function(lambda: held.term is not None)
            return Leadership(cluster, held, limited, allowed=lambda: self._guard.clear)

        duties = {
            SCHEDULER: self._schedule,
            CONTROLLERS: self._control,
            HYPERNODES: self._hyper_nodes.run,
            KUEUE_DRAINS: self._drain_for_kueue,
        }
        self._leaderships = {role: leadership(role, duty) for role, duty in duties.items() if role in self.roles}
        self.metrics.binds_waiting.set_function(self.binds_waiting)
        self.metrics.read_at_scrape(self._readings)

    def start(self) -> None:
        """Returns at once. Starting again does nothing."""
        if self._thread.ident:
            return
        # A standby keeps its watches too, so that it can take over without listing the cluster.
        for kind in {*Engine.KINDS, JOB} if SCHEDULER in self.roles else ():
            self.cache.store(kind).subscribe(self._set_aside.notice)
        if CONTROLLERS in self.roles:
            self.cache.store(POD).subscribe(self._successes.notice)
        for kind in HyperNodeDuty.KINDS if HYPERNODES in self.roles else ():
            self.cache.store(kind)
        for kind in VIEWED if KUEUE_DRAINS in self.roles else ():
            self.cache.store(kind)
        self._thread.start()

    def publish_with(self, make: Callable[[Cache], Publisher]) -> None:
        self._publishing.start(lambda: make(self.cache))

    def stop(self) -> None:
        """Finishes the binds in hand if that is quick, and releases the Leases."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        for leadership in self._leaderships.values():
            leadership.stop()
        self._publishing.stop()
        for leadership in self._leaderships.values():
            leadership.join()
        self.cache.stop()

    def tick(self) -> None:
        self.metrics.ticks.inc()
        if scheduling := self._scheduling:
            scheduling.tick()

    def sweep_drains(self) -> None:
        """The janitor. Every session lifts the marks that lack a live drain, so this only has to force one."""
        if scheduling := self._scheduling:
            scheduling.tick(force=True)

    def fairshare(self, saved: Callable[[float], list[Account]]) -> FairshareReport | None:
        """The ledger as of now, or None if this worker keeps none. Each new engine calls `saved` once, to resume."""
        loop = self._loop
        return loop.fairshare(saved) if loop else None

    def keep_history(self, stored: Callable[[], list[EndedRun]], store: Callable[[list[EndedRun]], None]) -> None:
        """Has the runs stored that have ended since the last call. Each new engine calls `stored` once, to resume."""
        if loop := self._loop:
            loop.keep_history(stored, store)

    def past_runs(self) -> tuple[PastRun, ...]:
        """What another engine has to learn, to have the history of this one."""
        loop = self._loop
        return loop.past_runs() if loop else ()

    def kept_rooms(self) -> dict[str, KeptRoom]:
        loop = self._loop
        return loop.kept_rooms() if loop else {}

    def holdings_of(self, pods: Sequence[Pod]) -> dict[str, Holding] | None:
        loop = self._loop
        return loop.holdings_of(pods) if loop else None

    def receipts(self, kind: ReceiptKind[T]) -> Drawer[T] | None:
        """They can be written only while this worker schedules. None if it keeps none."""
        fenced = FencedCluster(self._cluster, lambda: self.term() is not None)
        return Drawer(fenced, self.cache, self._namespace, kind) if self._keeps_receipts else None

    @property
    def config_document(self) -> Json:
        return self._config_file.config.document

    @property
    def load(self) -> LoadPoller | None:
        """None unless this worker runs an engine."""
        loop = self._loop
        return loop.load if loop else None

    def term(self) -> int | None:
        """The term of the reporting role's Lease, or None unless it is held at this instant."""
        leadership = self._leaderships.get(self._reporting)
        return leadership.lease.term if leadership else None

    def binds_waiting(self) -> int:
        scheduling = self._scheduling
        return scheduling.binder.waiting if scheduling else 0

    def _is_pressed(self) -> bool:
        scheduling = self._scheduling
        return bool(scheduling and scheduling.is_pressed())

    @property
    def caught_up(self) -> bool:
        """Whether a first session has run and no bind waits."""
        loop = self._loop
        return bool(loop and loop.decided.is_set() and not self.binds_waiting())

    def unsynced(self) -> list[str]:
        """Why the watches are not ready, as sentences."""
        late = [each for each in self.cache.stores() if not (each.synced.is_set() or each.kind in QUEUEING_KINDS)]
        return [trouble_of(store) or f"The {store.kind.plural} are still being listed." for store in late]

    def not_leading(self) -> list[str]:
        """Why this worker does not lead in every role, as sentences."""
        if not self._guard.clear:
            return list(self._guard.problems) or ["Still looking for Volcano."]
        return [
            f"Lease {each.lease.name} is held by {each.lease.holder or 'nobody'}."
            for each in self._leaderships.values()
            if not each.leading
        ]

    def problems(self) -> list[str]:
        found = [*self._guard.problems, self._config_file.problem, self._controller_config.problem]
        found += self._hyper_nodes.problems()
        if controllers := self._controllers:
            found += controllers.problems()
        if queueing := self._queueing:
            found += queueing.problems()
        found += [problem for each in self._leaderships.values() for problem in each.problems()]
        if loop := self._loop or self._kueue:
            found += loop.problems()
        found += dict.fromkeys(trouble_of(store) for store in self.cache.stores())
        found += self._set_aside.problems()
        return [problem for problem in found if problem]

    def health(self) -> Health:
        at, seconds, sessions = self.metrics.last_session
        return Health(
            identity=self.identity,
            leading=self.term() is not None,
            sandbox=self._cluster.is_sandbox,
            last_session_at=at,
            last_session_seconds=seconds,
            sessions=sessions,
            binds_waiting=self.binds_waiting(),
            problems=tuple(self.problems()),
            plugins=frozenset(each.plugin.name for each in self._config_file.config.plugins),
        )

    @property
    def _loop(self) -> EngineLoop | None:
        return self._scheduling

    def _readings(self) -> Iterator[Metric]:
        health, scheduling, figures = self.health(), self._scheduling, self._figures
        yield from vitals.problem_vitals(health)
        yield from vitals.config_vitals({"scheduler": self._config_file, "controller": self._controller_config})
        yield from vitals.publishing_vitals(self._publishing)
        if scheduling:
            yield from vitals.scheduling_vitals(scheduling)
        if kueue := self._kueue:
            yield from vitals.loop_vitals(kueue.looked_at)
        if figures and health.leading:
            yield from figures.collect()

    def _begin_reports(self) -> Callable[[Changes], None]:
        """Where a new engine sends its reports."""
        self._publishing.begin_afresh()
        self._figures = figures = Figures(self.cache, self.metrics)

        def offer(changes: Changes) -> None:
            self._publishing.offer(changes)
            figures.offer(changes)

        return offer

    def _look_around(self) -> None:
        self._guard.look()
        for leadership in self._leaderships.values():
            leadership.start()
        logged: set[str] = set()
        while not self._stopping.wait(RELOAD_S):
            try:
                self._guard.look()
                self._config_file.reload()
                self._controller_config.reload()
                if CONTROLLERS in self.roles and not self._leaderships[CONTROLLERS].leading:
                    self._successes.forget_old()
                missing = {trouble_of(store) for store in self.cache.stores() if not store.served} - {""}
                for problem in missing - logged:
                    log.warning("%s", problem)
                logged = missing
            except Exception:
                log.exception("Could not look for Volcano or reload the config")

    def _schedule(self, cluster: Cluster, over: threading.Event) -> None:
        offer = self._begin_reports()
        # An engine that started from pods which lack the last binds would give their room away again.
        resuming = self._scheduling or time.monotonic() - self._scheduled_until < lease.DURATION_S
        if resuming or self.cache.store(POD).broke_within(lease.DURATION_S):
            self.cache.refresh(POD, give_up=over)
            if over.is_set():
                return
        self._scheduling = scheduling = Scheduling(
            cluster,
            self.cache,
            self._config_file,
            self.metrics,
            offer,
            self._crashed_on,
            self._status_rate,
            self._binders,
            self.receipts(EVICTIONS),
        )
        try:
            scheduling.run(over)
        finally:
            self._scheduled_until = time.monotonic()
            if self._scheduling is scheduling:
                self._scheduling = None

    def _drain_for_kueue(self, cluster: Cluster, over: threading.Event) -> None:
        self._publishing.begin_afresh()
        loop = self._kueue = KueueLoop(cluster, self.cache, self._config_file, self.metrics, self._publishing.offer)
        try:
            loop.run(over)
        finally:
            if self._kueue is loop:
                self._kueue = None

    def _control(self, cluster: Cluster, over: threading.Event) -> None:
        controllers = self._controllers = Controllers(
            cluster, self.cache, STAND_INS if cluster.is_sandbox else (), self._successes
        )
        queueing = self._queueing = QueueingController(
            cluster, self.cache, lambda: self._controller_config.config.queueing
        )
        try:
            controllers.start()
            queueing.start()
            over.wait()
        finally:
            controllers.stop()
            queueing.stop()
            if self._queueing is queueing:
                self._queueing = self._controllers = None
