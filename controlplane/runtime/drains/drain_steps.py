"""Writes each step of a drain to its hero's PodGroup or Workload, and then the event that tells of it."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.events import event_body
from controlplane.cluster.guard import Fenced
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Unavailable
from controlplane.runtime.metrics.registry import Metrics
from scheduler.manifests.kinds import EVENT, POD_GROUP, Kind
from scheduler.manifests.names import SCHEDULER_NAME
from scheduler.plan.plan import DrainStep

log = logging.getLogger(__name__)

ATTEMPTS = 4
FIRST_RETRY_S = 0.1
#: How long the engine goes on counting a failed step as done, so that it does not try again at once.
FIRST_PAUSE_S = 0.5
LAST_PAUSE_S = 30.0
DRY_RUN = "DrainPlannedDryRun"


class StepWriter:
    """One thread, so that a hero's steps land in the order in which they were decided."""

    def __init__(
        self,
        cluster: Cluster,
        metrics: Metrics,
        kind: Kind = POD_GROUP,
        record: Callable[[DrainStep], None] | None = None,
    ) -> None:
        """`record` stores a step of a hero of that kind. By default it goes in annotations."""
        self._cluster, self._metrics, self._kind, self._record = cluster, metrics, kind, record or self._annotate
        #: Steps that were not written, each due when the engine is to forget it.
        self.failed: Agenda[DrainStep] = Agenda()
        self._agenda: Agenda[DrainStep] = Agenda()
        self._written: deque[tuple[float, DrainStep]] = deque()
        self._stopping = threading.Event()
        # These three are by the PodGroup's uid.
        self._dry_runs: dict[str, str] = {}
        self._failures: dict[str, int] = {}
        self._problems: dict[str, str] = {}

    @property
    def problem(self) -> str:
        return min(self._problems.copy().values(), default="")

    def start(self) -> None:
        threading.Thread(target=self._run, name="drain-steps", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._agenda.close()

    def submit(self, steps: Iterable[DrainStep]) -> None:
        for step in steps:
            if step.event != DRY_RUN:
                self._dry_runs.pop(step.uid, None)
            elif step.annotations or self._dry_runs.get(step.uid) != step.message:
                self._dry_runs[step.uid] = step.message
            else:
                continue
            self._agenda.add(step)

    def group_gone(self, uid: str) -> None:
        for remembered in (self._dry_runs, self._failures, self._problems):
            remembered.pop(uid, None)

    def take_written(self) -> list[tuple[float, DrainStep]]:
        """The steps written since the last call, oldest first, each with its time."""
        return [self._written.popleft() for _ in range(len(self._written))]

    def _run(self) -> None:
        while step := self._agenda.take():
            try:
                self._write(step)
            except Fenced:
                pass
            except Exception as error:
                self._give_up(step, error)

    def _write(self, step: DrainStep) -> None:
        if step.annotations:
            self._persist(lambda: self._record(step))
            self._failures.pop(step.uid, None)
            self._problems.pop(step.uid, None)
            self._written.append((time.time(), step))
            if counter := self._metrics.drain_events.get(step.event):
                counter.inc()
        if step.event:
            self._announce(step)

    def _annotate(self, step: DrainStep) -> None:
        merge = {"metadata": {"uid": step.uid, "annotations": dict(step.annotations)}}
        self._cluster.patch(self._kind, step.namespace, step.name, merge)

    def _announce(self, step: DrainStep) -> None:
        # Tools that show only an event's message should still say which it is.
        message = step.message if step.message.startswith(step.event) else f"{step.event}: {step.message}"
        log.info("%s %s/%s: %s", self._kind.name, step.namespace, step.name, message)
        body = event_body(
            self._kind,
            step.namespace,
            step.name,
            step.uid,
            type="Warning" if step.event == "DrainTimedOut" else "Normal",
            reason=step.event,
            message=message,
            component=SCHEDULER_NAME if self._kind is POD_GROUP else "pumice",
            now=datetime.now(UTC),
        )
        try:
            self._persist(lambda: self._cluster.create(EVENT, body))
        except ClusterError as error:
            log.debug("Dropped the event %s of %s/%s: %s", step.event, step.namespace, step.name, error)

    def _persist(self, write: Callable[[], object]) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                write()
                return
            except Unavailable as error:
                last = isinstance(error, Fenced) or attempt == ATTEMPTS
                if last or self._stopping.wait(backoff(attempt, FIRST_RETRY_S, longest=2.0)):
                    raise

    def _give_up(self, step: DrainStep, error: Exception) -> None:
        failures = 1
        # A PodGroup that has gone, or been replaced, is no fault: the watch is about to say so.
        if not isinstance(error, NotFound | Conflict):
            failures = self._failures[step.uid] = self._failures.get(step.uid, 0) + 1
            problem = f"Cannot write the drain record of {self._kind.name} {step.namespace}/{step.name}: {error}"
            if self._problems.get(step.uid) != problem:
                log.warning("%s", problem, exc_info=not isinstance(error, ClusterError))
            self._problems[step.uid] = problem
        self._dry_runs.pop(step.uid, None)
        self.failed.add(step, backoff(failures, FIRST_PAUSE_S, LAST_PAUSE_S))
