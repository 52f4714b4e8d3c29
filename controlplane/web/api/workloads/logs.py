"""`/api/v1/jobs/{namespace}/{name}/logs/`."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Pod
from controlplane.selectors.workloads.jobs import get_job
from controlplane.selectors.workloads.logs import DEFAULT_TAIL, MOST_TAIL, job_log
from controlplane.web.api.base import NOT_CACHED, Resource, optional_text
from controlplane.web.api.workloads.jobs import JobChoice

#: The start of the year 2200, in microseconds.
_LATEST_CURSOR = 7_258_118_400 * 10**6


class LogChoice(JobChoice):
    pod = optional_text("By default one that failed, or else the leader, or else the first.")
    container = optional_text("By default one that failed, or else the first.")
    tail = serializers.IntegerField(default=DEFAULT_TAIL, min_value=1, max_value=MOST_TAIL, help_text="Lines.")
    after = serializers.IntegerField(
        required=False,
        min_value=0,
        max_value=_LATEST_CURSOR,
        help_text="An earlier answer's `cursor`. It replaces `tail`.",
    )
    previous = serializers.ChoiceField(["true", "false"], required=False, help_text="Of the run before a restart.")


class LogSerializer(serializers.Serializer[Any]):
    pod = serializers.CharField(allow_blank=True)
    container = serializers.CharField(allow_blank=True)
    pods = serializers.ListField(child=serializers.CharField(), help_text="The job's first 200.")
    containers = serializers.ListField(child=serializers.CharField())
    text = serializers.CharField(allow_blank=True, help_text="At most 1 MiB.")
    cursor = serializers.IntegerField(help_text="Give it as `after`, with `pod` and `container`, for what follows.")
    truncated = serializers.BooleanField(help_text="Whether more can be read at once.")
    ended = serializers.BooleanField(help_text="Whether nothing more will come.")
    restarts = serializers.IntegerField()
    notice = serializers.CharField(allow_blank=True, help_text="Why there is no text.")


class LogViewSet(Resource[Pod]):
    queryset = Pod.objects.none()
    serializer_class = LogSerializer

    @extend_schema(parameters=[LogChoice], operation_id="jobs_logs")
    def retrieve(self, request: Request, namespace: str, name: str) -> Response:
        """Reads what one container of a job has written. To follow it, ask again with `after`."""
        choice = LogChoice.read(request.query_params)
        job = get_job(actor=self.actor, namespace=namespace, name=name, kind=choice.pop("kind", ""))
        log = job_log(actor=self.actor, job=job, previous=choice.pop("previous", "") == "true", **choice)
        return Response(LogSerializer(log).data, headers=NOT_CACHED)
