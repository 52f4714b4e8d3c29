"""`/api/v1/differences/`."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.adoption.models import Difference, Would
from controlplane.selectors.differences import list_differences
from controlplane.web.api.base import Filters, Resource


class ObservedDifferenceSerializer(serializers.ModelSerializer[Difference]):
    class Meta:
        model = Difference
        fields = ("would", "namespace", "name", "kind", "queue", "detail", "began_at", "ended_at")


class DifferenceFilters(Filters):
    would = serializers.ChoiceField(Would.choices, required=False)
    state = serializers.ChoiceField(("open", "ended"), required=False)


class DifferenceViewSet(Resource[Difference]):
    queryset = Difference.objects.none()
    serializer_class = ObservedDifferenceSerializer

    @extend_schema(parameters=[DifferenceFilters])
    def list(self, request: Request) -> Response:
        """Lists what an observing Pumice would have done otherwise than Volcano. Empty for a tenant."""
        return self.page_of(list_differences(actor=self.actor, **DifferenceFilters.read(request.query_params)))
