"""`/api/v1/drains/`."""

from datetime import UTC, datetime
from typing import Any, get_args

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.drains.models import Drain, Outcome
from controlplane.db.mirror.models import Job
from controlplane.selectors.drains import drain_history, get_hero, list_heroes
from controlplane.services.commands import Commanded
from controlplane.services.drains import cancel_drain, cheapest, confirmation_of, retry_drain, start_drain
from controlplane.web.api.base import Filters, Input, Resource, optional_text
from controlplane.web.api.workloads.jobs import Precondition
from scheduler.plan.drains import DrainState

DRAIN_STATES = get_args(DrainState)


class UnixTimeField(serializers.DateTimeField):
    def to_representation(self, value: Any) -> Any:
        return super().to_representation(datetime.fromtimestamp(value, UTC))


class VictimSerializer(serializers.Serializer[Any]):
    namespace = serializers.CharField()
    name = serializers.CharField()
    group = serializers.CharField()
    queue = serializers.CharField()
    pods = serializers.IntegerField()
    gpus = serializers.IntegerField()
    whole = serializers.BooleanField(help_text="Whether all of its pods go, also those outside the domain.")


class DomainChoiceSerializer(serializers.Serializer[Any]):
    domain = serializers.CharField()
    tier = serializers.IntegerField()
    nodes = serializers.IntegerField()
    gpus = serializers.IntegerField(help_text="Held by the pods that would be evicted.")
    pods = serializers.IntegerField(help_text="That would be evicted.")
    victims = VictimSerializer(many=True, help_text="A tenant gets only those in the hero's namespace.")
    confirmation = serializers.CharField(help_text="For `?confirm=`, to start this plan.")


class DrainSerializer(serializers.Serializer[Any]):
    state = serializers.ChoiceField(DRAIN_STATES)
    note = serializers.CharField()
    attempts = serializers.IntegerField(help_text="Failed drains so far.")
    max_attempts = serializers.IntegerField()
    domain = serializers.CharField(allow_blank=True)
    started_at = UnixTimeField(allow_null=True)
    deadline = UnixTimeField(allow_null=True)
    leaving = serializers.IntegerField(help_text="Pods in the domain that are still shutting down.")
    cool_off_until = UnixTimeField(allow_null=True)
    choices = DomainChoiceSerializer(many=True, help_text="Cheapest first. Empty while a drain is under way.")
    confirmation = serializers.CharField(help_text="For `?confirm=`, to cancel this drain or retry with this plan.")


class HeroSerializer(serializers.ModelSerializer[Job]):
    title = serializers.CharField()
    drain = DrainSerializer(allow_null=True, help_text="Null in the answer to a command, if the hero runs by then.")

    class Meta:
        model = Job
        fields = ("namespace", "name", "title", "kind", "uid", "group", "tenant", "queue", "gpus", "drain")

    def to_representation(self, instance: Job) -> dict[str, Any]:
        if drain := instance.drain:
            choices = [each | {"confirmation": confirmation_of(instance, each)} for each in drain["choices"]]
            drain = drain | {"choices": choices, "confirmation": confirmation_of(instance, cheapest(instance))}
        instance.drain = drain or None
        return super().to_representation(instance)


class PastDrainSerializer(serializers.ModelSerializer[Drain]):
    victims = VictimSerializer(many=True)

    class Meta:
        model = Drain
        fields = (
            *("id", "namespace", "name", "title", "kind", "group", "tenant", "queue"),
            *("domain", "nodes", "gpus", "pods", "victims", "started_at", "ended_at", "outcome", "message"),
        )


class HeroFilters(Filters):
    state = serializers.ChoiceField(DRAIN_STATES, required=False)
    namespace = optional_text("The namespace's name.")


class HistoryFilters(Filters):
    namespace = optional_text("The namespace's name.")
    name = optional_text("The hero's name.")
    outcome = serializers.ChoiceField(Outcome.choices, required=False)


class DrainStart(Input):
    domain = optional_text("One of the hero's `choices`. By default, the cheapest.")


class Confirmed(Precondition):
    confirm = optional_text("The `confirmation` of the plan that you saw. A plan that evicts pods needs it.")


_ANSWERS = {200: HeroSerializer, 202: HeroSerializer}


class DrainViewSet(Resource[Job]):
    queryset = Job.objects.none()
    serializer_class = HeroSerializer

    @extend_schema(parameters=[HeroFilters])
    def list(self, request: Request) -> Response:
        """Lists the heroes that have a drain under way, then those that wait."""
        return self.page_of(list_heroes(actor=self.actor, **HeroFilters.read(request.query_params)))

    def retrieve(self, request: Request, namespace: str, name: str) -> Response:
        """Reads a drain's progress, or previews one: `choices` has each candidate domain, its cost and its victims."""
        return Response(HeroSerializer(get_hero(actor=self.actor, namespace=namespace, name=name)).data)

    @extend_schema(parameters=[Confirmed], request=DrainStart, responses=_ANSWERS)
    def start(self, request: Request, namespace: str, name: str) -> Response:
        """Starts a drain now. Answers 202 if the scheduler has not acted yet."""
        given = Confirmed.read(request.query_params) | DrainStart.read(request.data)
        return _answer(start_drain(actor=self.actor, namespace=namespace, name=name, **given))

    @extend_schema(parameters=[Confirmed], request=None, responses=_ANSWERS)
    def cancel(self, request: Request, namespace: str, name: str) -> Response:
        """Ends the drain under way, and releases its nodes. Answers 202 if the scheduler has not acted yet."""
        given = Confirmed.read(request.query_params)
        return _answer(cancel_drain(actor=self.actor, namespace=namespace, name=name, **given))

    @extend_schema(parameters=[Confirmed], request=None, responses=_ANSWERS)
    def retry(self, request: Request, namespace: str, name: str) -> Response:
        """Lets a hero drain again after a timeout or a cancellation. Answers 202 if the scheduler has not acted yet."""
        given = Confirmed.read(request.query_params)
        return _answer(retry_drain(actor=self.actor, namespace=namespace, name=name, **given))


class HistoryViewSet(Resource[Drain]):
    queryset = Drain.objects.none()
    serializer_class = PastDrainSerializer

    @extend_schema(parameters=[HistoryFilters])
    def list(self, request: Request) -> Response:
        """Lists every drain that has started, newest first."""
        return self.page_of(drain_history(actor=self.actor, **HistoryFilters.read(request.query_params)))


def _answer(sent: Commanded[Job]) -> Response:
    return Response(HeroSerializer(sent.row).data, 200 if sent.done else 202)


urlpatterns = [
    path("", DrainViewSet.as_view({"get": "list"}), name="drains"),
    path("history/", HistoryViewSet.as_view({"get": "list"}), name="drain-history"),
    path("<namespace>/<name>/", DrainViewSet.as_view({"get": "retrieve"}), name="drain"),
    path("<namespace>/<name>/start/", DrainViewSet.as_view({"post": "start"}), name="drain-start"),
    path("<namespace>/<name>/cancel/", DrainViewSet.as_view({"post": "cancel"}), name="drain-cancel"),
    path("<namespace>/<name>/retry/", DrainViewSet.as_view({"post": "retry"}), name="drain-retry"),
]
