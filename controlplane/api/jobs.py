"""`/api/v1/jobs/`."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.api.base import AmountsField, Filters, Resource, optional_text
from controlplane.mirror.models import Job, JobKind, JobState, Pod
from controlplane.selectors import JOB_ORDERINGS, get_job, job_pods, list_jobs


class ReasonSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    stage = serializers.CharField()
    title = serializers.CharField()
    summary = serializers.CharField()
    message = serializers.CharField()
    permanent = serializers.BooleanField(help_text="Whether waiting cannot help.")
    details = serializers.JSONField(help_text="The reason's own numbers. CPU is in thousandths, memory in bytes.")


class StateChangeSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    state = serializers.ChoiceField(JobState.choices)
    note = serializers.CharField()


class JobSerializer(serializers.ModelSerializer[Job]):
    wait_seconds = serializers.SerializerMethodField()
    requested = AmountsField()
    allocated = AmountsField()
    pending = AmountsField()
    reasons = ReasonSerializer(many=True)

    class Meta:
        model = Job
        fields: tuple[str, ...] = (
            *("namespace", "name", "kind", "uid", "group", "owner", "queue", "state", "phase", "priority"),
            *("ready", "min_member", "gpus", "gpus_held", "requested", "allocated", "pending"),
            *("created_at", "started_at", "ended_at", "wait_seconds", "message", "reasons"),
        )

    def get_wait_seconds(self, job: Job) -> float | None:
        return None if (wait := job.wait) is None else wait.total_seconds()


class JobDetailSerializer(JobSerializer):
    timeline = StateChangeSerializer(many=True)

    class Meta(JobSerializer.Meta):
        fields = (*JobSerializer.Meta.fields, "timeline", "manifest")


class PodSerializer(serializers.ModelSerializer[Pod]):
    class Meta:
        model = Pod
        fields = ("name", "task", "node", "phase", "gpus")


class JobFilters(Filters):
    state = serializers.ChoiceField(JobState.choices, required=False)
    queue = optional_text("The queue's name.")
    namespace = optional_text("The namespace's name.")
    reason = optional_text("The code of the leading reason.")
    search = optional_text("Part of `namespace/name`.")
    ordering = serializers.ChoiceField(JOB_ORDERINGS, required=False)


class JobChoice(Filters):
    kind = serializers.ChoiceField(JobKind.choices, required=False, help_text="If a Job and a PodGroup share the name.")


class JobViewSet(Resource[Job]):
    queryset = Job.objects.none()
    serializer_class = JobSerializer

    @extend_schema(parameters=[JobFilters])
    def list(self, request: Request) -> Response:
        """Lists Volcano Jobs and bare PodGroups, newest first."""
        return self.page_of(list_jobs(actor=self.actor, **JobFilters.read(request.query_params)))

    @extend_schema(parameters=[JobChoice], responses=JobDetailSerializer)
    def retrieve(self, request: Request, namespace: str, name: str) -> Response:
        """Reads a job, with its timeline and manifest."""
        job = get_job(actor=self.actor, namespace=namespace, name=name, **JobChoice.read(request.query_params))
        return Response(JobDetailSerializer(job).data)


class PodViewSet(Resource[Pod]):
    queryset = Pod.objects.none()
    serializer_class = PodSerializer

    @extend_schema(parameters=[JobChoice])
    def list(self, request: Request, namespace: str, name: str) -> Response:
        """Lists a job's pods."""
        job = get_job(actor=self.actor, namespace=namespace, name=name, **JobChoice.read(request.query_params))
        return self.page_of(job_pods(actor=self.actor, job=job))
