"""Reservations, and requests for them, in Django's admin."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Reservation
from controlplane.db.tenants.models import RequestState, ReservationRequest
from controlplane.selectors.time.reservations import list_reservations
from controlplane.services.time import reservation_requests, reservations
from controlplane.services.time.reservation_settings import SPEC_NAMES
from controlplane.web.admin.base import ServiceAdmin, ServiceForm, actor_of
from controlplane.web.admin.tenant_forms import DecisionForm, NameLinesField


class ReservationForm(ServiceForm):
    name = forms.CharField()
    nodes = NameLinesField("Give these, or a node selector, or a HyperNode.")
    node_selector = forms.JSONField(
        required=False, widget=forms.TextInput({"size": 60}), help_text='Such as {"matchLabels": {"rack": "a"}}.'
    )
    hyper_node = forms.CharField(label="HyperNode", required=False)
    count = forms.IntegerField(required=False, min_value=1, help_text="Only so many of them: those that free soonest.")
    start = forms.DateTimeField(help_text="Such as 2030-01-15 09:00, in UTC.")
    end = forms.DateTimeField()
    queues = NameLinesField("Who may run there meanwhile. Give none for maintenance.")
    lead_time = forms.CharField(
        required=False, help_text="For this long before the start, others' work without a limit is kept off."
    )
    evict = forms.BooleanField(required=False, help_text="At the start, evict what may not run there.")
    seen_version = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        row = self.instance
        stated = {field: row.spec.get(name) for field, name in SPEC_NAMES.items() if field not in ("start", "end")}
        self.initial |= stated | {"lead_time": row.lead_time, "seen_version": row.resource_version}  # type: ignore[operator]
        self.fields["name"].disabled = bool(row.key)


@admin.register(Reservation)
class ReservationAdmin(ServiceAdmin):
    form = ReservationForm
    change_form_template = "admin/confirmed_form.html"
    fields = ("name", *SPEC_NAMES, "seen_version")
    list_display = ("name", "phase", "start", "end", "purpose", "node_count", "in_the_way", "message")
    list_filter = ("phase",)
    search_fields = ("name",)
    ordering = ("start", "name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Reservation]:
        return list_reservations(actor=actor_of(request))

    @admin.display(description="for")
    def purpose(self, row: Reservation) -> str:
        return ", ".join(row.queues) or "maintenance"

    @admin.display(description="nodes")
    def node_count(self, row: Reservation) -> int:
        return len(row.nodes)

    @admin.display(description="jobs in the way")
    def in_the_way(self, row: Reservation) -> int:
        return len(row.jobs_in_the_way)

    def save_model(self, request: HttpRequest, obj: Reservation, form: ReservationForm, change: bool) -> None:
        given = {"actor": request.user, "name": obj.name, "settings": form.changed(*SPEC_NAMES)}
        given["confirm"] = request.POST.get("confirm", "")
        if change:
            obj.key = reservations.update_reservation(**given, seen_version=form.cleaned_data["seen_version"]).key
        else:
            obj.key = reservations.create_reservation(**given).key

    def remove(self, actor: User, obj: Reservation) -> None:
        reservations.delete_reservation(actor=actor, name=obj.name)


@admin.register(ReservationRequest)
class ReservationRequestAdmin(ServiceAdmin):
    form = DecisionForm
    list_display = ("__str__", "start", "end", "state", "requested_by", "created_at", "decided_by")
    list_filter = ("state", "quota__tenant")
    list_select_related = ("quota", "requested_by", "decided_by")
    search_fields = ("quota__name", "quota__tenant__name", "reason", "requested_by__username")
    readonly_fields = ("quota", "spec", "reason", "requested_by", "created_at", "state", "decided_by", "decision_note")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ReservationRequest | None = None) -> bool:
        # A decision that comes too late is for the service to refuse, with its reason.
        is_open = not obj or obj.state == RequestState.PENDING or request.method == "POST"
        return super().has_change_permission(request) and is_open

    def get_fields(self, request: HttpRequest, obj: ReservationRequest | None = None) -> Any:
        return (*self.readonly_fields, *(("decision", "note") if self.has_change_permission(request, obj) else ()))

    def save_model(self, request: HttpRequest, obj: ReservationRequest, form: Any, change: bool) -> None:
        given = {"actor": actor_of(request), "pk": obj.pk, "note": form.cleaned_data["note"]}
        if form.cleaned_data["decision"] == "approve":
            reservation_requests.approve_reservation_request(**given)
        else:
            reservation_requests.decline_reservation_request(**given)
