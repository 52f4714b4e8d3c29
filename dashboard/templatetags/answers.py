"""For the engine's answers."""

from datetime import datetime

from django import template
from django.urls import reverse
from django.utils import timezone

from controlplane.db.mirror.models import JobKind
from dashboard.panels.answers import clock_time, roughly
from scheduler.explain.answers import JobRef
from scheduler.job_queueing.names import UNIT_GROUP

register = template.Library()


@register.filter
def ref_url(ref: JobRef) -> str:
    """A Volcano Job's group is named after it. Any other job's page is under its group's name."""
    if (unit := ref.group.removeprefix(UNIT_GROUP)) != ref.group:
        return reverse("job", args=[ref.namespace, unit], query={"kind": JobKind.QUEUE_UNIT})
    if ref.group == ref.name or ref.group.startswith(f"{ref.name}-"):
        return reverse("job", args=[ref.namespace, ref.name])
    return reverse("job", args=[ref.namespace, ref.group], query={"kind": JobKind.POD_GROUP})


@register.filter
def soon(at: datetime) -> str:
    return roughly(at - timezone.now())


@register.filter
def clock(at: datetime) -> str:
    return clock_time(at, timezone.now())
