"""The observer's loop: watch events in, sessions that nobody carries out, reports out."""

import threading
import time
from collections.abc import Callable

from controlplane.cluster.cache import Cache
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.engine_loop import RESYNC_S, EngineLoop
from controlplane.runtime.metrics.registry import Metrics
from controlplane.runtime.observing.comparison import Comparison
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest
from scheduler.plan.plan import Plan
from scheduler.plan.reports import Changes
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

PERIOD_S = 0.5
#: The most that one round spends on sessions for judging Volcano's moves. Those beyond it go unjudged.
JUDGING_S = 2.0


class Observation(EngineLoop):
    """Holds the engine's plans against what Volcano does."""

    def __init__(
        self,
        cache: Cache,
        config_file: ConfigFile,
        metrics: Metrics,
        comparison: Comparison,
        publish: Callable[[Changes], None],
        crashed_on: dict[str, str],
    ) -> None:
        super().__init__(cache.cluster, cache, config_file, crashed_on)
        self._metrics, self._comparison, self._publish = metrics, comparison, publish
        self._plan, self._due = Plan(), 0.0
        #: Whether nothing but Volcano's own moves has happened since the plan was made.
        self._plan_holds = False

    def _turn(self, over: threading.Event) -> None:
        spent = self._session()
        if not self._error:
            over.wait(max(PERIOD_S, spent))

    def _round(self, *, force: bool) -> float:
        engine, began = self._engine, time.monotonic()
        self._measure()
        self._plan_holds = not engine.stale
        events = len(self._inbox)
        for _ in range(events):
            self._apply(*self._inbox.popleft(), began + JUDGING_S)
        if decides := force or engine.stale or time.time() >= self._due:
            self._rehearse()
        if events or decides or self._forecaster.has_news:
            self._comparison.planned(engine.state, self._plan, time.time())
            self._publish(self._forecaster.annotate(engine.changes()))
        self._comparison.ripen(time.time())
        self.decided.set()
        return time.monotonic() - began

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
        self._feed(old, new)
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
