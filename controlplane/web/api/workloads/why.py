"""`/api/v1/jobs/{namespace}/{name}/why/`, and its remedies."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.answers.encoding import PERIOD_S
from controlplane.answers.questions import THOROUGH_S, WITHIN_S
from controlplane.db.mirror.models import Job
from controlplane.offline.answer import NotYet, Why, why_as_json
from controlplane.selectors.overview import scheduler_health
from controlplane.selectors.workloads.jobs import get_job, list_jobs
from controlplane.selectors.workloads.records import job_outcome, latest_past_job, lives_of
from controlplane.selectors.workloads.why import grounded_why, why_and_when, why_gone
from controlplane.services.remedies import apply_remedy
from controlplane.services.tenancy.deciding import MAX_TEXT
from controlplane.web.api.base import Input, Resource
from controlplane.web.api.tenancy.confirming import Confirmation, confirmable
from controlplane.web.api.workloads.answers import AppliedSerializer, WhySerializer
from controlplane.web.api.workloads.jobs import JobChoice, outcome_data
from scheduler.explain.answers import ExpectedStart
from scheduler.manifests.codec import plain

T = TypeVar("T")

_LOOK_EVERY_S = 0.25
#: Requests that may wait for the next snapshot at once. Each holds a thread of the web server.
_waiting = threading.BoundedSemaphore(2)


class WhyOptions(JobChoice):
    remedies = serializers.ChoiceField(["true", "false"], required=False, help_text="`false` leaves them out.")
    expected_start = serializers.ChoiceField(["true", "false"], required=False, help_text="`false` leaves it out.")
    within = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=int(THOROUGH_S),
        help_text="On a long line, for how many seconds to look for more remedies. The default is under 1.",
    )


class RemedyOptions(JobChoice, Confirmation):
    pass


class RemedyChoice(Input):
    remedy = serializers.CharField(max_length=64, help_text="The `id` of one of the job's remedies.")
    reason = serializers.CharField(
        required=False, allow_blank=True, max_length=MAX_TEXT, help_text="For a quota request."
    )


class WhyViewSet(Resource[Job]):
    queryset = Job.objects.none()

    @extend_schema(parameters=[WhyOptions], responses=WhySerializer)
    def retrieve(self, request: Request, namespace: str, name: str) -> Response:
        """Says why a job waits, what would start it, and when it is expected to start; or else how it ended."""
        options = WhyOptions.read(request.query_params)
        try:
            job = self._job(namespace, name, kind := options.get("kind", ""))
        except Job.DoesNotExist:
            if not (record := latest_past_job(actor=self.actor, namespace=namespace, name=name, kind=kind)):
                raise
            (life,) = lives_of(actor=self.actor, records=[record])
            return Response(why_as_json(why_gone(record), None) | {"outcome": outcome_data(life.outcome)})
        remedies, within = options.get("remedies") != "false", options.get("within", WITHIN_S)

        def ask() -> tuple[Why, ExpectedStart | None]:
            if options.get("expected_start") == "false":
                return grounded_why(actor=self.actor, job=job, remedies=remedies, within=within).why, None
            return why_and_when(actor=self.actor, job=job, remedies=remedies, within=within)

        answer = why_as_json(*self._patiently(ask))
        return Response(answer | {"outcome": outcome_data(job_outcome(actor=self.actor, job=job))})

    @extend_schema(parameters=[JobChoice], request=RemedyChoice, responses=AppliedSerializer)
    @confirmable
    def apply(self, request: Request, namespace: str, name: str, confirm: str) -> Response:
        """Verifies a remedy again, then applies it or sends it as a quota request. 409 if it no longer holds."""
        job = self._job(namespace, name, RemedyOptions.read(request.query_params).get("kind", ""))
        chosen = RemedyChoice.read(request.data)
        done = apply_remedy(
            actor=self.actor, namespace=namespace, name=job.name, kind=job.kind, confirm=confirm, **chosen
        )
        requests = [each.pk for each in done.requests]
        return Response({"message": done.message, "remedy": plain(done.remedy), "quota_requests": requests})

    def _job(self, namespace: str, name: str, kind: str) -> Job:
        """Also by the name of the pod or the workload for which its PodGroup was made."""
        try:
            return get_job(actor=self.actor, namespace=namespace, name=name, kind=kind)
        except Job.DoesNotExist:
            if not (job := list_jobs(actor=self.actor, namespace=namespace).filter(known_as=name).first()):
                raise
            return get_job(actor=self.actor, namespace=namespace, name=job.name, kind=job.kind)

    def _patiently(self, ask: Callable[[], T]) -> T:
        """A script that asks right after it has submitted a job gets the next snapshot's answer."""
        deadline = time.monotonic() + PERIOD_S + 2
        while True:
            try:
                return ask()
            except NotYet:
                health = scheduler_health(actor=self.actor)
                if time.monotonic() > deadline or not health or health.stale or not _waiting.acquire(blocking=False):
                    raise
            time.sleep(_LOOK_EVERY_S)
            _waiting.release()
