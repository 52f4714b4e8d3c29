"""`/api/v1/simple-jobs/`."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Job
from controlplane.services.workloads.simple_jobs import SimpleJob, submit_simple_job
from controlplane.web.api.base import Input, Resource, takes_dry_run
from controlplane.web.api.workloads.jobs import JobDetailSerializer, SubmitOptions
from scheduler.workloads.validation import MAX_PODS


def _text(help_text: str) -> serializers.CharField:
    return serializers.CharField(default="", allow_blank=True, max_length=320, help_text=help_text)


class SimpleJobInput(Input):
    name = serializers.CharField(max_length=320)
    namespace = _text("By default your only one.")
    image = serializers.CharField(max_length=1024)
    command = serializers.CharField(default="", allow_blank=True, help_text="Run by `sh -c`.")
    queue = _text("By default the tenant's.")
    priority_class = _text("A PriorityClass's name.")
    framework = serializers.ChoiceField(["", "pytorch", "tensorflow", "mpi", "ray"], default="")
    replicas = serializers.IntegerField(default=1, min_value=1, max_value=MAX_PODS, help_text="Pods in all.")
    minimum = serializers.IntegerField(default=None, allow_null=True, min_value=1, max_value=MAX_PODS)
    gpus = serializers.IntegerField(default=0, min_value=0, max_value=10**6, help_text="For each pod.")
    gpu_model = _text("A model of GPU, or enough of its name to tell it apart.")
    cpu = _text("For each pod.")
    memory = _text("For each pod.")
    time_limit = _text("A duration, such as `4h`.")
    expected_runtime = _text("A duration.")


class SimpleJobViewSet(Resource[Job]):
    queryset = Job.objects.none()
    serializer_class = JobDetailSerializer

    @extend_schema(
        parameters=[SubmitOptions],
        request=SimpleJobInput,
        responses={200: JobDetailSerializer, 201: JobDetailSerializer},
    )
    @takes_dry_run
    def create(self, request: Request) -> Response:
        """Submits a Volcano Job that is made from a few settings, as the form does. A dry run answers 200."""
        dry_run = SubmitOptions.read(request.query_params.dict()).get("dry_run") == "true"
        made = submit_simple_job(actor=self.actor, job=SimpleJob(**SimpleJobInput.read(request.data)), dry_run=dry_run)
        return Response({**JobDetailSerializer(made.row).data, "manifest": made.manifest}, 200 if dry_run else 201)
