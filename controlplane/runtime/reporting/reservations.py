"""What a Reservation's status should say."""

from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Condition, Json
from scheduler.manifests.time.reservation import ACCEPTED, Reservation, ReservationStatus
from scheduler.plan.reservations import ReservationReport
from scheduler.reasons.base import counted

MOST_JOBS_NAMED = 100


def reservation_status(reservation: Reservation, report: ReservationReport, now: float) -> Json | None:
    """A merge patch, or None if it says so already, or has been edited since the report."""
    meta, status = reservation.metadata, reservation.status
    if (meta.uid, meta.generation) != (report.uid, report.generation):
        return None
    is_accepted = report.phase != "Refused"
    message = report.message or f"It has {counted(len(report.nodes), 'node')}."
    old = next((each for each in status.conditions if (each.type, each.status) == (ACCEPTED, str(is_accepted))), None)
    since = old.last_transition_time if old else datetime.fromtimestamp(int(now), UTC)
    reason = "Refused" if not is_accepted else "Incomplete" if report.message else ACCEPTED
    wanted = replace(
        status,
        phase=report.phase,
        nodes=report.nodes,
        jobs_in_the_way=tuple(f"{each.namespace}/{each.name}" for each in report.in_the_way[:MOST_JOBS_NAMED]),
        observed_generation=report.generation,
        conditions=(Condition(ACCEPTED, str(is_accepted), reason, message, since),),
    )
    return None if wanted == status else dict.fromkeys(ReservationStatus.__struct_encode_fields__) | plain(wanted)
