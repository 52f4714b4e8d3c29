"""Trying changes on a snapshot of the cluster."""

from typing import Any

from django.db.models import Q
from django.http import HttpResponse

from controlplane.db.tenants.models import MemberRole
from controlplane.offline.answer import NoAnswer
from controlplane.selectors.scope import namespaces_of, sees_all, tenants_of
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.tenants import list_quotas
from controlplane.selectors.workloads.places import places_for
from controlplane.services.what_if import try_changes
from controlplane.services.workloads.jobs import may_submit
from dashboard.forms.what_if import RESERVATION_FIELDS, WhatIfForm
from dashboard.pages import PageRequest, posted, render_page
from dashboard.panels.what_if import as_shown


def what_if_page(request: PageRequest) -> HttpResponse:
    actor, data = request.user, posted(request)
    queues, without = list_queues(actor=actor), [] if may_submit(actor) else ["job"]
    if not sees_all(actor):
        quotas = list_quotas(actor=actor).filter(tenant__in=tenants_of(actor, role=MemberRole.OWNER))
        owned = Q(namespace__in=namespaces_of(actor, role=MemberRole.OWNER)) | Q(key__in=quotas.values("name"))
        queues, without = queues.filter(owned), [*without, "cordon", "uncordon", "config", *RESERVATION_FIELDS.values()]
        without += [] if tenants_of(actor).exists() else ["limited", "limit"]
    offered = list(queues)
    chosen = (data or request.GET).get("queue", "")
    form = WhatIfForm(data, queues=offered, chosen=chosen, without=without + ["queue"] * (not offered))
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        with form.showing_refusal():
            try:
                namespace = places_for(actor).namespace
                context["effects"] = as_shown(try_changes(actor=actor, namespace=namespace, **form.changes_to_try()))
            except NoAnswer as error:
                context["untried"] = [str(error)]
    return render_page(request, "what_if/page.html", context)
