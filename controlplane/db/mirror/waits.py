"""How long a job has waited for each reason. The sums are kept apart from the timeline, which forgets."""

from datetime import datetime

from controlplane.db.mirror.models import JobState
from controlplane.db.mirror.tables import Row
from scheduler.manifests.meta import Json

#: The title of a wait that nobody has explained.
UNEXPLAINED = "No reason given"


def waits(row: Row, past: Row, now: datetime) -> Json:
    """The row's next `waits`. It changes only when the leading reason does, so time alone rewrites no row."""
    reason = _reason(row)
    before = past.get("waits") or {"ended": {}, "reason": UNEXPLAINED, "since": row["created_at"].isoformat()}
    # The first session after a job arrives, or loses its pods, names what has held it since then.
    if reason and before["reason"] in (reason, UNEXPLAINED) and row["state"] == JobState.WAITING:
        if not _just_started(row, past):
            return before | {"reason": reason}
    elif reason == before["reason"]:
        return before
    ended, at = dict(before["ended"]), now
    if before["reason"]:
        since = datetime.fromisoformat(before["since"])
        known = row["started_at"] if _just_started(row, past) else row["ended_at"]
        at = max(since, known or now)
        ended[before["reason"]] = round(ended.get(before["reason"], 0) + (at - since).total_seconds(), 6)
    # What a job did between a start and a wait that were both found late is not known.
    at = max(at, now) if _just_started(row, past) else at
    return {"ended": ended, "reason": reason, "since": at.isoformat() if reason else None}


def seconds_waited(stored: Json, now: datetime) -> dict[str, float]:
    """By the reason's title, the longest first, and up to `now` for the one that holds."""
    seconds: dict[str, float] = dict(stored.get("ended", {}))
    if reason := stored.get("reason"):
        so_far = max(0.0, (now - datetime.fromisoformat(stored["since"])).total_seconds())
        seconds[reason] = seconds.get(reason, 0) + so_far
    return dict(sorted(seconds.items(), key=lambda pair: (-pair[1], pair[0])))


def _reason(row: Row) -> str:
    """Empty while it does not wait."""
    if row["state"] == JobState.SUSPENDED:
        return "Suspended"
    if row["state"] == JobState.WAITING:
        return row["reason_title"] or UNEXPLAINED
    return next((each["title"] for each in row["reasons"] if each["stage"] == "pods"), "")


def _just_started(row: Row, past: Row) -> bool:
    return bool(row["started_at"] and not (past.get("waits") and past["started_at"]))
