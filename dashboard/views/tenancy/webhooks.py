"""A tenant's webhooks, and what was sent to them."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from controlplane.selectors.tenants import get_tenant, get_webhook, list_deliveries, list_webhooks
from controlplane.services.permissions import require_owner
from controlplane.services.tenancy import webhooks as services
from dashboard.forms.tenants import WebhookForm
from dashboard.pages import PAGE_SIZE, PageRequest, announcing_refusal, confirm, or_404, posted, render_live


@or_404
def webhook_list(request: PageRequest, tenant: str) -> HttpResponse:
    actor, team = request.user, get_tenant(actor=request.user, name=tenant)
    require_owner(actor, team, "manage webhooks")
    form = WebhookForm(posted(request))
    context: dict[str, Any] = {"tenant": team, "may_own": True, "form": form, "hosts": settings.NOTIFY_HOSTS}
    if form.is_valid():
        with form.showing_refusal():
            webhook = services.create_webhook(actor=actor, tenant=tenant, **form.cleaned_data)
            context |= {"secret": webhook.signing_secret, "form": WebhookForm(None)}
    context["webhooks"] = list_webhooks(actor=actor, tenant=tenant)
    context["deliveries"] = list_deliveries(actor=actor, tenant=tenant)[:PAGE_SIZE]
    return render_live(request, "tenants/webhooks.html", "tenants/deliveries.html", context)


@require_POST
@or_404
def send_test(request: PageRequest, tenant: str, pk: int) -> HttpResponse:
    get_webhook(actor=request.user, pk=pk, tenant=tenant)
    with announcing_refusal(request):
        services.send_test(actor=request.user, pk=pk)
        messages.success(request, "A test is on its way. Its result shows under Recent deliveries.")
    return redirect("webhooks", tenant)


@or_404
def delete_webhook(request: PageRequest, tenant: str, pk: int) -> HttpResponse:
    webhook = get_webhook(actor=request.user, pk=pk, tenant=tenant)
    if request.method != "POST":
        consequence = f"Nothing more is sent to {webhook.url}, and its deliveries are forgotten."
        back = reverse("webhooks", args=[tenant])
        return confirm(request, f"Delete webhook {pk}?", [consequence], verb="Delete webhook", back=back)
    with announcing_refusal(request):
        services.delete_webhook(actor=request.user, pk=pk)
        messages.success(request, f"Webhook {pk} is deleted.")
    return redirect("webhooks", tenant)
