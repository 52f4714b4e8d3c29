"""`/api/v1/jobs/`."""

import re
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind, JobState, Pod
from controlplane.db.mirror.waits import seconds_waited
from controlplane.selectors.workloads.jobs import JOB_ORDERINGS, get_job, job_pods, list_jobs
from controlplane.selectors.workloads.outcomes import KINDS, Outcome
from controlplane.selectors.workloads.records import job_outcome, outcomes_of
from controlplane.selectors.workloads.time_limits import SOURCES, TimeLimits, idle_since
from controlplane.selectors.workloads.users import load_by_user
from controlplane.services.workloads.cancelling import MOST_CANCELLED, cancel_jobs, unfinished_among
from controlplane.services.workloads.jobs import delete_job, resume_job, submit_job, suspend_job
from controlplane.services.workloads.reruns import rerun_job
from controlplane.services.workloads.time_limits import extend_job
from controlplane.web.api.base import ExactGpusField, Filters, Input, Resource, optional_text, takes_dry_run
from controlplane.web.api.parsing import MANIFEST_PARSERS
from controlplane.web.fields import ApiAmountsField

MOST_LABELS = 10
_LABEL = re.compile(r"([\w./-]+)=([\w.-]*)", re.ASCII)


class LabelsField(serializers.CharField):
    """Gives the labels by key."""

    def __init__(self) -> None:
        super().__init__(required=False, max_length=2000, help_text="The job has all of these, as in `a=b,c=d`.")

    def run_validation(self, data: Any = serializers.empty) -> Any:
        pairs = [_LABEL.fullmatch(each.strip()) for each in super().run_validation(data).split(",")]
        labels = {each[1]: each[2] for each in pairs if each}
        if not len(pairs) == len(labels) <= MOST_LABELS:
            raise serializers.ValidationError(f"Give up to {MOST_LABELS} different labels, as in sweep=lr,seed=1.")
        return labels


class OutcomeSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(help_text=f"One of: {', '.join(KINDS)}.")
    message = serializers.CharField()
    at = serializers.DateTimeField()
    pod = serializers.CharField(allow_blank=True, help_text="The first that failed or was evicted.")
    container = serializers.CharField(allow_blank=True)
    exit_code = serializers.IntegerField(allow_null=True)
    reason = serializers.CharField(allow_blank=True, help_text="Such as `OOMKilled` or `OutOfcpu`.")
    log = serializers.CharField(allow_blank=True, help_text="The container's last lines.")


def outcome_data(outcome: Outcome | None) -> Any:
    return outcome and OutcomeSerializer(outcome).data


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


class TaskSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    replicas = serializers.IntegerField()
    minimum = serializers.IntegerField()
    depends_on = serializers.ListField(child=serializers.CharField())
    pods = serializers.DictField(child=serializers.IntegerField(), help_text="Counts by phase.")


class TimeLimitSerializer(serializers.Serializer[Any]):
    seconds = serializers.IntegerField(help_text="For each attempt, with the extension.")
    source = serializers.ChoiceField(list(SOURCES.values()))  # type: ignore[assignment]
    extension_seconds = serializers.IntegerField()
    grace_seconds = serializers.IntegerField(help_text="Added because there was no time to warn it earlier.")
    ends_at = serializers.DateTimeField(allow_null=True, help_text="Null unless it runs.")
    seconds_left = serializers.IntegerField(allow_null=True)
    warned = serializers.BooleanField()
    reached = serializers.BooleanField(help_text="Whether it has ended the latest attempt.")
    problem = serializers.CharField(allow_blank=True, help_text="Why the job could not be ended.")


class Extension(Input):
    by = serializers.CharField(help_text="A duration, such as `2h`.")


class ExtendedSerializer(serializers.Serializer[Any]):
    extension_seconds = serializers.IntegerField(help_text="All its extensions so far.")


class JobSerializer(serializers.ModelSerializer[Job]):
    title = serializers.CharField(help_text="Its name, or its owner's if its own is a generated `podgroup-<uid>`.")
    wait_seconds = serializers.SerializerMethodField()
    exact_gpus_held = serializers.FloatField()
    gpus_by_model = ExactGpusField(source="by_model", help_text='What it holds. "" is for nodes that name no model.')
    requested = ApiAmountsField()
    allocated = ApiAmountsField()
    pending = ApiAmountsField()
    reasons = ReasonSerializer(many=True)
    time_limit = serializers.SerializerMethodField()
    idle_since = serializers.SerializerMethodField(help_text="When it was told that its GPUs are idle.")
    expected_start = serializers.DateTimeField(allow_null=True, help_text="Null unless it waits and that is foreseen.")

    class Meta:
        model = Job
        fields: tuple[str, ...] = (
            *("namespace", "name", "title", "kind", "uid", "group", "owner", "queue", "state", "phase", "priority"),
            *("tenant", "user", "other_scheduler", "exact_gpus_held", "gpus_by_model"),
            *("ready", "min_member", "gpus", "gpus_held", "requested", "allocated", "pending"),
            *("created_at", "started_at", "ended_at", "wait_seconds", "message", "reasons", "retries", "max_retry"),
            *("time_limit", "idle_since", "expected_start"),
        )

    @cached_property
    def _limits(self) -> TimeLimits:
        return TimeLimits()

    @extend_schema_field(TimeLimitSerializer(allow_null=True))
    def get_time_limit(self, job: Job) -> Any:
        return (limit := self._limits.of(job)) and TimeLimitSerializer(limit).data

    def get_idle_since(self, job: Job) -> datetime | None:
        return idle_since(job)

    def get_wait_seconds(self, job: Job) -> float | None:
        return None if (wait := job.wait) is None else wait.total_seconds()


class ListedJobSerializer(JobSerializer):
    outcome = serializers.SerializerMethodField(help_text="How it ended. Null until then.")

    class Meta(JobSerializer.Meta):
        fields = (*JobSerializer.Meta.fields, "outcome")

    @extend_schema_field(OutcomeSerializer(allow_null=True))
    def get_outcome(self, job: Job) -> Any:
        return outcome_data(self.context["outcomes"].get(job.uid))


class JobDetailSerializer(JobSerializer):
    timeline = StateChangeSerializer(many=True)
    tasks = TaskSerializer(many=True)
    wait_seconds_by_reason = serializers.SerializerMethodField()
    outcome = serializers.SerializerMethodField(help_text="How it ended, or else what last interrupted it.")

    class Meta(JobSerializer.Meta):
        fields = (*JobSerializer.Meta.fields, "tasks", "timeline", "wait_seconds_by_reason", "outcome", "manifest")

    @extend_schema_field(OutcomeSerializer(allow_null=True))
    def get_outcome(self, job: Job) -> Any:
        actor = self.context.get("actor")
        return outcome_data(job_outcome(actor=actor, job=job)) if actor else None

    def get_wait_seconds_by_reason(self, job: Job) -> dict[str, float]:
        return seconds_waited(job.waits, timezone.now())


class PodSerializer(serializers.ModelSerializer[Pod]):
    exact_gpus = serializers.FloatField()

    class Meta:
        model = Pod
        fields = ("name", "task", "node", "phase", "reason", "gpus", "exact_gpus", "gpu_model")


class UserLoadSerializer(serializers.Serializer[Any]):
    user = serializers.CharField(help_text="Empty for work that names none.")
    jobs = serializers.IntegerField()
    running = serializers.IntegerField()
    waiting = serializers.IntegerField()
    gpus_pending = serializers.IntegerField(help_text="What the waiting ones ask for.")
    exact_gpus_held = serializers.FloatField(source="gpus_held")
    gpus_by_model = ExactGpusField(source="by_model")


class WorkFilters(Filters):
    """Of jobs, present or past."""

    state = serializers.ChoiceField(JobState.choices, required=False)
    namespace = optional_text("The namespace's name.")
    user = optional_text("Who submitted it, or `-` for work that names nobody.")
    mine = serializers.ChoiceField(["true", "false"], required=False, help_text="`true` is `user` with your own name.")


class JobFilters(WorkFilters):
    tenant = optional_text("The tenant's name.")
    queue = optional_text("A Queue's name, or a NamespaceQueue's `namespace/name`. It takes in those below it.")
    reason = optional_text("The code of the leading reason, or `-` for none.")
    search = optional_text("Part of `namespace/name`, or an owner's whole `Kind/name`.")
    finished = serializers.ChoiceField(["true", "false"], required=False, help_text="Whether it has ended.")
    labels = LabelsField()
    ordering = serializers.ChoiceField(JOB_ORDERINGS, required=False)


class JobChoice(Filters):
    kind = serializers.ChoiceField(JobKind.choices, required=False, help_text="If a Job and a PodGroup share the name.")


class SubmitOptions(Input):
    # Not a BooleanField, which takes a bare `?dry_run` for false and would submit the Job.
    dry_run = serializers.ChoiceField(["true", "false"], required=False, help_text="Check it, and store nothing.")


class Precondition(Input):
    uid = serializers.CharField(required=False, source="seen_uid", help_text="Refuse if the job's uid is another.")


class Rerun(Input):
    name = serializers.CharField(required=False, source="new_name", max_length=253, help_text="By default a free one.")
    uid = serializers.CharField(required=False, max_length=64, help_text="Picks among past jobs of that name.")


class Cancelling(Input):
    jobs = serializers.ListField(
        child=serializers.RegexField(r"^[^/]+/.+$", max_length=320, error_messages={"invalid": "Use namespace/name."}),
        required=False,
        max_length=MOST_CANCELLED,
        help_text="Each is `namespace/name`.",
    )
    uids = serializers.DictField(
        child=serializers.CharField(), required=False, help_text="Of some of `jobs`. One with another uid is refused."
    )
    labels = LabelsField()
    all = serializers.BooleanField(required=False, help_text="Every unfinished job.")
    namespace = optional_text("With `labels` or `all`.")
    mine = serializers.BooleanField(required=False, help_text="With `labels` or `all`, `false` takes others' jobs too.")
    dry_run = serializers.BooleanField(required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("jobs" in attrs) + ("labels" in attrs) + bool(attrs.get("all")) != 1:
            raise serializers.ValidationError("Give one of jobs, labels and all.")
        return attrs


class RefusalSerializer(serializers.Serializer[Any]):
    job = serializers.CharField()
    detail = serializers.CharField()


class CancellationSerializer(serializers.Serializer[Any]):
    cancelled = serializers.ListField(child=serializers.CharField())
    uids = serializers.DictField(child=serializers.CharField(), help_text="Of those that are cancelled.")
    titles = serializers.DictField(child=serializers.CharField(), help_text="Their `namespace/title`.")
    refused = RefusalSerializer(many=True)


_COMMAND = extend_schema(
    parameters=[Precondition], request=None, responses={200: JobDetailSerializer, 202: JobDetailSerializer}
)


def _filtered(actor: User, request: Request) -> QuerySet[Job]:
    filters = JobFilters.read(request.query_params)
    mine = filters.pop("mine", "") == "true"
    finished = {"true": True, "false": False}.get(filters.pop("finished", ""))
    jobs = list_jobs(actor=actor, finished=finished, **filters)
    return jobs.filter(user=actor.workload_name) if mine else jobs


class JobViewSet(Resource[Job]):
    parser_classes = MANIFEST_PARSERS
    queryset = Job.objects.none()
    serializer_class = ListedJobSerializer

    @extend_schema(parameters=[JobFilters])
    def list(self, request: Request) -> Response:
        """Lists Volcano Jobs and bare PodGroups, newest first."""
        jobs = self.paginate_queryset(_filtered(self.actor, request)) or ()
        outcomes = outcomes_of(actor=self.actor, jobs=(job for job in jobs if job.ended_at))
        return self.get_paginated_response(ListedJobSerializer(jobs, many=True, context={"outcomes": outcomes}).data)

    @extend_schema(parameters=[JobChoice], responses=JobDetailSerializer)
    def retrieve(self, request: Request, namespace: str, name: str) -> Response:
        """Reads a job, with its timeline and manifest."""
        job = get_job(actor=self.actor, namespace=namespace, name=name, **JobChoice.read(request.query_params))
        return Response(JobDetailSerializer(job, context={"actor": self.actor}).data)

    @extend_schema(
        parameters=[SubmitOptions],
        request=OpenApiTypes.OBJECT,
        responses={200: JobDetailSerializer, 201: JobDetailSerializer},
    )
    @takes_dry_run
    def create(self, request: Request) -> Response:
        """Submits one Volcano Job, as JSON or YAML. A dry run answers 200. `manifest` is whole, with its defaults."""
        dry_run = SubmitOptions.read(request.query_params.dict()).get("dry_run") == "true"
        made = submit_job(actor=self.actor, documents=request.data or None, dry_run=dry_run)
        return Response({**JobDetailSerializer(made.row).data, "manifest": made.manifest}, 200 if dry_run else 201)

    @_COMMAND
    def suspend(self, request: Request, namespace: str, name: str) -> Response:
        """Stops a job's pods until it is resumed. Answers 202 if its controller has not acted yet."""
        sent = suspend_job(actor=self.actor, namespace=namespace, name=name, **Precondition.read(request.query_params))
        return Response(JobDetailSerializer(sent.row, context={"actor": self.actor}).data, 200 if sent.done else 202)

    @_COMMAND
    def resume(self, request: Request, namespace: str, name: str) -> Response:
        """Puts a suspended job back in its queue. Answers 202 if its controller has not acted yet."""
        sent = resume_job(actor=self.actor, namespace=namespace, name=name, **Precondition.read(request.query_params))
        return Response(JobDetailSerializer(sent.row, context={"actor": self.actor}).data, 200 if sent.done else 202)

    @extend_schema(parameters=[Precondition])
    def destroy(self, request: Request, namespace: str, name: str) -> Response:
        """Deletes a Volcano Job and its pods."""
        delete_job(actor=self.actor, namespace=namespace, name=name, **Precondition.read(request.query_params))
        return Response(status=204)


class RerunViewSet(Resource[Job]):
    queryset = Job.objects.none()

    @extend_schema(
        parameters=[SubmitOptions], request=Rerun, responses={200: JobDetailSerializer, 201: JobDetailSerializer}
    )
    @takes_dry_run
    def rerun(self, request: Request, namespace: str, name: str) -> Response:
        """Submits the manifest of a job again, as yours. For a deleted job it is that of the last of its name."""
        dry_run = SubmitOptions.read(request.query_params.dict()).get("dry_run") == "true"
        made = rerun_job(actor=self.actor, namespace=namespace, name=name, dry_run=dry_run, **Rerun.read(request.data))
        return Response({**JobDetailSerializer(made.row).data, "manifest": made.manifest}, 200 if dry_run else 201)


class CancelViewSet(Resource[Job]):
    queryset = Job.objects.none()

    @extend_schema(parameters=[SubmitOptions], request=Cancelling, responses=CancellationSerializer)
    @takes_dry_run
    def cancel(self, request: Request) -> Response:
        """Cancels jobs. `labels` and `all` take only your own, unless `mine` is false."""
        given, options = Cancelling.read(request.data), SubmitOptions.read(request.query_params.dict())
        if "jobs" in given:
            jobs = {key: given.get("uids", {}).get(key, "") for key in given["jobs"]}
        else:
            found = list_jobs(actor=self.actor, namespace=given.get("namespace", ""), labels=given.get("labels"))
            jobs = unfinished_among(actor=self.actor, jobs=found, mine=given.get("mine", True))
        done = cancel_jobs(
            actor=self.actor, jobs=jobs, dry_run=given.get("dry_run") or options.get("dry_run") == "true"
        )
        uids = {str(job): job.uid for job in done.cancelled}
        refused = [{"job": key, "detail": why} for key, why in done.refused.items()]
        titles = {str(job): f"{job.namespace}/{job.title}" for job in done.cancelled}
        return Response({"cancelled": list(uids), "uids": uids, "titles": titles, "refused": refused})


class ExtensionViewSet(Resource[Job]):
    queryset = Job.objects.none()
    serializer_class = ExtendedSerializer

    @extend_schema(parameters=[Precondition], request=Extension, responses=ExtendedSerializer)
    def extend(self, request: Request, namespace: str, name: str) -> Response:
        """Puts off the end that a job's time limit sets. For admins."""
        given = Extension.read(request.data) | Precondition.read(request.query_params)
        return Response({"extension_seconds": extend_job(actor=self.actor, namespace=namespace, name=name, **given)})


class JobUserViewSet(Resource[Job]):
    queryset = Job.objects.none()
    serializer_class = UserLoadSerializer

    @extend_schema(parameters=[JobFilters], operation_id="jobs_by_user")
    def list(self, request: Request) -> Response:
        """Sums the jobs that match by user, those who hold the most GPUs first."""
        return self.page_of(load_by_user(_filtered(self.actor, request)))


class PodViewSet(Resource[Pod]):
    queryset = Pod.objects.none()
    serializer_class = PodSerializer

    @extend_schema(parameters=[JobChoice])
    def list(self, request: Request, namespace: str, name: str) -> Response:
        """Lists a job's pods."""
        job = get_job(actor=self.actor, namespace=namespace, name=name, **JobChoice.read(request.query_params))
        return self.page_of(job_pods(actor=self.actor, job=job))
