"""The parts of a job's page that ask the engine, and the click that applies a remedy."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import BROKEN, STARTING, Job, JobState
from controlplane.offline.answer import NoAnswer, NotYet, Why
from controlplane.selectors.gpu_models import cluster_models
from controlplane.selectors.workloads.jobs import get_job
from controlplane.selectors.workloads.why import is_admitted, job_expected_start, lacks_room, standing_reasons, why_job
from controlplane.services import remedies
from dashboard.pages import PageRequest, announcing_refusal, or_404, posted_confirmation, render_part
from dashboard.panels.answers import choices, forecast, verdict_on
from dashboard.panels.gpu_models import with_model_names
from dashboard.panels.what_if import asking_first
from dashboard.panels.why import explain, stage_track
from dashboard.templatetags.pumice import job_url
from scheduler.manifests.meta import Json


def why_context(request: PageRequest, job: Job) -> dict[str, Any]:
    """The page comes with the stored reasons, and asks for the rest. A browser without scripts asks for `?answer`."""
    context = _reasons_context(request.user, job, job.reasons)
    if context["asks_engine"] and "answer" in request.GET and not request.htmx:
        try:
            context |= _answer_context(request.user, job, why_job(actor=request.user, job=job))
            context["forecast"] = forecast(job_expected_start(actor=request.user, job=job))
        except NoAnswer as error:
            context["no_answer"] = str(error)
    return context


def job_part(request: PageRequest, job: Job, part: str) -> HttpResponse:
    actor, template = request.user, "why/start.html" if part == "start" else "why/panel.html"
    try:
        if part == "start":
            context: dict[str, Any] = {"forecast": forecast(job_expected_start(actor=actor, job=job))}
        else:
            context = _answer_context(actor, job, why_job(actor=actor, job=job))
    except NoAnswer as error:
        if request.headers.get("Pumice-Version") and not isinstance(error, NotYet):
            # What the page has is better than nothing, and says how old it is.
            return render_part(request, None, {})
        context = _reasons_context(actor, job, job.reasons) | {"no_answer": str(error)}
    return render_part(request, template, context, answered="no_answer" not in context)


@require_POST
@or_404
@asking_first("Apply remedy", "remedy", back="job")
def apply_remedy(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    actor, remedy = request.user, request.POST.get("remedy", "")
    job = get_job(actor=actor, namespace=namespace, name=name, kind=request.GET.get("kind", ""))
    with announcing_refusal(request):
        try:
            applied = remedies.apply_remedy(
                actor=actor,
                namespace=namespace,
                name=name,
                kind=job.kind,
                remedy=remedy,
                confirm=posted_confirmation(request),
            )
            said = with_model_names(applied.message, cluster_models)
            messages.success(request, said + " This page follows in a few seconds." * (not applied.requests))
        except NoAnswer as error:
            messages.error(request, f"Nothing was changed. {error}")
    return redirect(job_url(job))


def _reasons_context(actor: User, job: Job, reasons: Sequence[Json]) -> dict[str, Any]:
    broken = any(each["code"] in BROKEN for each in reasons)
    stuck_pods = None if broken else next((each["details"] for each in reasons if each["stage"] == "pods"), None)
    waits = job.state == JobState.WAITING and job.reason_code != STARTING
    return {
        "job": job,
        "kind_query": urlencode({"kind": job.kind}),
        "asks_engine": waits and not (job.other_scheduler or stuck_pods or broken),
        "verdict": verdict_on(job, reasons),
        "track": stage_track(reasons, admitted=is_admitted(actor=actor, job=job)),
        "explanations": [explain(reason) for reason in reasons],
        "mixed": len({each["permanent"] for each in reasons}) > 1,
        "lacks_room": lacks_room(job),
        "stuck_pods": stuck_pods,
        "broken": broken,
    }


def _answer_context(actor: User, job: Job, why: Why) -> dict[str, Any]:
    starts, reasons = standing_reasons(job, why)
    context = _reasons_context(actor, job, reasons)
    verdict = verdict_on(job, reasons, starts=starts)
    return context | {"answer": why, "verdict": verdict, "choices": choices(actor, why)}
