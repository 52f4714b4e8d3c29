"""Where an observing Pumice would have decided otherwise than Volcano."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane.selectors.differences import list_differences
from dashboard.pages import PAGE_SIZE, PageRequest, render_live


@require_safe
def difference_list(request: PageRequest) -> HttpResponse:
    context = {
        "page": Paginator(list_differences(actor=request.user), PAGE_SIZE).get_page(request.GET.get("page")),
        "open": list_differences(actor=request.user, state="open").count(),
    }
    return render_live(request, "differences/page.html", "differences/live.html", context)
