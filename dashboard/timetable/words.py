"""What is said of a stay, alike in the drawing, the table and the selection."""

from controlplane.db.mirror.models import as_gpus
from controlplane.selectors.time.timetable import SeenStay
from dashboard.timetable.axis import TimeAxis

STANDING_WORDS = {"running": "Running", "kept": "Room kept", "planned": "Planned"}
BASIS_WORDS = {"limit": "Its limit", "declared": "Its own estimate", "history": "Like jobs", "none": "Unknown"}


def name_of(stay: SeenStay) -> str:
    return "In use" if stay.is_hidden else stay.name


def basis_text(stay: SeenStay) -> str:
    if stay.is_hidden and stay.basis != "none":
        return "A limit" if stay.basis == "limit" else "An estimate"
    return BASIS_WORDS[stay.basis]


def start_text(stay: SeenStay, axis: TimeAxis) -> str:
    if stay.standing == "running":
        return "runs"
    if stay.start is None:
        return "has room kept, from whenever that is free"
    return f"{'has room kept from' if stay.standing == 'kept' else 'should start about'} {axis.text(stay.start)}"


def end_text(stay: SeenStay, axis: TimeAxis) -> str:
    if stay.end is None:
        return "no known end"
    return f"{'ends by' if is_firm(stay) else 'ends about'} {axis.text(stay.end)}"


def is_firm(stay: SeenStay) -> bool:
    """A waiting job's limit counts from a start that may yet move."""
    return stay.basis == "limit" and stay.standing == "running"


def note_of(stay: SeenStay, axis: TimeAxis) -> str:
    """What fits on a bar."""
    if stay.standing == "running" or stay.start is None:
        return end_text(stay, axis)
    return f"{'kept from' if stay.standing == 'kept' else 'starts about'} {axis.text(stay.start)}"


def tip_of(stay: SeenStay, axis: TimeAxis) -> str:
    parts = [start_text(stay, axis), end_text(stay, axis)]
    if stay.standing == "running" and stay.deadline is not None and stay.basis != "limit":
        parts.append(f"limit {axis.text(stay.deadline)}")
    if stay.is_hidden:
        return f"In use: {', '.join(parts)}"
    gpus = as_gpus(stay.thousandths)
    return f"{stay.name} ({gpus:,} GPU{'s' * (gpus != 1)}, queue {stay.queue}): {', '.join(parts)}"
