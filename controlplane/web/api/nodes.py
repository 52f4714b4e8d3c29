"""`/api/v1/nodes/`."""

from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Node, NodeState
from controlplane.selectors.hardware.nodes import GPU_FILTERS, NODE_ORDERINGS, get_node, list_nodes
from controlplane.services.commands import Commanded
from controlplane.services.nodes import cordon_node, quarantine_node, release_node, uncordon_node
from controlplane.web.api.base import Filters, GpuCountsSerializer, Input, Resource, optional_text
from controlplane.web.api.tenancy.confirming import confirmable
from controlplane.web.fields import ApiAmountsField


class NodeConditionSerializer(serializers.Serializer[Any]):
    type = serializers.CharField(allow_blank=True)
    status = serializers.CharField(allow_blank=True)
    reason = serializers.CharField(allow_blank=True)
    since = serializers.DateTimeField(allow_null=True)
    sick = serializers.BooleanField(help_text="Whether the node takes no GPU pod because of it.")


class NodeHistorySerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    what = serializers.CharField(help_text="`failed`, `recovered`, `quarantined` or `released`.")
    job = serializers.CharField(allow_blank=True, help_text="`namespace/name`, for a failure.")
    detail = serializers.CharField(allow_blank=True, help_text="A tenant gets only that of its own jobs' failures.")


class NodeSerializer(serializers.ModelSerializer[Node]):
    allocatable = ApiAmountsField()
    allocated = ApiAmountsField()
    exact_gpus = GpuCountsSerializer()
    gpus_lost = serializers.FloatField(help_text="Those that it has or its pods hold, but that it no longer offers.")
    conditions = NodeConditionSerializer(many=True)
    history = NodeHistorySerializer(many=True, help_text="Oldest first.")

    class Meta:
        model = Node
        fields = (
            *("name", "uid", "created_at", "state", "problem", "gpu_model"),
            *("gpus", "gpus_allocated", "gpus_free", "gpus_tainted", "gpus_unavailable", "exact_gpus"),
            *("allocatable", "allocated", "taints", "labels"),
            *("cordoned", "quarantined", "quarantine_reason", "gpus_lost", "conditions", "history"),
        )


class NodeFilters(Filters):
    state = serializers.ChoiceField(NodeState.choices, required=False)
    gpu_model = optional_text("The GPU model, as its node label has it, or `-` for GPUs without one.")
    gpus = serializers.ChoiceField(GPU_FILTERS, required=False, help_text="Nodes with at least one such GPU.")
    search = optional_text("Part of the name.")
    ordering = serializers.ChoiceField(NODE_ORDERINGS, required=False)


class Quarantine(Input):
    reason = optional_text("Why, for the node's history. Tenants do not see it.")


_ANSWERS = {200: NodeSerializer, 202: NodeSerializer}


class NodeViewSet(Resource[Node]):
    queryset = Node.objects.none()
    serializer_class = NodeSerializer

    @extend_schema(parameters=[NodeFilters])
    def list(self, request: Request) -> Response:
        """Lists nodes by name."""
        return self.page_of(list_nodes(actor=self.actor, **NodeFilters.read(request.query_params)))

    def retrieve(self, request: Request, name: str) -> Response:
        """Reads a node."""
        return Response(NodeSerializer(get_node(actor=self.actor, name=name)).data)

    @extend_schema(request=None, responses=_ANSWERS)
    @confirmable
    def cordon(self, request: Request, name: str, confirm: str) -> Response:
        """Keeps new pods off a node. Answers 202 if the change is made but does not show yet."""
        return _answer(cordon_node(actor=self.actor, name=name, confirm=confirm))

    @extend_schema(request=None, responses=_ANSWERS)
    def uncordon(self, request: Request, name: str) -> Response:
        """Lifts a cordon. Answers 202 if the change is made but does not show yet."""
        return _answer(uncordon_node(actor=self.actor, name=name))

    @extend_schema(request=Quarantine, responses=_ANSWERS)
    @confirmable
    def quarantine(self, request: Request, name: str, confirm: str) -> Response:
        """Puts a node in quarantine. Answers 202 if the change is made but does not show yet."""
        return _answer(quarantine_node(actor=self.actor, name=name, confirm=confirm, **Quarantine.read(request.data)))

    @extend_schema(request=None, responses=_ANSWERS)
    def release(self, request: Request, name: str) -> Response:
        """Releases a node from quarantine. Answers 202 if the change is made but does not show yet."""
        return _answer(release_node(actor=self.actor, name=name))


def _answer(sent: Commanded[Node]) -> Response:
    return Response(NodeSerializer(sent.row).data, 200 if sent.done else 202)


actions = [
    path(f"{verb}/", NodeViewSet.as_view({"post": verb}), name=f"node-{verb}")
    for verb in ("cordon", "uncordon", "quarantine", "release")
]
