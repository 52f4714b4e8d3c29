"""Reservations, and tenants' requests for them. Each `get_` raises its model's DoesNotExist.

Every tenant sees when which nodes are taken. Of another tenant's Reservation it sees no more than that: the row
`is_hidden`, and its name and queues read "(in use)". Of the jobs in the way it sees its own, and a count of the others.
"""

from datetime import datetime

from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Reservation, ReservationPhase
from controlplane.db.tenants.models import RequestState, ReservationRequest, Tenant
from controlplane.selectors.redaction import redacted
from controlplane.selectors.scope import matching, sees_all, visible
from controlplane.selectors.tenants import NEWS_LIFETIME
from scheduler.reasons.redaction import IN_USE, Naming, Redactor


def list_reservations(
    *, actor: User, phase: str = "", since: datetime | None = None, until: datetime | None = None
) -> QuerySet[Reservation]:
    """By start. With `since` or `until`, those that last into that time. Tenants see none that is refused."""
    rows = matching(visible(Reservation, actor), phase=phase)
    rows = rows if sees_all(actor) else rows.exclude(phase=ReservationPhase.REFUSED)
    rows = rows.filter(end__gt=since) if since else rows
    rows = rows.filter(start__lt=until) if until else rows
    return redacted(rows.order_by("start", "uid"), actor, lambda row, redactor: hide_others(row, redactor()))


def get_reservation(*, actor: User, name: str) -> Reservation:
    # PostgreSQL refuses to look for a NUL.
    row = list_reservations(actor=actor).filter(key=name).first() if name.isprintable() else None
    if not row or row.is_hidden:
        raise Reservation.DoesNotExist(f"There is no reservation {name:.253}.")
    return row


def hide_others(row: Reservation, redactor: Redactor) -> None:
    own = [each for each in row.jobs_in_the_way if each["namespace"] in redactor.namespaces]
    row.other_jobs_in_the_way = len(row.jobs_in_the_way) - len(own)
    row.jobs_in_the_way = [each | {"queue": redactor.shown(each["queue"], Naming.QUEUE)} for each in own]
    is_own = any(each in redactor.known or each.partition("/")[0] in redactor.namespaces for each in row.queues)
    row.queues = list(dict.fromkeys(redactor.shown(each, Naming.QUEUE) for each in row.queues))
    row.is_hidden = (IN_USE in row.queues and not is_own) or redactor.names_another(row.name)
    shown = {"start", "end", "evict", "leadTime"} | (set() if row.is_hidden else {"nodes", "hyperNode", "count"})
    row.spec = {field: value for field, value in row.spec.items() if field in shown} | {"queues": row.queues}
    row.message = "" if row.is_hidden else redactor.prose(row.message)
    if row.is_hidden:
        row.key = row.name = IN_USE


def list_reservation_requests(*, actor: User, tenant: str = "", state: str = "") -> QuerySet[ReservationRequest]:
    """Newest first."""
    rows = visible(ReservationRequest, actor).select_related("quota__tenant", "requested_by", "decided_by")
    return matching(rows, quota__tenant__name=tenant, state=state)


def get_reservation_request(*, actor: User, pk: int) -> ReservationRequest:
    if request := list_reservation_requests(actor=actor).filter(pk=pk).first():
        return request
    raise ReservationRequest.DoesNotExist(f"There is no reservation request {pk}.")


def reservation_request_news(*, actor: User, team: Tenant) -> QuerySet[ReservationRequest]:
    """Those that are pending or have just been answered."""
    is_news = Q(decided_at=None) | Q(decided_at__gte=timezone.now() - NEWS_LIFETIME)
    return (
        list_reservation_requests(actor=actor, tenant=team.name).filter(is_news).exclude(state=RequestState.WITHDRAWN)
    )
