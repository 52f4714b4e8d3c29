"""Seeds the demo cluster once, then keeps jobs coming and going."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from controlplane.cli.demo.bookings import bookings
from controlplane.cli.demo.estate import estate
from controlplane.cli.demo.mishaps import befall
from controlplane.cli.demo.workload import (
    DEMO_LABEL,
    FIRST_TO_WAIT,
    HERO_RUN,
    OPENING,
    DemoJob,
    job_manifest,
    run_number,
    suspension,
)
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from scheduler.manifests.codec import decode
from scheduler.manifests.kinds import COMMAND, CONFIG_MAP, JOB, NAMESPACE_QUEUE, QUEUE
from scheduler.manifests.meta import Json
from scheduler.manifests.volcano.batch import FINISHED, Job
from scheduler.queues.references import queue_key

log = logging.getLogger(__name__)

MAX_UNFINISHED_IN_A_TEAM = 5
MAX_FINISHED = 30

#: The ConfigMap that holds the next job's number. That it exists means that the cluster has been seeded.
_PROGRESS = ("kube-system", "pumice-demo")
_RETRY_S = 0.25
_HEAD_START_S = 1.5
_TRIES_IN_AN_OPEN_QUEUE = 8
_QUIET_FAILURES = 120


class Demo:
    """What a user changes or deletes stays so: the cluster is seeded only once, and `onboard` is part of that."""

    def __init__(self, cluster: Cluster, *, onboard: Callable[[], None] = lambda: None, interval: float = 6.0) -> None:
        self._cluster = cluster
        self._onboard = onboard
        self._interval = interval
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="demo", daemon=True)
        self._refusals = 0

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def step(self) -> float:
        """Offers the next job. Returns the seconds until the one after; raises ClusterError if it should be retried."""
        number = self._next_number()
        jobs = [
            job
            for item in self._cluster.list(JOB, labels=DEMO_LABEL).items
            if isinstance(job := decode(JOB, item), Job)
        ]
        self._prune([job for job in jobs if job.status.state.phase in FINISHED])
        befall(self._cluster, number)
        run = run_number(number)
        unfinished = [job for job in jobs if job.status.state.phase not in FINISHED]
        if _has_room(run, unfinished):
            self._submit(job_manifest(run, number), suspended=run.suspended)
        self._refusals = 0
        self._cluster.patch(CONFIG_MAP, *_PROGRESS, {"data": {"next": str(number + 1)}})
        if number + 1 == FIRST_TO_WAIT:
            return min(self._interval, _HEAD_START_S)
        return 0.0 if number + 1 < len(OPENING) else self._interval

    def _run(self) -> None:
        pause, failures = 0.0, 0
        while not self._stopping.wait(pause):
            try:
                pause, failures = self.step(), 0
            except ClusterError as error:
                # Refusals are normal at the start, until the controllers have opened the queues.
                pause, failures = _RETRY_S, failures + 1
                if failures == _QUIET_FAILURES:
                    log.warning("The demo cannot go on yet: %s", error)

    def _next_number(self) -> int:
        with suppress(NotFound):
            return int(self._cluster.get(CONFIG_MAP, *_PROGRESS)["data"]["next"])
        for kind, body in (*estate(), *bookings(datetime.now(UTC))):
            with suppress(Conflict):
                self._cluster.create(kind, body)
        self._onboard()
        namespace, name = _PROGRESS
        self._cluster.create(CONFIG_MAP, {"metadata": {"namespace": namespace, "name": name}, "data": {"next": "0"}})
        return 0

    def _submit(self, job: Json, *, suspended: bool) -> None:
        """Gives the job up if the user has closed or deleted what it needs, so that other teams carry on."""
        try:
            with suppress(Conflict, NotFound):
                stored = self._cluster.create(JOB, job)
                if suspended:
                    self._cluster.create(COMMAND, suspension(stored))
        except Refused as refusal:
            state = self._queue_state(queue_key(job["metadata"]["namespace"], job["spec"]["queue"]))
            self._refusals += state == "Open"
            if not state or (state == "Open" and self._refusals < _TRIES_IN_AN_OPEN_QUEUE):
                raise
            log.info("The demo skips a job: %s", refusal)

    def _queue_state(self, key: str) -> str:
        namespace, _, name = key.rpartition("/")
        try:
            queue = self._cluster.get(NAMESPACE_QUEUE if namespace else QUEUE, namespace, name)
        except NotFound:
            return "Deleted"
        return str(queue.get("status", {}).get("state", ""))

    def _prune(self, finished: list[Job]) -> None:
        finished.sort(key=lambda job: job.metadata.created)
        for job in finished[:-MAX_FINISHED]:
            with suppress(Conflict, NotFound):
                self._cluster.delete(JOB, job.metadata.namespace, job.metadata.name, uid=job.metadata.uid)


def _has_room(run: DemoJob, unfinished: list[Job]) -> bool:
    """One hero at a time, beside its team's ordinary jobs."""
    own = [job for job in unfinished if job.metadata.namespace in run.team.namespaces]
    heroes = sum(job.spec.priority_class_name == HERO_RUN.priority for job in own)
    return not heroes if run == HERO_RUN else len(own) - heroes < MAX_UNFINISHED_IN_A_TEAM
