"""The table of nodes."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane import selectors
from controlplane.selectors.scope import UNSET
from dashboard.forms.filters import NodeFilters
from dashboard.pages import PAGE_SIZE, PageRequest, is_poll, render_live


@require_safe
def node_list(request: PageRequest) -> HttpResponse:
    filters = NodeFilters(request.GET)
    nodes = selectors.list_nodes(
        actor=request.user,
        search=filters.value("q"),
        state=filters.value("state"),
        gpu_model=filters.value("model"),
        gpus=filters.value("gpus"),
        ordering=filters.ordering,
    )
    if not is_poll(request):
        models = selectors.gpus_by_model(actor=request.user)
        filters.offer("model", [each.gpu_model or (UNSET, "Unlabelled") for each in models])
    page = Paginator(nodes.none() if filters.errors else nodes, PAGE_SIZE).get_page(request.GET.get("page"))
    return render_live(request, "nodes/page.html", "nodes/live.html", {"filters": filters, "page": page})
