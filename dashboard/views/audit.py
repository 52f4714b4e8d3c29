"""Who changed what."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane.selectors.audit import audit_facets, list_audit
from dashboard.forms.filters import AuditFilters
from dashboard.pages import PAGE_SIZE, PageRequest, is_poll, render_live


@require_safe
def audit_log(request: PageRequest) -> HttpResponse:
    filters = AuditFilters(request.GET)
    since, until = filters.period()
    chosen = {name: filters.value(name) for name in ("tenant", "by", "action", "kind")}
    entries = list_audit(actor=request.user, search=filters.value("q"), since=since, until=until, **chosen)
    if not is_poll(request):
        facets = audit_facets(actor=request.user)
        filters.offer("tenant", facets.tenants)
        filters.offer("by", facets.actors, blank="By anyone")
        filters.offer("action", facets.actions)
        filters.offer("kind", facets.kinds)
    page = Paginator(entries.none() if filters.errors else entries, PAGE_SIZE).get_page(request.GET.get("page"))
    return render_live(request, "audit/page.html", "audit/live.html", {"filters": filters, "page": page})
