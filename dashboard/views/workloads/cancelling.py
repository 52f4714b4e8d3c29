"""Cancelling jobs. The confirmation carries the very jobs that it names, each with its uid."""

from itertools import islice

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect

from controlplane.selectors.workloads.jobs import in_group
from controlplane.services.workloads.cancelling import MOST_CANCELLED, cancel_jobs, unfinished_among
from controlplane.services.workloads.jobs import may_submit
from dashboard.forms.filters import JobFilters
from dashboard.pages import PageRequest, announcing_refusal, render_page
from dashboard.templatetags.pumice import job_url
from dashboard.views.workloads.jobs import filtered_jobs
from scheduler.reasons.base import counted

_MOST_REFUSALS_TOLD = 5


def cancel(request: PageRequest) -> HttpResponse:
    actor, asked = request.user, request.GET
    if not may_submit(actor):
        raise PermissionDenied
    if request.method == "POST":
        return _carry_out(request)
    if "all" in asked:
        filters = JobFilters(asked)
        found = in_group(filtered_jobs(actor, filters), filters.value("state"))
        chosen = {} if filters.errors else unfinished_among(actor=actor, jobs=found, mine="everyone" not in asked)
    else:
        chosen = _read(asked.getlist("job"))
    trial = cancel_jobs(actor=actor, jobs=dict(islice(chosen.items(), MOST_CANCELLED)), dry_run=True)
    context = {
        "trial": trial,
        "are_more": len(chosen) > MOST_CANCELLED,
        "only_mine": "all" in asked and "everyone" not in asked,
        "deleted": list(dict.fromkeys(job.label for job in trial.cancelled if job.is_operated)),
        "any_stay": not all(job.is_operated for job in trial.cancelled),
        "others": sum(job.user != actor.workload_name for job in trial.cancelled),
    }
    return render_page(request, "jobs/cancel.html", context)


def _carry_out(request: PageRequest) -> HttpResponse:
    chosen = _read(request.POST.getlist("job"))
    with announcing_refusal(request):
        done = cancel_jobs(actor=request.user, jobs=chosen)
        if done.cancelled:
            what = f"{done.cancelled[0].label} is" if len(done.cancelled) == 1 else f"{len(done.cancelled)} jobs are"
            messages.success(request, f"{what} cancelled.")
        for key, why in islice(done.refused.items(), _MOST_REFUSALS_TOLD):
            messages.error(request, f"{key} was not cancelled. {why}")
        if (more := len(done.refused) - _MOST_REFUSALS_TOLD) > 0:
            messages.error(request, f"Also not cancelled: {counted(more, 'more job')}.")
        if len(chosen) == len(done.cancelled) == 1 and not done.cancelled[0].is_operated:
            return redirect(job_url(done.cancelled[0]))
        if done.cancelled and all(job.user == request.user.workload_name for job in done.cancelled):
            return redirect("my-jobs")
    return redirect("jobs")


def _read(values: list[str]) -> dict[str, str]:
    """Each is `namespace/name`, then a space and the uid."""
    return {key: uid for key, _, uid in (each.replace("\0", "")[:400].partition(" ") for each in values)}
