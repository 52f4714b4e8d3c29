"""Sends a plan's nominations, evictions and bindings to the cluster, several at a time."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.cache import Store
from controlplane.cluster.guard import Fenced
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused, Unavailable
from controlplane.runtime.binding.grants import Preparer, annotations_of, needs_preparing, preparers_of
from controlplane.runtime.binding.node_locks import NodeLocks
from controlplane.runtime.binding.sparing import Evictor
from controlplane.runtime.receipts.drawer import Drawer, Intent
from scheduler.manifests.kinds import POD
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.plan.plan import Binding, Eviction, Nomination, Ungating

log = logging.getLogger(__name__)

Move = Binding | Eviction | Nomination | Ungating

ATTEMPTS = 5
#: How many binds, which go ahead of every status, may be in flight at once.
DEFAULT_BINDERS = 8


@dataclass(eq=False)
class _HeldGang:
    """A job's bindings, which all wait until its grants are prepared, so that a failure leaves no part of a gang."""

    bindings: list[Binding]
    preparers: list[Preparer]
    since: float


class Binder:
    """Each move ends in one call of `finished`, on a binder's thread, with None or the error that ended it.

    `pods` says whose the pods are that it evicts.
    """

    def __init__(
        self,
        cluster: Cluster,
        finished: Callable[[Move, Exception | None], None],
        threads: int = DEFAULT_BINDERS,
        pods: Store[Pod] | None = None,
        receipts: Drawer[Intent] | None = None,
    ) -> None:
        self._cluster, self._finished, self._threads = cluster, finished, threads
        self._agenda: Agenda[tuple[Move | _HeldGang, int]] = Agenda()
        self._unfinished: set[Move] = set()
        self._locks = NodeLocks(cluster)
        self._evictor = Evictor(cluster, pods or Store(POD), receipts)

    @property
    def waiting(self) -> int:
        return len(self._unfinished)

    def start(self) -> None:
        for number in range(self._threads):
            threading.Thread(target=self._work, name=f"binder-{number}", daemon=True).start()

    def stop(self, grace: float) -> None:
        """Goes on for up to `grace` seconds first, so as not to leave a gang half bound."""
        deadline = time.monotonic() + grace
        while self._unfinished and time.monotonic() < deadline:
            time.sleep(0.01)
        self._agenda.close()

    def submit(self, moves: Sequence[Move]) -> None:
        self._evictor.expect(move for move in moves if isinstance(move, Eviction))
        held: dict[str, list[Binding]] = {
            move.job: [] for move in moves if isinstance(move, Binding) and needs_preparing(move)
        }
        free = []
        for move in moves:
            if isinstance(move, Binding) and move.job in held:
                held[move.job].append(move)
            else:
                free.append(move)
        for bindings in held.values():
            self._agenda.add((_HeldGang(bindings, preparers_of(self._cluster, bindings), time.monotonic()), 1))
        self._release(free)

    def _release(self, moves: Sequence[Move]) -> None:
        self._unfinished.update(moves)
        for move in moves:
            self._agenda.add((move, 1))

    def _work(self) -> None:
        while item := self._agenda.take():
            move, attempt = item
            if isinstance(move, _HeldGang):
                self._tend(move, attempt)
                continue
            try:
                if isinstance(move, Binding) and move.grants and (pause := self._locks.wait_for(move)):
                    # That may take minutes, for which statuses must not be held back.
                    self._unfinished.discard(move)
                    self._agenda.add((move, attempt), pause)
                    continue
                self._send(move)
            except Fenced:
                self._unfinished.discard(move)
            except Exception as error:
                if isinstance(error, Unavailable) and attempt < ATTEMPTS:
                    self._agenda.add((move, attempt + 1), backoff(attempt, first=0.1, longest=2.0))
                    continue
                if not isinstance(error, ClusterError):
                    log.exception("Could not send %s", move)
                self._finish(move, error)
            else:
                self._finish(move, None)

    def _tend(self, gang: _HeldGang, attempt: int) -> None:
        try:
            with suppress(Unavailable, Conflict):
                gang.preparers = [each for each in gang.preparers if not each.advance()]
            for each in gang.preparers:
                if time.monotonic() > gang.since + each.timeout:
                    raise Refused(408, f"{each.subject} was not bound within {each.timeout:.0f} s")
        except Fenced:
            return
        except Exception as error:
            for binding in gang.bindings:
                self._finished(binding, error)
            return
        if gang.preparers:
            self._agenda.add((gang, attempt + 1), backoff(attempt, first=0.05, longest=2.0))
        else:
            self._release(gang.bindings)

    def _finish(self, move: Move, error: Exception | None) -> None:
        if isinstance(move, Binding) and move.grants:
            self._locks.done(move, bound=error is None)
        elif isinstance(move, Eviction):
            self._evictor.forget(move)
        self._finished(move, error)
        self._unfinished.discard(move)

    def _send(self, move: Move) -> None:
        if isinstance(move, Nomination):
            merge = {"metadata": {"uid": move.uid}, "status": {"nominatedNodeName": move.node or None}}
            self._cluster.patch(POD, move.namespace, move.name, merge, status=True)
            return
        if isinstance(move, Ungating):
            merge = {"metadata": {"uid": move.uid}, "spec": {"schedulingGates": None}}
            self._cluster.patch(POD, move.namespace, move.name, merge)
            return
        if isinstance(move, Eviction):
            self._evictor.evict(move)
            return
        try:
            self._cluster.bind(
                move.namespace, move.name, move.uid, move.node, annotations_of(move, time.time()) or None
            )
        except Conflict:
            if not self._is_bound(move):
                raise

    def _is_bound(self, binding: Binding) -> bool:
        """An earlier attempt may have been applied although its answer was lost."""
        try:
            pod = self._cluster.get(POD, binding.namespace, binding.name)
        except NotFound:
            return False
        return (pod["metadata"]["uid"], pod["spec"].get("nodeName")) == (binding.uid, binding.node)
