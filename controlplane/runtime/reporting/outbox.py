"""The scheduler's events, from when they happen until they are written."""

import time
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from controlplane.cluster.events import EventType, event_body
from controlplane.cluster.port import Cluster, Unavailable
from controlplane.runtime.binding.binder import Move
from scheduler.manifests.kinds import EVENT, Kind
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import SCHEDULER_NAME

#: Bounds the memory that a long outage can take: past this many, the oldest unsent ones are dropped.
MOST_EVENTS = 200_000
#: An event that a passing fault keeps from the cluster is given up after this long, so that it cannot hold up the rest.
PATIENCE_S = 300.0


class _Event(NamedTuple):
    kind: Kind
    subject: Move | ObjectMeta
    type: EventType
    reason: str
    message: str
    at: float


class Outbox:
    """`add` is for any thread, and `send_one` for one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._events: deque[_Event] = deque(maxlen=MOST_EVENTS)

    def __len__(self) -> int:
        return len(self._events)

    def add(self, kind: Kind, subject: Move | ObjectMeta, type: EventType, reason: str, message: str) -> None:
        self._events.append(_Event(kind, subject, type, reason, message, time.time()))

    def send_one(self) -> None:
        """Raises ClusterError. An event keeps its name when it is sent again, so it is never stored twice."""
        kind, subject, type, reason, message, at = event = self._events.popleft()
        body = event_body(
            kind,
            subject.namespace,
            subject.name,
            subject.uid,
            type=type,
            reason=reason,
            message=message,
            component=SCHEDULER_NAME,
            now=datetime.fromtimestamp(at, UTC),
        )
        try:
            self._cluster.create(EVENT, body)
        except Unavailable:
            if time.time() - at < PATIENCE_S:
                self._events.append(event)
            raise
