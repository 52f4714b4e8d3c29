"""`/api/v1/reservations/`."""

from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Reservation, ReservationPhase, as_gpus
from controlplane.selectors.time.reservations import get_reservation, list_reservations
from controlplane.services.time import reservations
from controlplane.services.time.reservation_settings import ReservationSettings
from controlplane.web.api.base import DeleteOptions, Filters, Input, Resource
from controlplane.web.api.tenancy.confirming import confirmable
from scheduler.manifests.meta import Json


class InTheWaySerializer(serializers.Serializer[Any]):
    namespace = serializers.CharField()
    name = serializers.CharField()
    group = serializers.CharField(help_text="The name of its PodGroup.")
    queue = serializers.CharField(allow_blank=True)
    pods = serializers.IntegerField(help_text="Those on the reserved nodes.")
    gpus = serializers.FloatField()
    deadline = serializers.DateTimeField(allow_null=True, help_text="When its limit ends it.")

    def to_representation(self, instance: Json) -> Json:
        deadline = instance.get("deadline")
        ends = datetime.fromtimestamp(int(deadline), UTC) if deadline and deadline < 2e11 else None
        return super().to_representation(instance | {"gpus": as_gpus(instance["thousandths"]), "deadline": ends})


class ReservationSerializer(serializers.ModelSerializer[Reservation]):
    resource_version = serializers.CharField()
    queues = serializers.ListField(child=serializers.CharField(), help_text="Empty for maintenance.")
    lead_time = serializers.CharField()
    evict = serializers.BooleanField()
    nodes = serializers.ListField(child=serializers.CharField(), help_text="Empty until the scheduler has seen it.")
    jobs_in_the_way = InTheWaySerializer(many=True)
    other_jobs_in_the_way = serializers.IntegerField(help_text="How many more there are, of other tenants.")

    class Meta:
        model = Reservation
        fields = (
            *("name", "uid", "resource_version", "created_at", "phase", "message", "start", "end", "queues"),
            *("lead_time", "evict", "nodes", "jobs_in_the_way", "other_jobs_in_the_way", "spec"),
        )


class NodesAndTimes(Input):
    nodes = serializers.ListField(child=serializers.CharField(), required=False, help_text="Which nodes, by name.")
    node_selector = serializers.DictField(required=False, allow_null=True, help_text="Or by a label selector.")
    hyper_node = serializers.CharField(required=False, allow_blank=True, help_text="Or those of a network domain.")
    count = serializers.IntegerField(
        required=False, allow_null=True, min_value=1, max_value=2**31 - 1, help_text="Only so many of them."
    )
    start = serializers.DateTimeField()
    end = serializers.DateTimeField()


class ReservationInput(NodesAndTimes):
    queues = serializers.ListField(child=serializers.CharField(), required=False, help_text="None for maintenance.")
    lead_time = serializers.CharField(required=False, allow_blank=True, help_text="A duration. The default is 24h.")
    evict = serializers.BooleanField(required=False)


class _Settings(ReservationInput):
    dry_run = serializers.BooleanField(required=False, help_text="Only show its nodes, and who would be in its way.")


class NewReservationSerializer(_Settings):
    name = serializers.CharField()


class ReservationChangeSerializer(_Settings):
    start = serializers.DateTimeField(required=False)
    end = serializers.DateTimeField(required=False)
    resource_version = serializers.CharField(required=False, help_text="Refuse if it has been edited since.")


class ReservationFilters(Filters):
    phase = serializers.ChoiceField(ReservationPhase.choices, required=False)
    since = serializers.DateTimeField(required=False, help_text="Those that end after this.")
    until = serializers.DateTimeField(required=False, help_text="Those that start before this.")


class ReservationViewSet(Resource[Reservation]):
    queryset = Reservation.objects.none()
    serializer_class = ReservationSerializer

    @extend_schema(parameters=[ReservationFilters])
    def list(self, request: Request) -> Response:
        """Lists reservations by start. Of another tenant's, a tenant sees only the nodes and times."""
        return self.page_of(list_reservations(actor=self.actor, **ReservationFilters.read(request.query_params)))

    def retrieve(self, request: Request, name: str) -> Response:
        """Reads a reservation."""
        return Response(ReservationSerializer(get_reservation(actor=self.actor, name=name)).data)

    @extend_schema(request=NewReservationSerializer, responses=dict.fromkeys((200, 201), ReservationSerializer))
    @confirmable
    def create(self, request: Request, confirm: str) -> Response:
        """Reserves nodes. A dry run answers 200."""
        given = NewReservationSerializer.read(request.data)
        name, is_dry = given.pop("name"), given.pop("dry_run", False)
        service = reservations.try_reservation if is_dry else partial(reservations.create_reservation, confirm=confirm)
        made = service(actor=self.actor, name=name, settings=cast("ReservationSettings", given))
        return Response(ReservationSerializer(made).data, 200 if is_dry else 201)

    @extend_schema(request=ReservationChangeSerializer)
    @confirmable
    def partial_update(self, request: Request, name: str, confirm: str) -> Response:
        """Changes the settings that are given."""
        given = ReservationChangeSerializer.read(request.data)
        seen, is_dry = given.pop("resource_version", None), given.pop("dry_run", False)
        settings = cast("ReservationSettings", given)
        if is_dry:
            row = reservations.try_reservation(actor=self.actor, name=name, settings=settings, edit=True)
        else:
            row = reservations.update_reservation(
                actor=self.actor, name=name, settings=settings, seen_version=seen, confirm=confirm
            )
        return Response(ReservationSerializer(row).data)

    @extend_schema(parameters=[DeleteOptions])
    def destroy(self, request: Request, name: str) -> Response:
        """Deletes a reservation, which opens its nodes to all."""
        reservations.delete_reservation(actor=self.actor, name=name, **DeleteOptions.read(request.query_params))
        return Response(status=204)


_one = ReservationViewSet.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"})
urlpatterns = [
    path("", ReservationViewSet.as_view({"get": "list", "post": "create"}), name="reservations"),
    path("<name>/", _one, name="reservation"),
]
