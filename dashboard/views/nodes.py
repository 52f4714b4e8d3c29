"""The table of nodes, and the page of each."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from controlplane.db.mirror.models import Node
from controlplane.selectors.hardware.devices import devices_of
from controlplane.selectors.hardware.nodes import get_node, gpus_by_model, list_nodes, node_pods
from controlplane.selectors.scope import UNSET
from controlplane.services import nodes as services
from controlplane.services.commands import Commanded
from controlplane.services.errors import Unconfirmed
from controlplane.services.permissions import require_admin
from dashboard.forms.filters import NodeFilters
from dashboard.pages import (
    PAGE_SIZE,
    PageRequest,
    announcing_refusal,
    is_poll,
    or_404,
    posted_confirmation,
    render_live,
    render_page,
)
from dashboard.panels.what_if import asking_first
from scheduler.manifests.node_history import MOST_TEXT


@require_safe
def node_list(request: PageRequest) -> HttpResponse:
    filters = NodeFilters(request.GET)
    nodes = list_nodes(
        actor=request.user,
        search=filters.value("q"),
        state=filters.value("state"),
        gpu_model=filters.value("model"),
        gpus=filters.value("gpus"),
        ordering=filters.ordering,
    )
    if not is_poll(request):
        models = gpus_by_model(actor=request.user)
        filters.offer("model", [each.gpu_model or (UNSET, "Unlabelled") for each in models])
    page = Paginator(nodes.none() if filters.errors else nodes, PAGE_SIZE).get_page(request.GET.get("page"))
    return render_live(request, "nodes/page.html", "nodes/live.html", {"filters": filters, "page": page})


@require_safe
@or_404
def node_detail(request: PageRequest, name: str) -> HttpResponse:
    node = get_node(actor=request.user, name=name)
    pods = node_pods(actor=request.user, node=node)
    context = {
        "node": node,
        "gpus": node.exact_gpus,
        "pods": pods,
        "devices": devices_of(node),
        "hit": list({job.key: job for pod, job in pods if job and pod.thousandths}.values()),
        "other_pods": max(0, node.allocated.get("pods", 0) - len(pods)),
        "conditions": [
            each | {"since": each["since"] and datetime.fromisoformat(each["since"])}
            for each in sorted(node.conditions, key=lambda each: (not each["sick"], each["type"] != "Ready"))
        ],
        "history": [each | {"at": datetime.fromisoformat(each["at"])} for each in reversed(node.history)],
    }
    return render_live(request, "nodes/node.html", "nodes/detail.html", context)


@require_POST
@asking_first("Cordon", back="node")
def cordon(request: PageRequest, name: str) -> HttpResponse:
    service = partial(services.cordon_node, confirm=posted_confirmation(request))
    return _act(request, name, service, "is cordoned. Its running pods stay")


@require_POST
def uncordon(request: PageRequest, name: str) -> HttpResponse:
    return _act(request, name, services.uncordon_node, "is no longer cordoned")


@require_http_methods(["GET", "HEAD", "POST"])
@or_404
def quarantine(request: PageRequest, name: str) -> HttpResponse:
    require_admin(request.user, "quarantine nodes")
    reason, unconfirmed = request.POST.get("reason", ""), None
    if request.method == "POST":
        service = partial(services.quarantine_node, reason=reason, confirm=posted_confirmation(request))
        try:
            return _act(request, name, service, "is in quarantine. Its running pods stay")
        except Unconfirmed as error:
            unconfirmed = error
    context = {"node": get_node(actor=request.user, name=name), "longest": MOST_TEXT}
    return render_page(request, "nodes/quarantine.html", context | {"reason": reason, "unconfirmed": unconfirmed})


@require_POST
def release(request: PageRequest, name: str) -> HttpResponse:
    return _act(request, name, services.release_node, "is released from quarantine")


def _act(request: PageRequest, name: str, service: Callable[..., Commanded[Node]], outcome: str) -> HttpResponse:
    with announcing_refusal(request):
        service(actor=request.user, name=name)
        messages.success(request, f"{name} {outcome}.")
    return redirect("node", name) if list_nodes(actor=request.user).filter(key=name) else redirect("nodes")
