"""`/api/v1/hypernodes/`."""

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import LARGEST_COUNT, HyperNode
from controlplane.selectors.hardware.nodes import gpu_totals
from controlplane.selectors.hardware.topology import get_hypernode, list_hypernodes
from controlplane.web.api.base import Filters, GpuCountsSerializer, Resource, optional_text


class HyperNodeSerializer(serializers.ModelSerializer[HyperNode]):
    class Meta:
        model = HyperNode
        fields: tuple[str, ...] = (
            *("name", "uid", "created_at", "tier", "tier_name", "parent"),
            *("source", "node_count", "fault", "problem"),
        )


class HyperNodeDetailSerializer(HyperNodeSerializer):
    nodes = serializers.ListField(child=serializers.CharField(), help_text="Its descendants' included.")
    exact_gpus = serializers.SerializerMethodField()

    class Meta(HyperNodeSerializer.Meta):
        fields = (*HyperNodeSerializer.Meta.fields, "members", "nodes", "exact_gpus")

    @extend_schema_field(GpuCountsSerializer)
    def get_exact_gpus(self, domain: HyperNode) -> dict[str, float]:
        return dict(GpuCountsSerializer(gpu_totals(actor=self.context["actor"], names=domain.nodes)).data)


class HyperNodeFilters(Filters):
    tier = serializers.IntegerField(required=False, min_value=0, max_value=LARGEST_COUNT)
    under = optional_text("The name of their parent.", source="parent")
    set_aside = serializers.BooleanField(required=False, allow_null=True, help_text="Whether it has a fault.")
    search = optional_text("Part of the name.")


class HyperNodeViewSet(Resource[HyperNode]):
    queryset = HyperNode.objects.none()
    serializer_class = HyperNodeSerializer

    @extend_schema(parameters=[HyperNodeFilters])
    def list(self, request: Request) -> Response:
        """Lists network domains, the highest tier first."""
        rows = list_hypernodes(actor=self.actor, **HyperNodeFilters.read(request.query_params))
        return self.page_of(rows.defer("nodes", "members"))

    @extend_schema(responses=HyperNodeDetailSerializer)
    def retrieve(self, request: Request, name: str) -> Response:
        """Reads a network domain, with its nodes."""
        domain = get_hypernode(actor=self.actor, name=name)
        return Response(HyperNodeDetailSerializer(domain, context={"actor": self.actor}).data)
