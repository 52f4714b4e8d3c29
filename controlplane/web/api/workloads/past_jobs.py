"""`/api/v1/past-jobs/`."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import JobState
from controlplane.db.usage.models import JobRecord
from controlplane.selectors.workloads.records import get_past_job, list_past_jobs, lives_of
from controlplane.web.api.base import Resource, optional_text
from controlplane.web.api.workloads.jobs import OutcomeSerializer, WorkFilters


def _text(name: str) -> serializers.CharField:
    return serializers.CharField(source=f"record.{name}", allow_blank=True)


class AttemptSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField()
    started_at = serializers.DateTimeField(allow_null=True)
    ended_at = serializers.DateTimeField()
    outcome = OutcomeSerializer()


class PastJobSerializer(serializers.Serializer[Any]):
    uid = _text("uid")
    namespace = _text("namespace")
    name = _text("name")
    title = _text("title")
    kind = _text("kind")
    tenant = _text("tenant")
    user = _text("user")
    queue = _text("queue")
    state = serializers.ChoiceField(JobState.choices, source="record.state")
    gpus = serializers.IntegerField(source="record.gpus")
    created_at = serializers.DateTimeField(source="record.created_at")
    started_at = serializers.DateTimeField(source="record.started_at", allow_null=True)
    ended_at = serializers.DateTimeField(source="record.ended_at")
    deleted = serializers.BooleanField(source="record.deleted", help_text="Whether it has gone from the cluster.")
    outcome = OutcomeSerializer()
    attempts = AttemptSerializer(many=True, help_text="The latest, oldest first.")
    gpu_hours = serializers.FloatField(source="usage.gpu_hours")
    cost = serializers.DecimalField(None, 6, source="usage.cost", allow_null=True, help_text="Of what has a price.")


class PastJobDetailSerializer(PastJobSerializer):
    manifest = serializers.JSONField(source="record.manifest")


class PastJobFilters(WorkFilters):
    tenant = optional_text("The name of the tenant that had it.")
    name = optional_text("Its whole name.")
    search = optional_text("Part of `namespace/name`.")


class PastJobViewSet(Resource[JobRecord]):
    queryset = JobRecord.objects.none()
    serializer_class = PastJobSerializer

    @extend_schema(parameters=[PastJobFilters])
    def list(self, request: Request) -> Response:
        """Lists the jobs that have ended or were deleted, the last to end first."""
        filters = PastJobFilters.read(request.query_params)
        mine = filters.pop("mine", "") == "true"
        records = list_past_jobs(actor=self.actor, **filters)
        page = self.paginate_queryset(records.filter(user=self.actor.workload_name) if mine else records)
        lives = lives_of(actor=self.actor, records=page or [])
        return self.get_paginated_response(PastJobSerializer(lives, many=True).data)

    @extend_schema(responses=PastJobDetailSerializer)
    def retrieve(self, request: Request, uid: str) -> Response:
        """Reads a past job, with its manifest."""
        (life,) = lives_of(actor=self.actor, records=[get_past_job(actor=self.actor, uid=uid)])
        return Response(PastJobDetailSerializer(life).data)
