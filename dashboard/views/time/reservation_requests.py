"""Asking for a reservation, and deciding on it."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Reservation
from controlplane.db.tenants.models import MemberRole, RequestState, ReservationRequest
from controlplane.offline.answer import NoAnswer
from controlplane.selectors.scope import sees_all, tenants_of
from controlplane.selectors.tenants import list_quotas
from controlplane.selectors.time.reservations import get_reservation_request, list_reservations
from controlplane.services.permissions import may_own, require_admin
from controlplane.services.time import reservation_requests as services
from controlplane.services.time.reservation_settings import spec_with
from dashboard.forms.reservations import AskForReservationForm, ReservationDecisionForm
from dashboard.pages import PageRequest, announcing_refusal, or_404, posted, posted_confirmation, render_page
from dashboard.timetable.bookings import ReservationPanel, nodes_asked_for
from dashboard.views.time.reservations import form_page, wants_preview


def ask(request: PageRequest) -> HttpResponse:
    actor = request.user
    quotas = list_quotas(actor=actor)
    quotas = quotas if actor.is_admin else quotas.filter(tenant__in=tenants_of(actor, role=MemberRole.OWNER))
    if not (names := list(quotas.order_by("-is_default", "name").values_list("name", flat=True))):
        raise PermissionDenied("Only an owner of a tenant that has a quota can ask for a reservation.")
    form = AskForReservationForm(posted(request), quotas=names, suggested=request.GET.dict())
    if wants_preview(request):
        form.fields["reason"].required = False

        def sketched() -> Reservation:
            quota = quotas.get(name=form.cleaned_data["quota"])
            return _sketch(actor, ReservationRequest(quota=quota, spec=spec_with(form.settings())))

        return form_page(request, "reservations/ask.html", form, sketched, sketch=True)
    if form.is_valid():
        quota, reason = form.cleaned_data["quota"], form.cleaned_data["reason"]
        with form.showing_refusal():
            asked = services.ask_for_reservation(actor=actor, quota=quota, reason=reason, settings=form.settings())
            messages.success(request, "Your request is sent.")
            return redirect("reservation-request", asked.pk)
    return form_page(request, "reservations/ask.html", form, sketch=True)


@or_404
def request_detail(request: PageRequest, pk: int) -> HttpResponse:
    actor, form = request.user, ReservationDecisionForm(posted(request))
    asked = get_reservation_request(actor=actor, pk=pk)
    if form.is_bound:
        require_admin(actor, "decide on requests")
    if form.is_valid():
        given = dict(form.cleaned_data)
        with form.showing_refusal():
            if given.pop("decision") == "approve":
                asked = services.approve_reservation_request(
                    actor=actor, pk=pk, confirm=posted_confirmation(request), **given
                )
            else:
                asked = services.decline_reservation_request(actor=actor, pk=pk, note=given["note"])
            messages.success(request, f"The request of {asked.tenant.title} is {asked.state}.")
            return redirect("reservation-request", pk)
        asked = get_reservation_request(actor=actor, pk=pk)
    context: dict[str, Any] = {"asked": asked, "form": form, "may_own": may_own(actor, asked.tenant)}
    if asked.state == RequestState.PENDING:
        context |= _effect(actor, asked)
    elif asked.state == RequestState.APPROVED:
        context["made"] = list_reservations(actor=actor).filter(key=asked.reservation_name).first()
    return render_page(request, "reservations/request.html", context)


@require_POST
@or_404
def withdraw(request: PageRequest, pk: int) -> HttpResponse:
    get_reservation_request(actor=request.user, pk=pk)
    with announcing_refusal(request):
        services.withdraw_reservation_request(actor=request.user, pk=pk)
        messages.success(request, "The request is withdrawn.")
    return redirect("reservation-request", pk)


def _effect(actor: User, asked: ReservationRequest) -> dict[str, Any]:
    if not sees_all(actor):
        has_passed = asked.end <= timezone.now()
        return (
            {}
            if has_passed
            else {"outlook": ReservationPanel(actor, _sketch(actor, asked), draft=True), "sketch": True}
        )
    try:
        return {
            "outlook": ReservationPanel(actor, services.try_reservation_request(actor=actor, pk=asked.pk), draft=True)
        }
    except ValidationError as error:
        return {"untried": error.messages}
    except NoAnswer as error:
        return {"untried": [f"It could not be tried. {error}"]}


def _sketch(actor: User, asked: ReservationRequest) -> Reservation:
    """Where and when, without a dry run, which would tell of other tenants' jobs."""
    nodes = nodes_asked_for(actor, asked.spec)
    return Reservation(start=asked.start, end=asked.end, queues=[asked.quota.name], nodes=nodes, spec=asked.spec)
