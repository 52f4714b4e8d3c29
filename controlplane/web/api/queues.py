"""`/api/v1/queues/`."""

from typing import Any, cast

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Queue
from controlplane.db.mirror.models.queues import TIME_SETTINGS
from controlplane.selectors.sharing.queues import get_queue, list_queues
from controlplane.services.sharing.queues import (
    QueueSettings,
    close_queue,
    create_queue,
    delete_queue,
    open_queue,
    update_queue,
)
from controlplane.web.api.base import ExactGpusField, Filters, Input, Resource, optional_text
from controlplane.web.api.tenancy.previews import ChangeOptions, previewed
from controlplane.web.fields import ApiAmountsField
from controlplane.web.time_fields import TenantTimesInput, TimesInput

#: What both kinds of queue show.
COMMON_FIELDS = (
    *("name", "uid", "resource_version", "created_at", "tenant", "state", "problem"),
    *("parent", "priority", "reclaimable", "capability", "deserved", "guarantee", "user_capability", "warnings"),
    *("allocated", "inqueue", "pending", "limit", "effective_deserved"),
    *("exact_gpus_held", "gpus_by_model"),
    *TIME_SETTINGS,
)


class QueueSerializer(serializers.ModelSerializer[Queue]):
    resource_version = serializers.CharField()
    allowed_namespaces = serializers.ListField(child=serializers.CharField())
    capability = ApiAmountsField()
    deserved = ApiAmountsField()
    guarantee = ApiAmountsField()
    warnings = serializers.ListField(child=serializers.CharField(), help_text="What it sets that has no effect.")
    allocated = ApiAmountsField()
    inqueue = ApiAmountsField()
    pending = ApiAmountsField()
    limit = ApiAmountsField(help_text="The most that it can really get.")
    effective_deserved = ApiAmountsField(help_text="Its share as the scheduler counts it. Above this it borrows.")
    exact_gpus_held = serializers.FloatField()
    gpus_by_model = ExactGpusField(source="by_model", help_text='What it holds. "" is for nodes that name no model.')
    user_capability = ApiAmountsField(help_text="What each user may hold.")
    max_runtime = serializers.CharField(source="times.max_runtime", allow_blank=True)
    default_runtime = serializers.CharField(source="times.default_runtime", allow_blank=True)
    min_runtime = serializers.CharField(source="times.min_runtime", allow_blank=True)
    idle_timeout = serializers.CharField(source="times.idle_timeout", allow_blank=True)
    reserve_after = serializers.CharField(source="times.reserve_after", allow_blank=True)

    class Meta:
        model = Queue
        fields: tuple[str, ...] = (*COMMON_FIELDS, "weight", "allowed_namespaces")


class QueueFilters(Filters):
    state = serializers.ChoiceField(["Open", "Closing", "Closed", "Unknown"], required=False)
    parent = optional_text("The parent: a Queue's name, or a NamespaceQueue's `namespace/name`.")  # type: ignore[assignment]
    tenant = optional_text("The tenant's name.")
    search = optional_text("Part of the name.")


@extend_schema_field({"type": "array", "items": {"type": "string"}})
class NameListField(serializers.Field[list[str], Any, list[str], Any]):
    def to_internal_value(self, data: Any) -> list[str]:
        if isinstance(data, list) and all(isinstance(each, str) for each in data):
            return data
        raise serializers.ValidationError('Give a list of names, such as ["team-a"].')


class CommonInput(Input, TenantTimesInput):
    priority = serializers.IntegerField(required=False)
    reclaimable = serializers.BooleanField(required=False)
    capability = ApiAmountsField(required=False)
    deserved = ApiAmountsField(required=False)
    guarantee = ApiAmountsField(required=False)
    user_capability = ApiAmountsField(required=False, help_text="The most that each user may use.")


class SettingsInput(CommonInput, TimesInput):
    # So that a queue that was read can be sent back with its changes.
    ignored = QueueSerializer.Meta.fields

    parent = optional_text("The name of the parent queue.")  # type: ignore[assignment]
    weight = serializers.IntegerField(required=False)
    allowed_namespaces = NameListField(
        required=False, help_text="Those that may attach a NamespaceQueue to it, or `*` for all."
    )


class NewQueueSerializer(SettingsInput):
    name = serializers.CharField()


class QueueChangeSerializer(SettingsInput):
    resource_version = serializers.CharField(help_text="As it was when you read the queue.")


class QueueDeleteOptions(ChangeOptions):
    resource_version = serializers.CharField(required=False, help_text="Refuse if the queue has changed since.")


class QueueViewSet(Resource[Queue]):
    queryset = Queue.objects.none()
    serializer_class = QueueSerializer

    @extend_schema(parameters=[QueueFilters])
    def list(self, request: Request) -> Response:
        """Lists the cluster's Queues by name."""
        return self.page_of(list_queues(actor=self.actor, namespaced=False, **QueueFilters.read(request.query_params)))

    def retrieve(self, request: Request, name: str) -> Response:
        """Reads a queue."""
        return Response(QueueSerializer(get_queue(actor=self.actor, name=name)).data)

    @previewed
    @extend_schema(request=NewQueueSerializer, responses={201: QueueSerializer})
    def create(self, request: Request) -> Response:
        """Creates a queue in the cluster."""
        given = NewQueueSerializer.read(request.data)
        queue = create_queue(actor=self.actor, name=given.pop("name"), settings=cast("QueueSettings", given))
        return Response(QueueSerializer(queue).data, 201)

    @previewed
    @extend_schema(request=QueueChangeSerializer)
    def partial_update(self, request: Request, name: str) -> Response:
        """Replaces the settings that are given. Answers 409 if the queue's spec changed after `resource_version`."""
        given = QueueChangeSerializer.read(request.data)
        seen = given.pop("resource_version")
        queue = update_queue(actor=self.actor, name=name, settings=cast("QueueSettings", given), seen_version=seen)
        return Response(QueueSerializer(queue).data)

    @previewed
    @extend_schema(parameters=[QueueDeleteOptions])
    def destroy(self, request: Request, name: str) -> Response:
        """Deletes a queue from the cluster."""
        seen = QueueDeleteOptions.read(request.query_params).get("resource_version")
        delete_queue(actor=self.actor, name=name, seen_version=seen)
        return Response(status=204)

    @previewed
    @extend_schema(request=None, responses={200: QueueSerializer, 202: QueueSerializer})
    def close(self, request: Request, name: str) -> Response:
        """Closes a queue and those below it to new work. Answers 202 if its controller has not acted yet."""
        sent = close_queue(actor=self.actor, name=name)
        return Response(QueueSerializer(sent.row).data, 200 if sent.done else 202)

    @previewed
    @extend_schema(request=None, responses={200: QueueSerializer, 202: QueueSerializer})
    def open(self, request: Request, name: str) -> Response:
        """Opens a queue, and those that closed with it. Answers 202 if its controller has not acted yet."""
        sent = open_queue(actor=self.actor, name=name)
        return Response(QueueSerializer(sent.row).data, 200 if sent.done else 202)
