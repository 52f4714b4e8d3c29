"""Submitting, suspending, resuming and deleting jobs."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from controlplane.db.mirror.models import Job
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.sharing.standing import limits_exceeded
from controlplane.selectors.workloads.jobs import get_job
from controlplane.selectors.workloads.places import places_for
from controlplane.selectors.workloads.time_limits import TimeLimits
from controlplane.services.permissions import require_tenant_member
from controlplane.services.workloads import jobs as services
from controlplane.services.workloads import time_limits
from dashboard.forms.jobs import ExtensionForm, JobTabs
from dashboard.pages import PageRequest, announce_command, announcing_refusal, or_404, posted, posted_uid, render_page
from dashboard.panels.what_if import effects_of


def submit_job(request: PageRequest) -> HttpResponse:
    actor, as_yaml = request.user, request.GET.get("as") == "yaml"
    if not services.may_submit(actor):
        raise PermissionDenied
    places = places_for(actor, request.GET.get("tenant", ""))
    tabs = JobTabs(posted(request), on_yaml=as_yaml, places=places)
    form, dry_run = tabs.form, "dry_run" in request.POST
    context: dict[str, Any] = {"form": form, "tabs": tabs, "as_yaml": as_yaml}
    if form.is_valid():
        with form.showing_refusal():
            made = form.submit(actor, dry_run=dry_run)
            if not dry_run:
                messages.success(request, f"Job {made.row.name} is submitted to queue {made.row.queue}.")
                return redirect("job", made.row.namespace, made.row.name)
            queue = list_queues(actor=actor).filter(key=made.row.queue).first()
            context |= {"trial": made, "exceeded": queue and limits_exceeded(made.row, queue)}
            context |= effects_of(actor, job=form.documents(), namespace=places.namespace)
    return render_page(request, "jobs/submit.html", context)


@require_POST
def suspend_job(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    with announcing_refusal(request):
        sent = services.suspend_job(actor=request.user, namespace=namespace, name=name, seen_uid=posted_uid(request))
        announce_command(request, sent.done, sent.row.label, "suspended")
        name = _address_of(sent.row)
    return redirect("job", namespace, name)


@require_POST
def resume_job(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    with announcing_refusal(request):
        sent = services.resume_job(actor=request.user, namespace=namespace, name=name, seen_uid=posted_uid(request))
        announce_command(request, sent.done, sent.row.label, "resumed")
        name = _address_of(sent.row)
    return redirect("job", namespace, name)


def _address_of(row: Job) -> str:
    """A replica's group may go with its pods."""
    return row.owner_name if row.is_replica else row.name


@or_404
def extend_job(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    actor, form = request.user, ExtensionForm(posted(request))
    with announcing_refusal(request):
        job = time_limits.extendable_job(actor=actor, namespace=namespace, name=name)
        if form.is_valid():
            by = form.cleaned_data["by"]
            with form.showing_refusal():
                time_limits.extend_job(actor=actor, namespace=namespace, name=name, by=by, seen_uid=posted_uid(request))
                messages.success(request, f"The time limit of {job.title} is extended by {by}.")
                return redirect("job", namespace, name)
        context = {"job": job, "form": form, "limit": TimeLimits().of(job), "uid": posted_uid(request) or job.uid}
        return render_page(request, "jobs/extend.html", context)
    return redirect("job", namespace, name)


@or_404
def delete_job(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    require_tenant_member(request.user, namespace, "delete jobs")
    if request.method == "POST":
        with announcing_refusal(request):
            services.delete_job(actor=request.user, namespace=namespace, name=name, seen_uid=posted_uid(request))
            messages.success(request, f"Job {name} is deleted.")
            return redirect("jobs")
        return redirect("job", namespace, name)
    job = get_job(actor=request.user, namespace=namespace, name=name, kind="Job")
    return render_page(request, "jobs/delete.html", {"job": job})
