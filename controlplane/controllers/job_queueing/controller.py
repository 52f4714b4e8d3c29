"""The loop: catch up, decide, send a few writes. Releases go before all else, so a backlog never delays one."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.cache import Cache
from controlplane.cluster.events import EventRecorder, event_body, shortened
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from controlplane.controllers.job_queueing.feed import Feed
from controlplane.controllers.job_queueing.tenant_jobs import TenantJobController
from controlplane.controllers.job_queueing.watches import Watched
from controlplane.controllers.writer import COMPONENT
from scheduler.job_queueing.board import Board
from scheduler.job_queueing.config import QueueingConfig
from scheduler.job_queueing.queues import queue_writes
from scheduler.job_queueing.writes import Write
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import EVENT, kind_of
from scheduler.manifests.meta import Json, Manifest

log = logging.getLogger(__name__)

WRITERS = 8
#: Keys looked at before the watches get their next turn.
LOOKS = 500
#: For the config and for watches that are still listing, neither of which wakes the loop.
IDLE_S, STARTING_S = 1.0, 0.05
#: Deciding takes at most a fifth of the time, but waits no longer than this.
LONGEST_REST_S = 0.2
QUEUES_EVERY_S = 0.5
#: Messages in which only numbers or names changed are rewritten `WRITERS` at a time, this often.
REWORD_EVERY_S = 1.0
FIRST_RETRY_S, LAST_RETRY_S, REFUSED_RETRY_S = 0.05, 10.0, 10.0


class QueueingController:
    """For one term as leader."""

    def __init__(self, cluster: Cluster, cache: Cache, config: Callable[[], QueueingConfig]) -> None:
        self._cluster, self._cache, self._config = cluster, cache, config
        self._board = Board(config())
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._feed: Feed | None = None
        self._tenant_jobs: TenantJobController | None = None
        self._thread = threading.Thread(target=self._run, name="queueing-controller", daemon=True)
        #: When to look at a unit again, and how often in a row each write has failed.
        self._timers: Agenda[str] = Agenda(time.time)
        self._failures: dict[tuple[str, str], int] = {}
        self._refused: dict[str, float] = {}
        self._decide_at = self._queues_at = self._reword_at = 0.0
        self._queues_due, self._settled = True, False
        self._faults: dict[str, str] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Returns at once. Writes that are under way may still land, and no more are begun."""
        self._stopping.set()
        if self._tenant_jobs:
            self._tenant_jobs.stop()
        self._wake.set()

    @property
    def settled(self) -> bool:
        """Whether, at the end of the last turn, no unit needed more than other numbers in its message."""
        return self._settled

    def problems(self) -> list[str]:
        return [*self._faults.values(), *(self._feed.problems() if self._feed else ())]

    def _run(self) -> None:
        feed = self._feed = Feed(self._cluster, self._cache, self._board, self._wake)
        with ThreadPoolExecutor(WRITERS, thread_name_prefix="queueing-writer") as pool:
            while not self._stopping.is_set():
                self._queues_due |= self._wake.is_set()
                self._wake.clear()
                try:
                    pause = self._turn(feed, pool)
                except Exception:
                    if not self._stopping.is_set():
                        log.exception("Job queueing failed, and will try again")
                    pause = IDLE_S
                self._wake.wait(pause)
        feed.stop()
        self.stop()

    def _turn(self, feed: Feed, pool: ThreadPoolExecutor) -> float:
        """Returns for how long there is nothing to do."""
        board = self._board
        if not feed.catch_up(self._config()):
            return STARTING_S if feed.units.store.served and feed.queues.store.served else IDLE_S
        if feed.has_tenants and not self._tenant_jobs:
            self._serve_tenants(feed)
        self._report_faults()
        now = time.time()
        self._ring_timers(now)
        if (board.undecided or now >= board.wake_at) and now >= self._decide_at:
            board.decide(now)
            self._decide_at, self._queues_due = now + min(5 * (time.time() - now), LONGEST_REST_S), True
        if writes := self._writes(now):
            for write, outcome in zip(writes, pool.map(lambda write: self._send(feed, write), writes), strict=True):
                self._note(feed, write, outcome)
        self._settled = not (writes or board.urgent or board.routine or board.undecided)
        if writes or board.urgent or board.routine:
            return 0.0
        due = [now + IDLE_S, max(board.wake_at, self._decide_at), self._timers.next_due(), *self._refused.values()]
        waits = {self._decide_at: board.undecided, self._queues_at: self._queues_due}
        due += [at for at, wanted in (*waits.items(), (self._reword_at, board.reworded)) if wanted]
        return max(0.0, min(due) - time.time())

    def _serve_tenants(self, feed: Feed) -> None:
        board = self._board
        served = self._tenant_jobs = TenantJobController(
            self._cluster, self._cache, board, lambda job: feed.jobs[job.kind.name].kind
        )
        board.on_tenants_job = served.work.add
        for key in [key for key, job in board.jobs.items() if job.eligible or job.mark]:
            served.work.add(key)
        served.start()

    def _ring_timers(self, now: float) -> None:
        while key := self._timers.poll():
            self._board.urgent[key] = None
        for key in [key for key, at in self._refused.items() if at <= now]:
            del self._refused[key]
            self._board.refuse(key, "")

    def _writes(self, now: float) -> list[Write]:
        board = self._board
        if writes := self._take(board.urgent, now):
            return writes + self._queue_writes(now)
        writes = self._queue_writes(now) + self._take(board.routine, now)
        if not writes and board.reworded and now >= self._reword_at and (writes := self._take(board.reworded, now)):
            self._reword_at = now + REWORD_EVERY_S
        return writes

    def _take(self, keys: dict[str, None], now: float) -> list[Write]:
        writes: list[Write] = []
        taken = []
        for key in keys:
            taken.append(key)
            write, due = self._board.next_write(key, now)
            self._timers.discard(key)
            if write:
                writes.append(write)
            elif due < math.inf:
                self._timers.add_at(key, due)
            if len(writes) == WRITERS or len(taken) == LOOKS:
                break
        for key in taken:
            del keys[key]
        return writes

    def _queue_writes(self, now: float) -> list[Write]:
        if not self._queues_due or now < self._queues_at:
            return []
        board = self._board
        writes = list(queue_writes(board.quotas, board.ledger, board.queues))
        # Those that failed go last, so that they cannot keep the others from their turn.
        writes.sort(key=lambda write: self._failures.get((write.target, write.key), 0))
        self._queues_due, self._queues_at = bool(writes), now + QUEUES_EVERY_S
        return writes[: 4 * WRITERS]

    def _send(self, feed: Feed, write: Write) -> Json | ClusterError | None:
        kind, meta, cluster = _watch_of(feed, write).kind, write.metadata, self._cluster
        try:
            if self._stopping.is_set():
                raise ClusterError(0, "the controller has stopped")
            if write.verb == "delete":
                cluster.delete(kind, meta.namespace, meta.name, uid=meta.uid)
                return None
            if write.verb == "create":
                return cluster.create(kind, write.body)
            stored = cluster.patch(kind, meta.namespace, meta.name, write.body, status=write.verb == "status")
        except ClusterError as error:
            return error
        if write.event:
            (type, reason, message), about = write.event, (kind, meta.namespace, meta.name, meta.uid)
            now = datetime.now(UTC)
            body = event_body(*about, type=type, reason=reason, message=message, component=COMPONENT, now=now)
            with suppress(ClusterError):
                cluster.create(EVENT, body)
        return stored

    def _note(self, feed: Feed, write: Write, outcome: Json | ClusterError | None) -> None:
        watch, key, now = _watch_of(feed, write), write.key, time.time()
        if outcome is None or (isinstance(outcome, NotFound) and write.verb != "create"):
            feed.put(watch, Manifest(write.metadata), gone=True)
        elif isinstance(outcome, dict):
            feed.put(watch, read(watch.kind, outcome))
        if not isinstance(outcome, ClusterError):
            self._failures.pop((write.target, key), None)
            return
        failures = self._failures[write.target, key] = self._failures.get((write.target, key), 0) + 1
        pause = backoff(failures, FIRST_RETRY_S, LAST_RETRY_S)
        # The first two mean that the board is behind someone else's write.
        if not (isinstance(outcome, Conflict | NotFound) or failures > 1 or self._stopping.is_set()):
            log.warning("Cannot %s %s %s: %s", write.verb, watch.kind.name, write.metadata.name, outcome)
        if write.target == "queue":
            self._queues_at = max(self._queues_at, now + pause)
            return
        self._timers.add_at(key, now + pause)
        # Only a refusal is sure not to have been applied, so only then may the quota go to another job.
        if isinstance(outcome, Refused) and key not in self._refused:
            self._refused[key] = now + REFUSED_RETRY_S
            self._board.refuse(key, shortened(str(outcome)))

    def _report_faults(self) -> None:
        faults = {}
        for obj, fault in self._board.quotas.faults:
            uid = obj.metadata.uid
            faults[uid] = f"{kind_of(obj).name} {obj.key} is set aside, and its jobs stay held: {fault}."
            if self._faults.get(uid) != faults[uid]:
                log.warning("%s", faults[uid])
                EventRecorder(self._cluster, COMPONENT).record(obj, "Warning", "InvalidQuota", fault)
        self._faults = faults


def _watch_of(feed: Feed, write: Write) -> Watched:
    return feed.jobs[write.kind] if write.target == "job" else feed.units if write.target == "unit" else feed.queues
