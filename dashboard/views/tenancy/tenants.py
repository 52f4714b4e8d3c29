"""The list of tenants, and an admin's changes to them."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import JobState
from controlplane.db.tenants.models import MemberRole, RequestState, Tenant
from controlplane.selectors.overview import promised
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.sharing.standing import QueueShare, default_quota, gpu_of
from controlplane.selectors.tenants import get_tenant, list_members, list_quota_requests, list_tenants
from controlplane.selectors.workloads.jobs import list_jobs
from controlplane.services.permissions import require_admin
from controlplane.services.tenancy import tenants as services
from controlplane.services.tenancy.members import invite_member
from dashboard.forms.filters import TenantFilters
from dashboard.forms.tenants import OnboardForm, TenantForm
from dashboard.pages import (
    PAGE_SIZE,
    PageRequest,
    announcing_refusal,
    or_404,
    posted,
    render_live,
    render_page,
)
from dashboard.panels.queue_tree import extent_of
from dashboard.panels.standing import QuotaMeter, meter
from dashboard.panels.what_if import asking_first, confirmed, is_trial, try_form
from dashboard.views.tenancy.members import invitation_link


@dataclass(frozen=True, slots=True)
class TenantRow:
    tenant: Tenant
    #: The GPUs of its default quota.
    meter: QuotaMeter | None
    running: int
    waiting: int
    members: int
    #: The key of a pending request.
    request: int | None


@require_safe
def tenant_list(request: PageRequest) -> HttpResponse:
    filters = TenantFilters(request.GET)
    tenants = list_tenants(actor=request.user, search=filters.value("q"))
    page = Paginator(tenants.none() if filters.errors else tenants, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"filters": filters, "page": page, "rows": _rows(request.user, list(page))}
    return render_live(request, "tenants/list.html", "tenants/table.html", context)


@never_cache
def onboard(request: PageRequest) -> HttpResponse:
    actor = request.user
    require_admin(actor, "onboard a team")
    queues = list(list_queues(actor=actor))
    form = OnboardForm(posted(request), queues=queues)

    def save() -> Tenant:
        name = form.cleaned_data["name"]
        return services.create_tenant(actor=actor, name=name, settings=form.settings(), quota=form.quota())

    if is_trial(request):
        return try_form(request, form, save)
    if form.is_valid():
        with form.showing_refusal():
            tenant = confirmed(request, save)
            _, secret = invite_member(actor=actor, tenant=tenant.name, role=MemberRole.OWNER, note="The first owner")
            context = {"tenant": tenant, "link": invitation_link(request, secret)}
            return render_page(request, "tenants/onboarded.html", context)
    return render_page(request, "tenants/onboard.html", {"form": form, "cluster": promised(actor, queues)})


@or_404
def edit_tenant(request: PageRequest, tenant: str) -> HttpResponse:
    actor = request.user
    team = get_tenant(actor=actor, name=tenant)
    require_admin(actor, "change tenants")
    form = TenantForm(posted(request), tenant=team)

    def save() -> Tenant:
        seen = form.cleaned_data["seen_version"]
        return services.update_tenant(actor=actor, name=tenant, settings=form.settings(), seen_version=seen)

    if is_trial(request):
        return try_form(request, form, save)
    if form.is_valid():
        with form.showing_refusal():
            team = confirmed(request, save)
            messages.success(request, f"Tenant {team.title} is saved.")
            return redirect("tenant", tenant)
        if form.stale:
            form = form.rebased(partial(TenantForm, tenant=get_tenant(actor=actor, name=tenant)))
    return render_page(request, "tenants/edit.html", {"tenant": team, "form": form})


@or_404
@asking_first("Delete tenant", "keep_queues")
def delete_tenant(request: PageRequest, tenant: str) -> HttpResponse:
    team = get_tenant(actor=request.user, name=tenant)
    require_admin(request.user, "delete tenants")
    if request.method != "POST":
        return render_page(request, "tenants/delete.html", {"tenant": team})
    with announcing_refusal(request):
        keep = "keep_queues" in request.POST
        confirmed(request, lambda: services.delete_tenant(actor=request.user, name=tenant, keep_queues=keep))
        messages.success(request, f"Tenant {team.title} is deleted.")
        return redirect("tenants")
    return redirect("tenant", tenant)


def _rows(actor: User, tenants: list[Tenant]) -> list[TenantRow]:
    """The bars share a scale."""
    names = [tenant.name for tenant in tenants]
    defaults = {quota.name: each.name for each in tenants if (quota := default_quota(each.quotas.all()))}
    queues = {defaults[each.key]: each for each in list_queues(actor=actor).filter(key__in=defaults)}
    scale = max((extent_of(QueueShare.of(queue, gpu_of(queue))) for queue in queues.values()), default=0)
    meters = {name: meter(queue, gpu_of(queue), scale) for name, queue in queues.items()}
    states = list_jobs(actor=actor).filter(tenant__in=names).order_by().values_list("tenant", "state")
    jobs = Counter({(name, state): count for name, state, count in states.annotate(Count("key"))})
    members = dict(list_members(actor=actor).order_by().values_list("tenant").annotate(Count("pk")))
    asking = dict(list_quota_requests(actor=actor, state=RequestState.PENDING).values_list("quota__tenant", "pk"))
    return [
        TenantRow(
            tenant=each,
            meter=meters.get(each.name),
            running=jobs[each.name, JobState.RUNNING],
            waiting=jobs[each.name, JobState.WAITING],
            members=members.get(each.pk, 0),
            request=asking.get(each.pk),
        )
        for each in tenants
    ]
