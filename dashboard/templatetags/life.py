"""How a job's outcome looks."""

from typing import NamedTuple

from django import template

from controlplane.db.mirror.models import JobState
from controlplane.selectors.workloads.records import Life
from dashboard.panels.logs import readable

register = template.Library()
register.filter("readable", readable)


class Look(NamedTuple):
    title: str
    tone: str
    icon: str


_LOOKS = {
    "failed": Look("Failed", "bad", "circle-x"),
    "timed-out": Look("Out of time", "wait", "clock"),
    "evicted": Look("Evicted", "wait", "triangle-alert"),
    "cancelled": Look("Cancelled", "muted", "circle-stop"),
    "deleted": Look("Deleted", "muted", "trash-2"),
    "requeued": Look("Queued again", "muted", "rotate-cw"),
    "completed": Look("Completed", "good", "circle-check"),
}


@register.filter
def outcome_look(life: Life) -> Look:
    assert life.outcome
    look, record = _LOOKS[life.outcome.kind], life.record
    if life.outcome.is_out_of_memory:
        look = look._replace(title="Out of memory")
    elif life.outcome.kind == "failed" and not record.ended_at:
        look = look._replace(title="A pod failed")
    runs_on = record.state == JobState.RUNNING and life.outcome.kind != "failed"
    if not record.ended_at and (runs_on or not life.is_hurt):
        return Look(f"Earlier: {look.title.lower()}", "muted", "rotate-cw")
    return look
