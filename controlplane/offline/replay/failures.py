"""Node failures from a CSV file."""

from pathlib import Path

from controlplane.offline.replay.tables import TraceTable
from controlplane.offline.replay.traces import note_unread
from scheduler.replay.failures import MAX_FAILURES, Failure
from scheduler.replay.trace import Fleet

COLUMNS = ("node", "at", "duration")


def read_failures(path: Path, fleet: Fleet, downtime: float) -> list[Failure]:
    """Raises InputError."""
    table, known, found = TraceTable(path, COLUMNS, {"time": "at"}), {each.name for each in fleet.machines}, []
    table.require(*COLUMNS[:2])
    note_unread(table, COLUMNS)
    for row in table.rows(MAX_FAILURES):
        if row.text("node") not in known:
            raise row.error("node", f"write the name of one of the nodes, such as {min(known)}")
        duration = row.duration("duration") if row.cells.get("duration") else downtime
        found.append(Failure(row.text("node"), row.moment("at"), duration))
    return found
