"""`/api/v1/reservation-requests/`."""

from typing import cast

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.tenants.models import RequestState, ReservationRequest
from controlplane.selectors.time.reservations import get_reservation_request, list_reservation_requests
from controlplane.services.time import reservation_requests as requests
from controlplane.services.time.reservation_settings import ReservationSettings
from controlplane.web.api.base import Filters, Resource, optional_text
from controlplane.web.api.tenancy.confirming import confirmable
from controlplane.web.api.tenancy.quota_requests import DecisionSerializer
from controlplane.web.api.time.reservations import NodesAndTimes, ReservationSerializer


class ReservationRequestSerializer(serializers.ModelSerializer[ReservationRequest]):
    tenant = serializers.CharField(source="tenant.name")
    quota = serializers.CharField(source="quota.name")
    reservation = serializers.CharField(source="reservation_name", help_text="The name that an approval gives it.")
    requested_by = serializers.CharField(source="requested_by.username", allow_null=True)
    decided_by = serializers.CharField(source="decided_by.username", allow_null=True)

    class Meta:
        model = ReservationRequest
        fields = (
            *("id", "tenant", "quota", "spec", "reason", "state", "reservation"),
            *("requested_by", "created_at", "decided_by", "decided_at", "decision_note"),
        )


class ReservationRequestFilters(Filters):
    tenant = optional_text("The tenant's name.")
    state = serializers.ChoiceField(RequestState.choices, required=False)


class AskForReservationSerializer(NodesAndTimes):
    quota = serializers.CharField()
    reason = serializers.CharField()


class ReservationApprovalSerializer(DecisionSerializer):
    evict = serializers.BooleanField(required=False)
    lead_time = serializers.CharField(required=False, allow_blank=True, help_text="A duration. The default is 24h.")


class ReservationRequestViewSet(Resource[ReservationRequest]):
    queryset = ReservationRequest.objects.none()
    serializer_class = ReservationRequestSerializer

    @extend_schema(parameters=[ReservationRequestFilters])
    def list(self, request: Request) -> Response:
        """Lists requests for reservations, newest first."""
        filters = ReservationRequestFilters.read(request.query_params)
        return self.page_of(list_reservation_requests(actor=self.actor, **filters))

    def retrieve(self, request: Request, id: int) -> Response:
        """Reads a request."""
        return _answer(get_reservation_request(actor=self.actor, pk=id))

    @extend_schema(request=AskForReservationSerializer, responses={201: ReservationRequestSerializer})
    def create(self, request: Request) -> Response:
        """Asks for nodes to be reserved for a quota's queue."""
        given = AskForReservationSerializer.read(request.data)
        quota, reason, settings = given.pop("quota"), given.pop("reason"), cast("ReservationSettings", given)
        return _answer(
            requests.ask_for_reservation(actor=self.actor, quota=quota, reason=reason, settings=settings), 201
        )

    @extend_schema(responses=ReservationSerializer)
    def effect(self, request: Request, id: int) -> Response:
        """Shows the nodes that it would get now, and who would be in its way. It is for admins and viewers."""
        return Response(ReservationSerializer(requests.try_reservation_request(actor=self.actor, pk=id)).data)

    @extend_schema(request=ReservationApprovalSerializer)
    @confirmable
    def approve(self, request: Request, id: int, confirm: str) -> Response:
        """Makes the reservation. Answers 409 unless the request is pending."""
        given = ReservationApprovalSerializer.read(request.data)
        return _answer(requests.approve_reservation_request(actor=self.actor, pk=id, confirm=confirm, **given))

    @extend_schema(request=DecisionSerializer)
    def decline(self, request: Request, id: int) -> Response:
        """Declines a request. Answers 409 unless it is pending."""
        given = DecisionSerializer.read(request.data)
        return _answer(requests.decline_reservation_request(actor=self.actor, pk=id, **given))

    @extend_schema(request=None)
    def withdraw(self, request: Request, id: int) -> Response:
        """Takes a request back. Answers 409 unless it is pending."""
        return _answer(requests.withdraw_reservation_request(actor=self.actor, pk=id))


def _answer(request: ReservationRequest, status: int = 200) -> Response:
    return Response(ReservationRequestSerializer(request).data, status)


_view = ReservationRequestViewSet.as_view
urlpatterns = [
    path("", _view({"get": "list", "post": "create"}), name="reservation-requests"),
    path("<int:id>/", _view({"get": "retrieve"}), name="reservation-request"),
    path("<int:id>/effect/", _view({"get": "effect"}), name="reservation-request-effect"),
    *(
        path(f"<int:id>/{verb}/", _view({"post": verb}), name=f"reservation-request-{verb}")
        for verb in ("approve", "decline", "withdraw")
    ),
]
