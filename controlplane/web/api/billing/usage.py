"""`/api/v1/usage/`."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.usage.models import DIMENSIONS, PodRun
from controlplane.selectors.billing.usage import SPLITS, UsageReport, list_runs, usage_query, wait_percentiles
from controlplane.selectors.billing.usage_csv import usage_csv
from controlplane.web.api.base import Filters, Resource, optional_text

_DEFAULT_SPLIT = ("tenant", "queue", "gpu_model")


class UsageSerializer(serializers.Serializer[Any]):
    """Of the first six fields, those that are not in `by` are null."""

    day = serializers.DateField(allow_null=True)
    tenant = serializers.CharField(allow_null=True, allow_blank=True)
    namespace = serializers.CharField(allow_null=True)
    queue = serializers.CharField(allow_null=True)
    gpu_model = serializers.CharField(allow_null=True, allow_blank=True)
    user = serializers.CharField(allow_null=True, allow_blank=True)
    gpu_seconds = serializers.IntegerField(help_text="To the nearest.")
    exact_gpu_seconds = serializers.FloatField()
    gpu_hours = serializers.FloatField()
    estimated_gpu_hours = serializers.FloatField(help_text="The part from runs whose end was not seen.")
    unpriced_gpu_hours = serializers.FloatField(help_text="The part on models without a price.")
    cost = serializers.DecimalField(None, 6, allow_null=True, help_text="Of the part that has a price.")
    currency = serializers.SerializerMethodField()

    def get_currency(self, usage: object) -> str:
        return settings.CURRENCY


class PodRunSerializer(serializers.ModelSerializer[PodRun]):
    gpus = serializers.IntegerField(help_text="Rounded up.")
    exact_gpus = serializers.FloatField()
    started_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)

    class Meta:
        model = PodRun
        fields = (
            *("uid", "pod", "job", *DIMENSIONS, "node", "other_scheduler"),
            *("gpus", "exact_gpus", "started_at", "ended_at", "estimated"),
        )


@extend_schema_field(OpenApiTypes.NUMBER)
class SecondsField(serializers.Field[timedelta, Any, float, Any]):
    def to_representation(self, value: timedelta) -> float:
        return value.total_seconds()


class WaitsSerializer(serializers.Serializer[Any]):
    value = serializers.CharField(allow_blank=True, help_text="Of the dimension in `by`.")
    jobs = serializers.IntegerField()
    p50_seconds = SecondsField(source="p50")
    p90_seconds = SecondsField(source="p90")
    p99_seconds = SecondsField(source="p99")
    longest_seconds = SecondsField(source="longest")


class RunFilters(Filters):
    start = serializers.DateField(required=False, help_text="The first UTC day. By default, 29 days before `end`.")
    end = serializers.DateField(required=False, help_text="The last UTC day. By default, today.")
    tenant = optional_text("The tenant's name, or `-` for namespaces without one.")
    namespace = optional_text("The namespace.")
    queue = optional_text("The queue's name, or `namespace/name` for a NamespaceQueue.")
    gpu_model = optional_text("The GPU model, or `-` for nodes without the label.")
    user = optional_text("Who made the work, or `-` for work that names nobody.")


class UsageFilters(RunFilters):
    by = optional_text(f"Any of {', '.join(SPLITS)}, with commas. By default `{','.join(_DEFAULT_SPLIT)}`.")

    def validate_by(self, text: str) -> list[str]:
        names = list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
        if not set(names) <= set(SPLITS):
            raise serializers.ValidationError(f"Use any of {', '.join(SPLITS)}, with commas between them.")
        return names


class WaitFilters(RunFilters):
    by = serializers.ChoiceField(DIMENSIONS, required=False, help_text="Without it, one row for all jobs.")


class UsageViewSet(Resource[PodRun]):
    queryset = PodRun.objects.none()
    serializer_class = UsageSerializer

    @extend_schema(parameters=[UsageFilters])
    def list(self, request: Request) -> Response:
        """Sums GPU-hours and costs over a range of UTC days. An empty `by` gives one total."""
        given = UsageFilters.read(request.query_params)
        by = given.pop("by", _DEFAULT_SPLIT)
        return self._page(UsageReport(actor=self.actor, query=usage_query(**given)).split(by), UsageSerializer)

    @extend_schema(operation_id="usage_runs_list", parameters=[RunFilters], responses=PodRunSerializer(many=True))
    def runs(self, request: Request) -> Response:
        """Lists the booked runs of pods that touch those days, latest first."""
        query = usage_query(**RunFilters.read(request.query_params))
        return self._page(list_runs(actor=self.actor, query=query), PodRunSerializer)

    @extend_schema(operation_id="usage_waits_list", parameters=[WaitFilters], responses=WaitsSerializer(many=True))
    def waits(self, request: Request) -> Response:
        """Gives percentiles of the time from creation to first start, of the GPU jobs that started in those days."""
        given = WaitFilters.read(request.query_params)
        by = given.pop("by", "")
        found = wait_percentiles(actor=self.actor, query=usage_query(**given), by=by)
        return self._page([{"value": value, **asdict(waits)} for value, waits in found.items()], WaitsSerializer)

    @extend_schema(parameters=[UsageFilters], responses={(200, "text/csv"): OpenApiTypes.STR})
    def csv(self, request: Request) -> HttpResponse:
        """Gives the rows of `usage/` as one CSV file."""
        given = UsageFilters.read(request.query_params)
        by = given.pop("by", _DEFAULT_SPLIT)
        query = usage_query(**given)
        return usage_csv(UsageReport(actor=self.actor, query=query).split(by), by, query)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple[BaseRenderer, str]:
        # A client that accepts only CSV is served, and told of errors in JSON.
        if self.action_map.get("get") == "csv":
            return JSONRenderer(), JSONRenderer.media_type
        return super().perform_content_negotiation(request, force)

    def _page(self, rows: Any, serializer: type[serializers.Serializer[Any]]) -> Response:
        return self.get_paginated_response(serializer(self.paginate_queryset(rows), many=True).data)
