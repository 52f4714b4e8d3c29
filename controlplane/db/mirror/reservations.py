"""Reservations as rows of the mirror."""

from datetime import datetime

from controlplane.db.mirror.tables import Row, identity_columns
from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Unreadable
from scheduler.manifests.time.reservation import ACCEPTED, Reservation
from scheduler.plan.reservations import ReservationReport
from scheduler.times.bookings import FIRST_YEAR, LAST_YEAR


def reservation_row(obj: Reservation | Unreadable, report: ReservationReport | None = None) -> Row:
    """Without the scheduler's report, its status speaks."""
    readable = Reservation() if isinstance(obj, Unreadable) else obj
    spec, status = readable.spec, readable.status
    notes = (each.message for each in status.conditions if each.type == ACCEPTED and each.reason != ACCEPTED)
    row = identity_columns(obj) | {
        "generation": obj.metadata.generation,
        "phase": status.phase or "Pending",
        "message": next(notes, ""),
        "start": _storable(spec.start),
        "end": _storable(spec.end),
        "queues": sorted(set(spec.queues)),
        "nodes": list(status.nodes),
        "jobs_in_the_way": [],
        "spec": plain(spec),
    }
    if isinstance(obj, Unreadable):
        row |= {"phase": "Refused", "message": obj.error}
    elif report and report.uid == obj.metadata.uid:
        row |= {"phase": report.phase, "message": report.message, "nodes": list(report.nodes)}
        row["jobs_in_the_way"] = [plain(each) for each in report.in_the_way]
    return row if row["start"] and row["end"] else row | {"phase": "Refused"}


def _storable(moment: datetime | None) -> datetime | None:
    return moment if moment and moment.tzinfo and FIRST_YEAR <= moment.year <= LAST_YEAR else None
