"""Reservations, and an admin's changes to them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_safe

from controlplane.db.mirror.models import Reservation, ReservationPhase
from controlplane.db.tenants.models import RequestState
from controlplane.offline.answer import NoAnswer
from controlplane.selectors.hardware.topology import list_hypernodes
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.time.reservations import get_reservation, list_reservation_requests, list_reservations
from controlplane.services.permissions import require_admin
from controlplane.services.time import reservations as services
from dashboard.forms.filters import Filters, carried_field
from dashboard.forms.reservations import NodesAndTimesForm, ReservationForm
from dashboard.pages import (
    PAGE_SIZE,
    PageRequest,
    announcing_refusal,
    confirm,
    or_404,
    posted,
    posted_confirmation,
    render_live,
    render_page,
    render_part,
)
from dashboard.panels.what_if import is_trial
from dashboard.timetable.bookings import ReservationPanel

#: For trying a form out before it has a name. No reservation is expected to have it.
_UNNAMED = "pumice.new-reservation"


class ReservationFilters(Filters):
    show = carried_field(["ended", "requests"])


@require_safe
def reservation_list(request: PageRequest) -> HttpResponse:
    actor, filters, now = request.user, ReservationFilters(request.GET), timezone.now()
    rows, requests = list_reservations(actor=actor), list_reservation_requests(actor=actor)
    lists: dict[str, Any] = {
        "": rows.exclude(end__lte=now),
        "ended": rows.filter(end__lte=now).order_by("-end", "uid"),
        "requests": requests,
    }
    show = filters.value("show")
    labels = {"": "Now and coming", "ended": "Ended", "requests": "Requests"}
    context = {
        "show": show,
        "tabs": [(name, labels[name], each.count()) for name, each in lists.items()],
        "page": Paginator(lists[show], PAGE_SIZE).get_page(request.GET.get("page")),
        "undecided": [] if show else requests.filter(state=RequestState.PENDING)[:PAGE_SIZE],
    }
    return render_live(request, "reservations/list.html", "reservations/table.html", context)


@require_safe
@or_404
def reservation_detail(request: PageRequest, name: str) -> HttpResponse:
    row = get_reservation(actor=request.user, name=name)
    holds = row.phase != ReservationPhase.REFUSED and row.end and row.end > timezone.now()
    context = {
        "row": row,
        "outlook": ReservationPanel(request.user, row) if holds and row.nodes else None,
        "holds": holds,
    }
    return render_live(request, "reservations/page.html", "reservations/detail.html", context)


def new_reservation(request: PageRequest) -> HttpResponse:
    actor = request.user
    require_admin(actor, "reserve nodes")
    form = ReservationForm(posted(request), suggested=request.GET.dict())
    if wants_preview(request):
        form.fields["name"].required = False

        def tried() -> Reservation:
            name = form.cleaned_data["name"]
            row = services.try_reservation(actor=actor, name=name or _UNNAMED, settings=form.settings())
            row.name = name
            return row

        return form_page(request, "reservations/form.html", form, tried)
    if form.is_valid():
        with form.showing_refusal():
            row = services.create_reservation(
                actor=actor,
                name=form.cleaned_data["name"],
                settings=form.settings(),
                confirm=posted_confirmation(request),
            )
            messages.success(request, f"Reservation {row.name} is made.")
            return redirect("reservation", row.name)
    return form_page(request, "reservations/form.html", form)


@or_404
def edit_reservation(request: PageRequest, name: str) -> HttpResponse:
    actor = request.user
    row = get_reservation(actor=actor, name=name)
    require_admin(actor, "change reservations")
    form = ReservationForm(posted(request), edited=row)
    if wants_preview(request):

        def tried() -> Reservation:
            return services.try_reservation(actor=actor, name=name, settings=form.settings(), edit=True)

        return form_page(request, "reservations/form.html", form, tried, row=row)
    if form.is_valid():
        with form.showing_refusal():
            seen = form.cleaned_data["seen_version"]
            services.update_reservation(
                actor=actor,
                name=name,
                settings=form.settings(),
                seen_version=seen or None,
                confirm=posted_confirmation(request),
            )
            messages.success(request, f"Reservation {name} is saved.")
            return redirect("reservation", name)
        if form.stale:
            form = form.rebased(partial(ReservationForm, edited=get_reservation(actor=actor, name=name)))
    return form_page(request, "reservations/form.html", form, row=row)


@or_404
def delete_reservation(request: PageRequest, name: str) -> HttpResponse:
    row, back = get_reservation(actor=request.user, name=name), reverse("reservation", args=[name])
    require_admin(request.user, "delete reservations")
    if request.method != "POST":
        holds = row.phase in (ReservationPhase.PENDING, ReservationPhase.ACTIVE)
        outcome = "Its nodes are open to every queue at once. No job is stopped." if holds else "It holds no nodes now."
        return confirm(request, f"Delete reservation {name}?", [outcome], verb="Delete reservation", back=back)
    with announcing_refusal(request):
        services.delete_reservation(actor=request.user, name=name, seen_version=request.GET.get("version"))
        messages.success(request, f"Reservation {name} is deleted.")
        return redirect("reservations")
    return redirect(back)


def wants_preview(request: PageRequest) -> bool:
    """As the form is edited or, without scripts, by its button. Nothing must be saved then."""
    return request.method == "POST" and (is_trial(request) or "preview" in request.POST)


def form_page(
    request: PageRequest,
    template: str,
    form: NodesAndTimesForm,
    tried: Callable[[], Reservation] | None = None,
    **context: Any,
) -> HttpResponse:
    """`tried` gives the reservation that a valid form would make."""
    actor = request.user
    if tried and form.is_valid():
        with form.showing_refusal():
            try:
                context["outlook"] = ReservationPanel(actor, tried(), draft=True)
            except NoAnswer as error:
                context["untried"] = [f"It could not be tried. {error}"]
    if tried and form.errors:
        wrong = [f"{field.label}: {error}" for field in form.wrong_fields() for error in field.errors]
        context["untried"] = [*form.non_field_errors(), *wrong]
    if tried and is_trial(request):
        return render_part(request, "reservations/preview.html", context)
    context["domains"] = list_hypernodes(actor=actor, set_aside=False).values_list("name", flat=True)
    context["queues"] = list_queues(actor=actor).values_list("key", flat=True) if actor.is_admin else ()
    return render_page(request, template, context | {"form": form})
