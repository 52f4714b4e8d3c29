"""The table of jobs, and one job."""

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import STARTING, Job, JobState
from controlplane.selectors.hardware.topology import spans
from controlplane.selectors.scope import UNSET
from controlplane.selectors.workloads.events import job_events
from controlplane.selectors.workloads.history import changes_of, waits_of
from controlplane.selectors.workloads.jobs import (
    STUCK,
    get_job,
    group_counts,
    in_group,
    job_facets,
    job_placement,
    job_pods,
    list_jobs,
)
from controlplane.selectors.workloads.records import job_life, latest_past_job, outcomes_of
from controlplane.selectors.workloads.time_limits import TimeLimits, idle_since
from controlplane.selectors.workloads.users import load_by_user
from controlplane.services.workloads.jobs import is_suspendable, may_submit
from dashboard.forms.filters import JobFilters
from dashboard.pages import PAGE_SIZE, PageRequest, is_poll, render_live, render_part
from dashboard.panels.drains import HeroPanel
from dashboard.views.workloads.past_jobs import render_record
from dashboard.views.workloads.why import job_part, why_context
from scheduler.reasons.base import scarcest_first

_MOST_USERS = 8
_LIVE = (JobState.WAITING, JobState.RUNNING, JobState.RESTARTING)
#: The first are always offered; the others only while some job is in them.
_MAIN_TABS = {"": "All", JobState.WAITING.value: "Waiting", STUCK: "Can never run", JobState.RUNNING.value: "Running"}
_TABS = _MAIN_TABS | {state.value: state.label for state in JobState}


def filtered_jobs(actor: User, filters: JobFilters) -> QuerySet[Job]:
    """In every state."""
    return list_jobs(
        actor=actor,
        search=filters.value("q"),
        tenant=filters.value("tenant"),
        queue=filters.value("queue"),
        namespace=filters.value("namespace"),
        user=filters.value("user"),
        reason=filters.value("reason"),
        ordering=filters.ordering,
    )


@require_safe
def job_list(request: PageRequest, only_mine: bool = False) -> HttpResponse:
    filters, mine = JobFilters(request.GET), request.user.workload_name
    jobs = filtered_jobs(request.user, filters)
    if only_mine:
        jobs = jobs.filter(user=mine)
        del filters.fields["user"]
    if not is_poll(request):
        facets = job_facets(actor=request.user)
        filters.offer("tenant", facets.tenants)
        filters.offer("queue", facets.queues)
        filters.offer("namespace", facets.namespaces)
        own = (mine, f"{mine} (you)")
        if not only_mine:
            filters.offer("user", [own, *(each for each in facets.users if each != mine), (UNSET, "No user")])
        filters.offer("reason", [*facets.reasons, (UNSET, "No reason given")])
    counts, chosen = group_counts(jobs), filters.value("state")
    tabs = [
        {"group": group or None, "label": label, "count": counts[group or "all"], "chosen": group == chosen}
        for group, label in _TABS.items()
        if group in _MAIN_TABS or group == chosen or counts[group]
    ]
    shown = jobs.none() if filters.errors else in_group(jobs, chosen)
    pages = Paginator(shown, PAGE_SIZE)
    pages.count = 0 if filters.errors else counts[chosen or "all"]
    page = pages.get_page(request.GET.get("page"))
    users, limits = load_by_user(shown.filter(state__in=_LIVE)), TimeLimits()
    outcomes = outcomes_of(actor=request.user, jobs=page)
    context = {
        "only_mine": only_mine,
        "may_cancel": may_submit(request.user) and any(job.is_cancellable for job in page),
        "filters": filters,
        "tabs": tabs,
        "page": page,
        "rows": (rows := [(job, limits.of(job), outcomes.get(job.uid)) for job in page]),
        "has_limits": any(limit for _, limit, _ in rows),
        "all_wait": chosen == JobState.WAITING,
        "users": users[:_MOST_USERS] if any(each.user for each in users) and not only_mine else [],
        "more_users": len(users[_MOST_USERS:]),
        "unset": UNSET,
    }
    return render_live(request, "jobs/list.html", "jobs/table.html", context)


@require_safe
def job_detail(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    actor, part = request.user, request.GET.get("part") if request.htmx else None
    try:
        job = get_job(actor=actor, namespace=namespace, name=name, kind=(kind := request.GET.get("kind", "")))
    except Job.DoesNotExist:
        if part:
            return render_part(request, None, {})
        if record := latest_past_job(actor=actor, namespace=namespace, name=name, kind=kind):
            return render_record(request, record)
        # Still live, so that a job that was only just submitted appears here.
        return render_live(request, "jobs/job.html", "jobs/gone.html", {"namespace": namespace, "name": name}, 404)
    if part:
        return job_part(request, job, part)
    pods = Paginator(job_pods(actor=actor, job=job), PAGE_SIZE).get_page(request.GET.get("page"))
    placement = job_placement(actor=actor, job=job)
    life = job_life(actor=actor, job=job)
    failed = job_pods(actor=actor, job=job).filter(name=life.outcome and life.outcome.pod, phase="Failed")
    context = why_context(request, job) | {
        "life": life,
        "pod_is_there": bool(life.outcome and life.outcome.log) and failed.exists(),
        "name": job.title,
        "requested": [(each, job.requested[each]) for each in sorted(job.requested, key=scarcest_first)],
        "limit": TimeLimits().of(job),
        "idle_since": idle_since(job),
        "hero": HeroPanel.of(job),
        "timeline": changes_of(job),
        "waits": waits_of(job),
        "placement": placement[:PAGE_SIZE],
        "spans": spans(actor=actor, nodes=[place.node for place in placement]),
        "more_nodes": len(placement[PAGE_SIZE:]),
        "page": pods,
        "events": job_events(actor=actor, job=job),
        "starting": job.reason_code == STARTING,
        "suspendable": is_suspendable(job),
    }
    return render_live(request, "jobs/job.html", "jobs/detail.html", context)
