"""A job's changes of state, which only its row remembers."""

from datetime import datetime

from controlplane.db.mirror.models import ENDED_STATES, STARTING, JobState
from controlplane.db.mirror.tables import Row
from scheduler.manifests.meta import Json

TIMELINE_LENGTH = 20


def timeline(row: Row, past: Row, now: datetime) -> list[Json]:
    state = row["state"]
    note = row["reason_title"] if state == JobState.WAITING and row["reason_code"] != STARTING else ""
    entries = list(past.get("timeline", ())) or [_entry(row["created_at"], JobState.WAITING, note)]
    if (
        row["started_at"]
        and not past.get("started_at")
        and all(entry["state"] == JobState.WAITING for entry in entries)
    ):
        entries.append(_entry(row["started_at"], JobState.RUNNING, "", after=entries[-1]))
    # A restart can begin and end between two writes of the mirror.
    if past and row["retries"] > past["retries"] and state not in ENDED_STATES:
        entries.append(_entry(now, JobState.RESTARTING, f"Retry {row['retries']}", after=entries[-1]))
    last = entries[-1]
    if state == JobState.RESTARTING and last["state"] == JobState.SUSPENDED:
        note = "Resumed"
    if state == last["state"] and note and not last["note"]:
        entries[-1] = last | {"note": note}
    elif state != last["state"] or (note and note != last["note"]):
        entries.append(_entry(row["ended_at"] or now, state, note, after=last))
    return entries[-TIMELINE_LENGTH:]


def _entry(at: datetime, state: JobState, note: str, after: Json | None = None) -> Json:
    """The cluster's times are whole seconds on another clock, so they may lie just before the last entry."""
    at = max(at, datetime.fromisoformat(after["at"])) if after else at
    return {"at": at.isoformat(timespec="seconds"), "state": state.value, "note": note}
