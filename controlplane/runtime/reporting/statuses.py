"""What the statuses of PodGroups, pods and Queues should say. Each function gives None if they say it already."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.manifests.amounts import format_amounts, parse_amounts
from scheduler.manifests.codec import plain
from scheduler.manifests.health import PODS_LOST
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.names import EXPECTED_START, KEEPS_ROOM, SCHEDULED
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, PodGroupCondition, Queue
from scheduler.plan import growth, setbacks
from scheduler.plan.reports import JobReport, QueueReport
from scheduler.plan.setbacks import Setback
from scheduler.plan.timetable import Forecast
from scheduler.reasons import Reason
from scheduler.reasons.health import GangBroken
from scheduler.reasons.kept import RoomKeptForIt

UNSCHEDULABLE = "Unschedulable"
POD_SCHEDULED = "PodScheduled"
NOT_ENOUGH_RESOURCES = "NotEnoughResources"
GANG_READY = "tasks in gang are ready to be scheduled"

REWORD_S = 60.0
#: A start that is this near is not worth a write of its own.
IMMINENT_S = 60.0


@dataclass(frozen=True, slots=True)
class Wording:
    """What the cluster is told of why a job waits, and since when."""

    gist: tuple[tuple[str, ...], ...]
    pod_reason: str
    message: str
    since: float

    @classmethod
    def of(cls, reasons: Sequence[Reason], now: float) -> "Wording":
        # Autoscalers buy nodes for the word Unschedulable, so any reason that nodes would not lift takes its place.
        pod_reason = next((reason.code for reason in reasons if not reason.more_nodes_would_help), UNSCHEDULABLE)
        message = " ".join(reason.message for reason in reasons)
        return cls(tuple(reason.gist for reason in reasons), pod_reason, message, now)

    def outlasts(self, newer: "Wording") -> bool:
        """Whether to leave this in place: nothing differs, or only numbers do and it was written lately."""
        if (self.gist, self.pod_reason) != (newer.gist, newer.pod_reason):
            return False
        return self.message == newer.message or newer.since < self.since + REWORD_S


def group_status(group: PodGroup, report: JobReport, wording: Wording | None, now: float) -> Json | None:
    """The fields that differ. Conditions of other types are kept."""
    status = group.status
    conditions = {each.type: each for each in status.conditions}

    def put(type: str, holds: bool, reason: str, message: str = "") -> None:
        old, value = conditions.get(type), str(holds)
        if old and old.status == value:
            conditions[type] = replace(old, reason=reason, message=message)
        elif old or holds:
            conditions[type] = PodGroupCondition(type, value, reason, message, str(uuid.uuid4()), _moment(now))

    if wording and not report.started:
        put(UNSCHEDULABLE, True, NOT_ENOUGH_RESOURCES, wording.message)
        put(SCHEDULED, False, NOT_ENOUGH_RESOURCES)
    else:
        put(UNSCHEDULABLE, False, SCHEDULED if report.started else "")
        if report.started:
            put(SCHEDULED, True, GANG_READY)

    is_broken = any(isinstance(each, GangBroken) for each in report.reasons)
    put(PODS_LOST, is_broken, "BelowMinimum" if is_broken else "")
    keeps_room = any(isinstance(each, RoomKeptForIt) for each in report.reasons)
    put(KEEPS_ROOM, keeps_room, "FirstInLine" if keeps_room else "")
    is_growing = bool(report.grown_from)
    put(growth.CONDITION, is_growing, growth.reason(report.grown_from), growth.MESSAGE if is_growing else "")
    if report.setback > Setback.of(group):
        conditions[setbacks.CONDITION] = report.setback.as_condition()
    forecast = report.forecast
    # Without a forecast yet, as after a restart, a job that waits keeps what it was told.
    if report.started or not report.reasons or (forecast and forecast.start is None):
        conditions.pop(EXPECTED_START, None)
    elif forecast and forecast.start and (EXPECTED_START in conditions or forecast.start > now + IMMINENT_S):
        put(EXPECTED_START, True, "Planned" if forecast.kept is None else "RoomKeptForIt", _expected_start(forecast))
    fields = ("phase", "running", "succeeded", "failed")
    changed: Json = {name: getattr(report, name) for name in fields if getattr(report, name) != getattr(status, name)}
    if (wanted := tuple(conditions.values())) != status.conditions:
        changed["conditions"] = plain(wanted)
    return changed or None


def has_new_verdict(group: PodGroup, status: Json) -> bool:
    """Whether its conditions change in more than the expected start, which is worth no event."""
    old = plain(group.status.conditions)
    before, after = (
        [each for each in own if each["type"] != EXPECTED_START] for own in (old, status.get("conditions", old))
    )
    return before != after


def only_explains(group: PodGroup | None, report: JobReport) -> bool:
    """Whether the job waits, and its status has no news that a controller would act on."""
    if report.started or not report.reasons:
        return False
    if group is None:
        return True
    if report.setback > Setback.of(group):
        return False
    status, stored = group.status, group.status.phase or "Pending"
    if (report.running, report.succeeded, report.failed) != (status.running, status.succeeded, status.failed):
        return False
    has_its_pods = len(report.waiting_pods) >= max(1, report.min_member)
    return stored == report.phase or (has_its_pods and (stored, report.phase) == ("Pending", "Inqueue"))


def pod_status(pod: Pod, reason: str, message: str, now: float) -> Json | None:
    """`PodScheduled=False`. The API server owns that condition while a pod is bound or behind a gate."""
    if pod.spec.node_name or pod.spec.scheduling_gates or pod.metadata.deletion_timestamp:
        return None
    old = pod.condition(POD_SCHEDULED)
    if old and (old.status, old.reason, old.message) == ("False", reason, message):
        return None
    since = old.last_transition_time if old and old.status == "False" else None
    condition = {"type": POD_SCHEDULED, "status": "False", "reason": reason, "message": message}
    return {"conditions": [condition | {"lastTransitionTime": plain(since or _moment(now))}]}


def queue_status(queue: Queue | NamespaceQueue, report: QueueReport) -> Json | None:
    try:
        if parse_amounts(queue.status.allocated, "status.allocated") == report.allocated:
            return None
    except ManifestError:
        pass
    # A merge patch keeps every key that it does not name.
    return {"allocated": dict.fromkeys(queue.status.allocated) | format_amounts(report.allocated)}


def _expected_start(forecast: Forecast) -> str:
    start, earliest, latest = (
        each and f"{_moment(each):%Y-%m-%dT%H:%M}:00Z" for each in (forecast.start, forecast.earliest, forecast.latest)
    )
    within = f", probably between {earliest} and {latest}" if earliest and latest and earliest != latest else ""
    return f"Expected to start at about {start}{within}."


def _moment(now: float) -> datetime:
    return datetime.fromtimestamp(int(now), UTC)
