"""A job's Kubernetes events. They are read from the cluster when asked for, and never mirrored."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import msgspec

from controlplane.cluster.port import Cluster, ClusterError
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind
from controlplane.selectors.redaction import redactor_for
from controlplane.selectors.scope import visible
from scheduler.manifests.kinds import EVENT
from scheduler.manifests.meta import ObjectMeta, Part

MAX_EVENTS = 50
PATIENCE_S = 2.0

# A page waits only so long for the cluster, while the call itself may take until the client's own timeout.
_readers = ThreadPoolExecutor(max_workers=4, thread_name_prefix="events")


@dataclass(frozen=True, slots=True)
class Event:
    at: datetime | None
    #: Normal or Warning.
    type: str
    reason: str
    message: str
    count: int
    #: The kind of object that it is about.
    kind: str


@dataclass(frozen=True, slots=True)
class EventList:
    #: Newest first.
    events: list[Event]
    #: Why the events could not be read, or "".
    error: str = ""


class _StoredEvent(Part, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    type: str = "Normal"
    reason: str = ""
    message: str = ""
    count: int = 1
    last_timestamp: datetime | None = None
    event_time: datetime | None = None


def job_events(*, actor: User, job: Job) -> EventList:
    """The events of the Job and its PodGroup, or of another scheduler's pod."""
    if not visible(Job, actor).filter(key=job.key).exists():
        return EventList([])
    reading = _readers.submit(_read, job)
    try:
        events = reading.result(PATIENCE_S)
    except TimeoutError:
        reading.cancel()
        return EventList([], "The cluster did not answer in time.")
    except (ClusterError, msgspec.DecodeError) as error:
        return EventList([], f"The cluster's events cannot be read: {error}")
    events.sort(key=lambda event: event.at or datetime.min.replace(tzinfo=UTC), reverse=True)
    events = events[:MAX_EVENTS]
    # Anybody may have written them.
    if events and (redactor := redactor_for(actor)):
        events = [replace(event, message=redactor.for_queue(job.queue).prose(event.message)) for event in events]
    return EventList(events)


def _read(job: Job) -> list[Event]:
    from controlplane.cluster.connection import current_cluster

    cluster = current_cluster()
    if job.kind == JobKind.QUEUE_UNIT:
        consumer = job.manifest.get("spec", {}).get("consumerRef", {})
        return _about(cluster, job.namespace, {"kind": job.owner_kind, "uid": consumer.get("uid") or job.uid})
    if job.kind in (JobKind.POD, JobKind.WORKLOAD):
        return _about(cluster, job.namespace, {"kind": job.kind, "uid": job.uid})
    events = _about(cluster, job.namespace, {"kind": JobKind.POD_GROUP.value, "name": job.group})
    if job.kind == JobKind.JOB:
        # By uid: a batch/v1 Job, or an earlier Job of this name, has the same kind and name.
        events += _about(cluster, job.namespace, {"kind": job.kind, "uid": job.uid})
    return events


def _about(cluster: Cluster, namespace: str, subject: dict[str, str]) -> list[Event]:
    fields = {f"involvedObject.{field}": value for field, value in subject.items()}
    stored = (
        msgspec.json.decode(item, type=_StoredEvent) for item in cluster.list(EVENT, namespace, fields=fields).items
    )
    return [
        Event(
            at=each.last_timestamp or each.event_time or each.metadata.creation_timestamp,
            type=each.type,
            reason=each.reason,
            message=each.message,
            count=each.count,
            kind=subject["kind"],
        )
        for each in stored
    ]
