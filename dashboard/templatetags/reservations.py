"""What is said of reservations."""

from datetime import datetime

from django import template
from django.urls import reverse
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import MemberRole
from controlplane.selectors.scope import teams_of
from dashboard.forms.reservations import selector_text
from scheduler.manifests.meta import Json

register = template.Library()

_MOST_NAMED = 4


@register.filter
def reserve_url(user: User) -> str:
    """Of the form with which this user reserves nodes or asks for that, or ""."""
    if user.is_admin:
        return reverse("reservation-new")
    return reverse("reservation-ask") if any(team.role == MemberRole.OWNER for team in teams_of(user)) else ""


@register.filter
def moment(at: datetime | None) -> str:
    """In UTC, and with its year unless that is this one."""
    if at is None:
        return "–"
    at = timezone.localtime(at)
    return f"{at:%a} {at.day} {at:%b}{f' {at.year}' * (at.year != timezone.now().year)} {at:%H:%M}"


@register.filter
def which_nodes(spec: Json) -> str:
    if names := spec.get("nodes"):
        words = ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    elif (selector := spec.get("nodeSelector")) is not None:
        words = f"the nodes with {labels}" if (labels := selector_text(selector)) else "all nodes"
    elif not (words := spec.get("hyperNode", "")):
        return "–"
    if count := spec.get("count"):
        return f"{count:,} node{'s' * (count != 1)} of {words}"
    return words if "nodeSelector" not in spec else words[0].upper() + words[1:]
