"""How a tenant's request is closed, whatever it asks for. Each raises WrongState unless it is still pending."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import Request, RequestState
from controlplane.services.audit import Values, record_change
from controlplane.services.checks import Problems, checked_text
from controlplane.services.errors import WrongState
from controlplane.services.permissions import require_admin, require_owner

R = TypeVar("R", bound=Request)
MAX_TEXT = 2000
#: Longer than the cluster's calls in an approval can take.
HOLD = timedelta(minutes=5)


@transaction.atomic
def submit(actor: User, request: R) -> R:
    request.save()
    _record(actor, "create", request, None)
    return request


def withdraw(actor: User, request: R) -> R:
    require_owner(actor, request.tenant, "withdraw a request")
    return _close(actor, request, _undecided(request), "withdraw", RequestState.WITHDRAWN, "")


def decline(actor: User, request: R, note: str) -> R:
    return _close(actor, request, _undecided(request), "decline", RequestState.DECLINED, _for_decision(actor, note))


def approve(actor: User, request: R, note: str, grant: Callable[[], object]) -> R:
    """If `grant` raises, the request stays pending."""
    note, until = _for_decision(actor, note), timezone.now() + HOLD
    if not _undecided(request).update(held_until=until):
        raise _not_pending(request)
    held = _row_of(request).filter(state=RequestState.PENDING, held_until=until)
    try:
        grant()
        return _close(actor, request, held, "approve", RequestState.APPROVED, note)
    finally:
        held.update(held_until=None)


def _for_decision(actor: User, note: str) -> str:
    require_admin(actor, "decide on requests")
    with Problems() as problems, problems.field("note"):
        note = checked_text(note, MAX_TEXT)
    return note  # noqa: RET504


def _row_of(request: Request) -> QuerySet[Any]:
    return type(request)._default_manager.filter(pk=request.pk)


def _undecided(request: Request) -> QuerySet[Any]:
    return _row_of(request).filter(Q(held_until=None) | Q(held_until__lt=timezone.now()), state=RequestState.PENDING)


def _not_pending(request: Request) -> WrongState:
    state = _row_of(request).get().state
    return WrongState(
        f"Request {request.pk} is {'being approved' if state == RequestState.PENDING else state} already."
    )


@transaction.atomic
def _close(actor: User, request: R, still_open: QuerySet[Any], action: str, state: str, note: str) -> R:
    decision = {"state": state, "decided_by": actor, "decided_at": timezone.now(), "decision_note": note}
    if not still_open.update(**decision, held_until=None):
        raise _not_pending(request)
    closed: R = _row_of(request).get()
    _record(actor, action, closed, _values(request))
    return closed


def _values(request: Request) -> Values:
    return {field: getattr(request, field) for field in (*request.ASKED, "reason", "state", "decision_note")}


def _record(actor: User, action: str, request: Request, before: Values | None) -> None:
    kind, name, after = type(request).__name__, str(request), _values(request)
    record_change(actor=actor, action=action, kind=kind, name=name, tenant=request.tenant, before=before, after=after)
