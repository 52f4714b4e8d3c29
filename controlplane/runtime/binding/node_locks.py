"""The node annotation by which a device plugin is handed one pod at a time."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused, retry_on_conflict
from controlplane.cluster.timestamps import timestamp
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import NODE, POD
from scheduler.manifests.meta import Json
from scheduler.plan.plan import Binding
from scheduler.plugins.deviceshare.shares import ASCEND_LOCK, NodeLock

log = logging.getLogger(__name__)

#: A lock that is older may be taken over.
EXPIRY_S = 300.0
SHORTEST_WAIT_S, LONGEST_WAIT_S = 0.05, 2.0


@dataclass(slots=True)
class _Turn:
    """The one binding that may ask for a node's lock."""

    binding: Binding
    #: The annotations that it has written, or tried to.
    written: dict[str, str] = field(default_factory=dict)
    #: When it first saw each of others' locks.
    seen: dict[str, float] = field(default_factory=dict)


class NodeLocks:
    """Safe for many threads, each with a binding of its own."""

    def __init__(self, cluster: Cluster, clock: Callable[[], float] = time.time) -> None:
        self._cluster, self._clock = cluster, clock
        self._turns: dict[str, _Turn] = {}
        #: By node, the turn that ended in the last bind. The lock of shared GPUs does not name its pod.
        self._last: dict[str, _Turn] = {}
        self._waiting_since: dict[Binding, float] = {}
        self._lock = threading.Lock()

    def wait_for(self, binding: Binding) -> float:
        """0 once the binding has the locks that it needs; else the seconds until it should ask again.

        Raises ClusterError.
        """
        if not _locks(binding):
            return 0.0
        now = self._clock()
        with self._lock:
            turn = self._turns.setdefault(binding.node, _Turn(binding))
            waited = now - self._waiting_since.setdefault(binding, now)
        if turn.binding is binding and self._take(turn, now):
            return 0.0
        return min(max(waited / 4, SHORTEST_WAIT_S), LONGEST_WAIT_S)

    def done(self, binding: Binding, *, bound: bool) -> None:
        """After a bind the device plugin removes the lock. After a failure nobody else would."""
        if not _locks(binding):
            return
        self._waiting_since.pop(binding, None)
        if not (turn := self._turns.get(binding.node)) or turn.binding is not binding:
            return
        try:
            if turn.written and bound:
                self._last[binding.node] = turn
            elif turn.written:
                retry_on_conflict(lambda: self._unlock(binding.node, turn.written))
        except ClusterError as error:
            log.warning("Node %s stays locked for up to %.0f s: %s", binding.node, EXPIRY_S, error)
        finally:
            del self._turns[binding.node]

    def _take(self, turn: _Turn, now: float) -> bool:
        node = turn.binding.node
        try:
            stored = self._cluster.get(NODE, "", node)
        except NotFound:
            raise Refused(409, f"node {node} has gone, so it cannot be locked") from None
        meta, has_kubelet = stored["metadata"], stored.get("status", {}).get("nodeInfo", {}).get("kubeletVersion")
        if not (keys := [each.key for each in _locks(turn.binding) if has_kubelet or not each.needs_kubelet]):
            return True
        held = {key: value for key in keys if (value := meta.get("annotations", {}).get(key)) is not None}
        if held and held == turn.written:
            return True
        for key, value in held.items():
            is_young = now - min(turn.seen.setdefault(value, now), _time_of(value, now)) <= EXPIRY_S
            if is_young and not self._is_abandoned(node, key, value):
                return False
        # The plugin of shared GPUs cannot read a lock that holds more than the time.
        pod = f",{turn.binding.namespace},{turn.binding.name}"
        turn.written = {key: timestamp(now) + (pod if key == ASCEND_LOCK else "") for key in keys}
        try:
            self._annotate(node, meta, dict(turn.written))
        except Conflict:
            turn.written = {}
        return bool(turn.written)

    def _is_abandoned(self, node: str, key: str, lock: str) -> bool:
        """Whether its pod has gone or started, so that no device plugin will remove it."""
        named, uid = lock.split(",")[1:] if key == ASCEND_LOCK else [], ""
        if (last := self._last.get(node)) and last.written.get(key) == lock:
            named, uid = [last.binding.namespace, last.binding.name], last.binding.uid
        if len(named) != 2 or not all(map(is_dns_subdomain, named)):
            return False
        try:
            pod = self._cluster.get(POD, named[0], named[1])
        except NotFound:
            return True
        return uid not in ("", pod["metadata"]["uid"]) or pod.get("status", {}).get("phase", "Pending") != "Pending"

    def _unlock(self, node: str, written: dict[str, str]) -> None:
        meta = self._cluster.get(NODE, "", node)["metadata"]
        if own := [key for key, value in written.items() if meta.get("annotations", {}).get(key) == value]:
            self._annotate(node, meta, dict.fromkeys(own))

    def _annotate(self, node: str, seen: Json, annotations: Json) -> None:
        merge = {"metadata": {"resourceVersion": seen["resourceVersion"], "annotations": annotations}}
        self._cluster.patch(NODE, "", node, merge)


def _locks(binding: Binding) -> list[NodeLock]:
    return [grant for grant in binding.grants if isinstance(grant, NodeLock)]


def _time_of(lock: str, otherwise: float) -> float:
    try:
        return datetime.fromisoformat(lock.partition(",")[0]).timestamp()
    except (ValueError, OverflowError):
        return otherwise
