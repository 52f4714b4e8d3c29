"""An admin's changes to a tenant's quotas."""

from functools import partial

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from controlplane.db.tenants.models import Quota
from controlplane.selectors.overview import promised
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.tenants import get_quota, get_tenant
from controlplane.services.permissions import require_admin
from controlplane.services.tenancy import quotas as services
from dashboard.forms.tenants import QuotaForm
from dashboard.pages import PageRequest, announcing_refusal, confirm, or_404, posted, render_page
from dashboard.panels.what_if import asking_first, confirmed, is_trial, try_form


@or_404
def new_quota(request: PageRequest, tenant: str) -> HttpResponse:
    actor = request.user
    team = get_tenant(actor=actor, name=tenant)
    require_admin(actor, "change quotas")
    queues = list(list_queues(actor=actor))
    form = QuotaForm(posted(request), queues=queues)

    def save() -> Quota:
        given = {field: form.cleaned_data[field] for field in ("name", "is_default")}
        return services.create_quota(actor=actor, tenant=tenant, settings=form.quota(), **given)

    if is_trial(request):
        return try_form(request, form, save)
    if form.is_valid():
        with form.showing_refusal():
            messages.success(request, f"Quota {confirmed(request, save).name} is added.")
            return redirect("tenant", tenant)
    context = {"tenant": team, "form": form, "cluster": promised(actor, queues)}
    return render_page(request, "tenants/quota_form.html", context)


@or_404
def edit_quota(request: PageRequest, name: str) -> HttpResponse:
    actor = request.user
    quota = get_quota(actor=actor, name=name)
    require_admin(actor, "change quotas")
    others = list(list_queues(actor=actor).exclude(key=name))
    form = QuotaForm(posted(request), queues=others, quota=quota)

    def save() -> None:
        seen = form.cleaned_data["seen_version"]
        services.update_quota(actor=actor, name=name, settings=form.quota(), seen_version=seen)
        if form.cleaned_data["is_default"] and not quota.is_default:
            services.make_default_quota(actor=actor, name=name)

    if is_trial(request):
        return try_form(request, form, save)
    if form.is_valid():
        with form.showing_refusal():
            confirmed(request, save)
            messages.success(request, f"Quota {name} is saved.")
            return redirect("tenant", quota.tenant.name)
        if form.stale:
            form = form.rebased(partial(QuotaForm, queues=others, quota=get_quota(actor=actor, name=name)))
    context = {"tenant": quota.tenant, "quota": quota, "form": form, "cluster": promised(actor, others)}
    return render_page(request, "tenants/quota_form.html", context)


@or_404
@asking_first("Delete quota")
def delete_quota(request: PageRequest, name: str) -> HttpResponse:
    quota = get_quota(actor=request.user, name=name)
    require_admin(request.user, "change quotas")
    if request.method != "POST":
        consequences = [
            "This deletes its Queue and its requests for more. It cannot be undone.",
            "It is refused while the Queue has unfinished jobs or NamespaceQueues.",
        ]
        if quota.tenant.quotas.count() == 1:
            consequences.append("It is the team's last quota. Until it gets another, none of its jobs starts.")
        back = reverse("quota-edit", args=[name])
        return confirm(request, f"Delete quota {name}?", consequences, verb="Delete quota", back=back)
    with announcing_refusal(request):
        confirmed(request, lambda: services.delete_quota(actor=request.user, name=name))
        messages.success(request, f"Quota {name} is deleted.")
    return redirect("tenant", quota.tenant.name)
