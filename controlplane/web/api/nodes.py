"""`/api/v1/nodes/`."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import GPU_STATES, Node, NodeState
from controlplane.selectors.hardware.nodes import NODE_ORDERINGS, get_node, list_nodes
from controlplane.web.api.base import Filters, GpuCountsSerializer, Resource, ShownAmountsField, optional_text


class NodeSerializer(serializers.ModelSerializer[Node]):
    allocatable = ShownAmountsField()
    allocated = ShownAmountsField()
    exact_gpus = GpuCountsSerializer()

    class Meta:
        model = Node
        fields = (
            *("name", "uid", "created_at", "state", "problem", "gpu_model"),
            *("gpus", "gpus_allocated", "gpus_free", "gpus_tainted", "gpus_unavailable", "exact_gpus"),
            *("allocatable", "allocated", "taints", "labels"),
        )


class NodeFilters(Filters):
    state = serializers.ChoiceField(NodeState.choices, required=False)
    gpu_model = optional_text("The GPU model, as its node label has it, or `-` for GPUs without one.")
    gpus = serializers.ChoiceField(GPU_STATES, required=False, help_text="Nodes with at least one such GPU.")
    search = optional_text("Part of the name.")
    ordering = serializers.ChoiceField(NODE_ORDERINGS, required=False)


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
