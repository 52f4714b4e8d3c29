"""`/api/v1/namespace-queues/`."""

from typing import cast

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Queue
from controlplane.selectors.sharing.queues import get_queue, list_queues
from controlplane.services.sharing import namespace_queues as services
from controlplane.web.api.base import Resource, optional_text
from controlplane.web.api.queues import COMMON_FIELDS, CommonInput, QueueDeleteOptions, QueueFilters, QueueSerializer
from controlplane.web.api.tenancy.previews import previewed

_PARENT = "`cluster/NAME`, or the name of a NamespaceQueue in the same namespace."


class NamespaceQueueSerializer(QueueSerializer):
    allowed_namespaces = min_runtime = None  # type: ignore[assignment]
    parent = serializers.CharField(source="named_parent", help_text=_PARENT)  # type: ignore[assignment]
    parent_queue = serializers.CharField(source="parent", help_text="The queue that `parent` means.")
    reference = serializers.CharField(help_text="What a job in its namespace writes as its `queue`.")

    class Meta(QueueSerializer.Meta):
        fields = (
            *("namespace", *(each for each in COMMON_FIELDS if each != "min_runtime"), "parent_queue", "reference"),
            *("ready", "ready_reason", "ready_message", "authorized", "authorized_message"),
        )


class NamespaceQueueFilters(QueueFilters):
    namespace = optional_text("The namespace's name.")
    ready = serializers.ChoiceField(["true", "false"], required=False, help_text="Its Ready condition.")


class NamespaceSettingsInput(CommonInput):
    # So that a queue that was read can be sent back with its changes.
    ignored = NamespaceQueueSerializer.Meta.fields

    parent = optional_text(_PARENT)  # type: ignore[assignment]


class NewNamespaceQueueSerializer(NamespaceSettingsInput):
    namespace = serializers.CharField()
    name = serializers.CharField()


class NamespaceQueueChangeSerializer(NamespaceSettingsInput):
    resource_version = serializers.CharField(help_text="As it was when you read the queue.")


class NamespaceQueueViewSet(Resource[Queue]):
    queryset = Queue.objects.none()
    serializer_class = NamespaceQueueSerializer

    @extend_schema(parameters=[NamespaceQueueFilters])
    def list(self, request: Request) -> Response:
        """Lists NamespaceQueues by namespace and name."""
        given = NamespaceQueueFilters.read(request.query_params)
        ready = {"true": True, "false": False}.get(given.pop("ready", ""))
        return self.page_of(list_queues(actor=self.actor, namespaced=True, ready=ready, **given))

    def retrieve(self, request: Request, namespace: str, name: str) -> Response:
        """Reads a NamespaceQueue."""
        return _shown(get_queue(actor=self.actor, namespace=namespace, name=name))

    @previewed
    @extend_schema(request=NewNamespaceQueueSerializer, responses={201: NamespaceQueueSerializer})
    def create(self, request: Request) -> Response:
        """Creates a NamespaceQueue in the cluster. `ready` is null until its controller has judged it."""
        given = NewNamespaceQueueSerializer.read(request.data)
        namespace, name = given.pop("namespace"), given.pop("name")
        settings = cast("services.NamespaceQueueSettings", given)
        queue = services.create_namespace_queue(actor=self.actor, namespace=namespace, name=name, settings=settings)
        return _shown(queue, 201)

    @previewed
    @extend_schema(request=NamespaceQueueChangeSerializer)
    def partial_update(self, request: Request, namespace: str, name: str) -> Response:
        """Replaces the settings that are given. Answers 409 if the queue's spec changed after `resource_version`."""
        given = NamespaceQueueChangeSerializer.read(request.data)
        seen, settings = given.pop("resource_version"), cast("services.NamespaceQueueSettings", given)
        queue = services.update_namespace_queue(
            actor=self.actor, namespace=namespace, name=name, settings=settings, seen_version=seen
        )
        return _shown(queue)

    @previewed
    @extend_schema(parameters=[QueueDeleteOptions])
    def destroy(self, request: Request, namespace: str, name: str) -> Response:
        """Deletes a NamespaceQueue that is Closed and has no children."""
        seen = QueueDeleteOptions.read(request.query_params).get("resource_version")
        services.delete_namespace_queue(actor=self.actor, namespace=namespace, name=name, seen_version=seen)
        return Response(status=204)

    @previewed
    @extend_schema(request=None)
    def close(self, request: Request, namespace: str, name: str) -> Response:
        """Closes a NamespaceQueue to new work. Its `state` follows once its controller acts."""
        return _shown(services.close_namespace_queue(actor=self.actor, namespace=namespace, name=name))

    @previewed
    @extend_schema(request=None)
    def open(self, request: Request, namespace: str, name: str) -> Response:
        """Opens a NamespaceQueue. Its `state` follows once its controller acts."""
        return _shown(services.open_namespace_queue(actor=self.actor, namespace=namespace, name=name))


def _shown(queue: Queue, status: int = 200) -> Response:
    return Response(NamespaceQueueSerializer(queue).data, status)


_view = NamespaceQueueViewSet.as_view
_one = _view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"})

urlpatterns = [
    path("", _view({"get": "list", "post": "create"}), name="namespace-queues"),
    path("<namespace>/<name>/", _one, name="namespace-queue"),
    path("<namespace>/<name>/close/", _view({"post": "close"}), name="namespace-queue-close"),
    path("<namespace>/<name>/open/", _view({"post": "open"}), name="namespace-queue-open"),
]
