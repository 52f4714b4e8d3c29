"""Asking for more quota, and deciding on it."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Case, Count, When
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect

from controlplane.db.tenants.models import RequestState
from controlplane.selectors.scope import matching, sees_all
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.sharing.standing import enough_for, gpu_of, held_by
from controlplane.selectors.tenants import get_quota, get_quota_request, list_quota_requests, list_tenants
from controlplane.selectors.workloads.jobs import list_jobs
from controlplane.services.permissions import may_own, require_admin, require_owner
from controlplane.services.sharing.previews import Preview
from controlplane.services.tenancy import quota_requests as services
from controlplane.services.what_if import try_changes
from dashboard.forms.base import on_top_of
from dashboard.forms.filters import RequestFilters
from dashboard.forms.tenants import AskForm, DecisionForm
from dashboard.pages import (
    PAGE_SIZE,
    PageRequest,
    announcing_refusal,
    is_poll,
    or_404,
    posted,
    render_live,
    render_page,
    render_part,
)
from dashboard.panels.bars import Bar, stacked_bar
from dashboard.panels.standing import asks, meter
from dashboard.panels.what_if import confirmed, context_of, is_trial, show_trial
from scheduler.explain.answers import Promises

_PENDING_FIRST = Case(When(state=RequestState.PENDING, then=0), default=1)


@require_safe
def request_list(request: PageRequest) -> HttpResponse:
    actor, filters = request.user, RequestFilters(request.GET)
    if not is_poll(request):
        filters.offer("tenant", list_tenants(actor=actor).values_list("name", flat=True))
    found, chosen = list_quota_requests(actor=actor, tenant=filters.value("tenant")), filters.value("state")
    counts = dict(found.order_by().values_list("state").annotate(Count("pk")))
    shown = found.none() if filters.errors else matching(found, state=chosen).order_by(_PENDING_FIRST, "-pk")
    page = Paginator(shown, PAGE_SIZE).get_page(request.GET.get("page"))
    queues = list_queues(actor=actor).in_bulk({each.quota.name for each in page})
    tabs = [(state, label, counts.get(state, 0)) for state, label in RequestState.choices]
    context = {
        "filters": filters,
        "chosen": chosen or None,
        "tabs": [(None, "All", sum(counts.values())), *tabs],
        "page": page,
        "rows": [(each, asks(each, queues.get(each.quota.name))) for each in page],
    }
    return render_live(request, "requests/list.html", "requests/table.html", context)


@or_404
def ask(request: PageRequest, name: str) -> HttpResponse:
    actor = request.user
    quota = get_quota(actor=actor, name=name)
    require_owner(actor, quota.tenant, "ask for quota")
    pending = list_quota_requests(actor=actor, quota=name, state=RequestState.PENDING).first()
    if pending and request.method != "POST":
        messages.warning(request, "This request is still pending. Withdraw it to ask for something else.")
        return redirect("request", pending.pk)
    enough = enough_for(held_by(list_jobs(actor=actor), quota), quota.queue) if quota.queue else {}
    form = AskForm(posted(request), queue=quota.queue, enough=enough)
    if is_trial(request):
        form.fields["reason"].required = False

        def as_if_approved() -> Preview:
            return Preview(try_changes(actor=actor, queues={name: on_top_of(quota.queue, form.limits())}))

        return show_trial(request, form, as_if_approved)
    if form.is_valid():
        with form.showing_refusal():
            asked = services.ask_for_quota(actor=actor, quota=name, reason=form.cleaned_data["reason"], **form.limits())
            messages.success(request, "Your request is sent.")
            return redirect("request", asked.pk)
    context = {"tenant": quota.tenant, "quota": quota, "form": form, "enough": enough}
    return render_page(request, "requests/ask.html", context)


@or_404
def request_detail(request: PageRequest, pk: int) -> HttpResponse:
    actor, form = request.user, DecisionForm(posted(request))
    asked = get_quota_request(actor=actor, pk=pk)
    if is_trial(request):
        found = context_of(lambda: services.preview_approval(actor=actor, pk=pk))
        coverage = [(each, _coverage_bar(each)) for each in found["effects"].coverage] if found.get("effects") else []
        return render_part(request, "requests/effect.html", found | {"coverage": coverage})
    if form.is_bound:
        require_admin(actor, "decide on quota requests")
    if form.is_valid():
        decide = services.approve_request if form.cleaned_data["decision"] == "approve" else services.decline_request
        with form.showing_refusal():
            asked = confirmed(request, lambda: decide(actor=actor, pk=pk, note=form.cleaned_data["note"]))
            messages.success(request, f"The request of {asked.tenant.title} is {asked.state}.")
            return redirect("request", pk)
        asked = get_quota_request(actor=actor, pk=pk)
    queue, pending = asked.quota.queue, asked.state == RequestState.PENDING
    if is_poll(request) and not pending:
        # The heading and the decision's form change too, and lie outside the polled part.
        return HttpResponseClientRedirect(request.path)
    context: dict[str, Any] = {
        "asked": asked,
        "tenant": asked.tenant,
        "pending": pending,
        "asks": asks(asked, queue),
        "meter": queue and meter(queue, gpu_of(queue)),
        "may_own": may_own(actor, asked.tenant),
        "tries": queue and (sees_all(actor) or may_own(actor, asked.tenant)),
        "form": form,
    }
    if not pending:
        return render_page(request, "requests/detail.html", context)
    return render_live(request, "requests/detail.html", "requests/asked.html", context)


@require_POST
@or_404
def withdraw(request: PageRequest, pk: int) -> HttpResponse:
    get_quota_request(actor=request.user, pk=pk)
    with announcing_refusal(request):
        services.withdraw_request(actor=request.user, pk=pk)
        messages.success(request, "The request is withdrawn.")
    return redirect("request", pk)


def _coverage_bar(cover: Promises) -> Bar:
    kept = min(cover.deserved_before, cover.deserved_after)
    return stacked_bar(
        {"allocated": kept, "needs": cover.deserved_after - kept},
        scale=max(cover.total, cover.deserved_after, cover.guaranteed_after),
        ticks={"guarantee": cover.guaranteed_after, "limit": cover.total},
        label=str(cover),
    )
