"""`/api/v1/timetable/`."""

import math
from datetime import UTC, datetime
from typing import Any, get_args

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Job, as_gpus
from controlplane.selectors.hardware.topology import get_hypernode
from controlplane.selectors.time.timetable import LAST_MOMENT, STANDINGS, SeenStay, narrowed, seen_timetable
from controlplane.web.api.base import ExactGpusField, Filters, Resource, optional_text
from scheduler.plan.timetable import Basis

BASES = get_args(Basis)


class UnixTimeField(serializers.DateTimeField):
    def to_representation(self, value: Any) -> str:
        return super().to_representation(datetime.fromtimestamp(round(min(value, LAST_MOMENT)), UTC))


class StaySerializer(serializers.Serializer[Any]):
    """When and where a job runs, or will. Other tenants' work is summed by node, with `(in use)` for its names."""

    namespace = serializers.CharField()
    name = serializers.CharField()
    tenant = serializers.CharField(allow_blank=True)
    queue = serializers.CharField(allow_blank=True)
    standing = serializers.ChoiceField(STANDINGS, help_text="A `planned` start is only foreseen.")
    start = UnixTimeField(allow_null=True, help_text="Null for kept room if nobody knows when that will be free.")
    earliest = UnixTimeField(allow_null=True, help_text="With `latest`, the range of a waiting job's start.")
    latest = UnixTimeField(allow_null=True)
    end = UnixTimeField(allow_null=True, help_text="Null if it is unknown.")
    basis = serializers.ChoiceField(BASES, help_text="What the end rests on. Only a `limit` is firm.")
    deadline = UnixTimeField(allow_null=True, help_text="When its limit ends it.")
    gpus = serializers.SerializerMethodField()
    nodes = ExactGpusField(help_text="By node, the GPUs that it takes there.")

    @extend_schema_field(serializers.FloatField)
    def get_gpus(self, stay: SeenStay) -> float:
        return as_gpus(stay.thousandths)


class TimetableFilters(Filters):
    namespace = optional_text("")
    name = optional_text("A job's whole name.")
    queue = optional_text("")
    standing = serializers.ChoiceField(STANDINGS, required=False)
    node = optional_text("Only what touches this node.")
    hypernode = optional_text("Only what touches this domain.")
    since = serializers.DateTimeField(required=False, help_text="Leaves out what ends before then.")
    until = serializers.DateTimeField(required=False, help_text="Leaves out what starts then or later.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "since" in attrs and "until" in attrs and attrs["until"] <= attrs["since"]:
            raise serializers.ValidationError({"until": ["It must be later than `since`."]})
        return attrs


class TimetableViewSet(Resource[Job]):
    queryset = Job.objects.none()
    serializer_class = StaySerializer

    @extend_schema(parameters=[TimetableFilters])
    def list(self, request: Request) -> Response:
        """Lists what runs by its end, then what waits by its start. 503 if the engine cannot answer now."""
        wanted = {name: value for name, value in TimetableFilters.read(request.query_params).items() if value}
        since = wanted.pop("since").timestamp() if "since" in wanted else -math.inf
        until = wanted.pop("until").timestamp() if "until" in wanted else math.inf
        stays = narrowed(seen_timetable(actor=self.actor).stays, since=since, until=until)
        if node := wanted.pop("node", ""):
            stays = narrowed(stays, nodes=[node])
        if domain := wanted.pop("hypernode", ""):
            stays = narrowed(stays, nodes=get_hypernode(actor=self.actor, name=domain).nodes)
        return self.page_of([each for each in stays if all(getattr(each, key) == wanted[key] for key in wanted)])
