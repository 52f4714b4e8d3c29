"""Kubernetes Events, which `kubectl describe` shows under an object."""

import logging
import zlib
from datetime import UTC, datetime
from typing import Literal

from controlplane.cluster.port import Cluster, ClusterError
from scheduler.manifests.kinds import EVENT, Kind, kind_of
from scheduler.manifests.meta import Json, Manifest

log = logging.getLogger(__name__)

EventType = Literal["Normal", "Warning"]

MAX_MESSAGE_BYTES = 1024
_ELLIPSIS = "..."
# Leaves room for the suffix within a name's 253 characters.
_MAX_NAME_PREFIX = 220


def event_body(
    kind: Kind,
    namespace: str,
    name: str,
    uid: str,
    *,
    type: EventType,
    reason: str,
    message: str,
    component: str,
    now: datetime,
) -> Json:
    stamp = f"{now.astimezone(UTC).isoformat()[:19]}Z"
    # The checksum keeps apart the events that one object gets at the same instant.
    suffix = f"{round(now.timestamp() * 1e6):x}{zlib.crc32(f'{uid}{reason}{message}'.encode(errors='replace')):08x}"
    involved = {"apiVersion": kind.api_version, "kind": kind.name, "namespace": namespace, "name": name, "uid": uid}
    return {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.name,
        "metadata": {"name": f"{name[:_MAX_NAME_PREFIX].rstrip('.-')}.{suffix}", "namespace": namespace or "default"},
        "involvedObject": {key: value for key, value in involved.items() if value},
        "type": type,
        "reason": reason,
        "message": shortened(message),
        "source": {"component": component},
        "reportingComponent": component,
        "firstTimestamp": stamp,
        "lastTimestamp": stamp,
        "count": 1,
    }


def shortened(message: str) -> str:
    """The message within Kubernetes' limit for an Event, cut between characters."""
    encoded = message.encode(errors="replace")
    if len(encoded) <= MAX_MESSAGE_BYTES:
        return message
    return encoded[: MAX_MESSAGE_BYTES - len(_ELLIPSIS)].decode(errors="ignore") + _ELLIPSIS


class EventRecorder:
    def __init__(self, cluster: Cluster, component: str) -> None:
        self._cluster, self._component = cluster, component

    def record(self, obj: Manifest, type: EventType, reason: str, message: str) -> None:
        """Writes on the caller's thread. An event that the cluster does not take is dropped."""
        meta = obj.metadata
        body = event_body(
            kind_of(obj),
            meta.namespace,
            meta.name,
            meta.uid,
            type=type,
            reason=reason,
            message=message,
            component=self._component,
            now=datetime.now(UTC),
        )
        try:
            self._cluster.create(EVENT, body)
        except ClusterError as error:
            log.debug("Dropped the event %s of %s: %s", reason, obj.key, error)
