"""An event that is written before a job's pods are evicted, so that the next leader can tell of what this one did."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from controlplane.cluster.events import event_body
from controlplane.cluster.listing import objects
from controlplane.cluster.port import Cluster, Conflict, NotFound, Refused
from scheduler.manifests.kinds import EVENT, POD_GROUP
from scheduler.manifests.names import SCHEDULER_NAME
from scheduler.plan.plan import Eviction
from scheduler.reasons.base import counted

REASON = "Evicting"
#: Keeps an event within the size that Kubernetes allows for annotations.
PODS_PER_EVENT = 100
_ANNOTATION = "pumice.dev/evictions"


def log_evictions(cluster: Cluster, pods: Sequence[Eviction]) -> None:
    """Of one job. Raises Unavailable. A namespace that takes no events does not shield its pods by that."""
    for first in range(0, len(pods), PODS_PER_EVENT):
        part, now = pods[first : first + PODS_PER_EVENT], datetime.now(UTC)
        namespace, _, name = part[0].job.partition("/")
        message = f"Evicting {counted(len(part), 'pod')}."
        body = event_body(
            POD_GROUP,
            namespace,
            name,
            "",
            type="Normal",
            reason=REASON,
            message=message,
            component=SCHEDULER_NAME,
            now=now,
        )
        body["metadata"]["annotations"] = {_ANNOTATION: msgspec.json.encode((now.timestamp(), part)).decode()}
        with suppress(Refused, NotFound, Conflict):
            cluster.create(EVENT, body)


def logged_evictions(cluster: Cluster) -> Iterator[tuple[float, Eviction]]:
    """Each with its time. Not all of them landed. Raises ClusterError."""
    for event in objects(cluster, EVENT, {"reason": REASON}):
        meta = event["metadata"]
        try:
            at, pods = msgspec.json.decode(
                meta.get("annotations", {}).get(_ANNOTATION, ""), type=tuple[float, list[Eviction]]
            )
        except msgspec.DecodeError:
            continue
        # Others may write events too, and each speaks only for its own namespace.
        yield from ((at, pod) for pod in pods if pod.namespace == pod.job.partition("/")[0] == meta["namespace"])
