"""GPU-hours, costs and waits over a range of days."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from django.conf import settings
from django.http import HttpResponse, HttpResponseBadRequest
from django.views.decorators.http import require_safe

from controlplane.db.usage.models import DIMENSIONS
from controlplane.selectors.billing import usage as selectors
from controlplane.selectors.billing.usage import SPLITS, UsageQuery, UsageReport, UsageSum, Waits, summed
from controlplane.selectors.billing.usage_csv import usage_csv
from controlplane.selectors.scope import UNSET
from dashboard.forms.usage import UsageFilters
from dashboard.pages import PageRequest, render_page
from dashboard.panels.bars import Bar, stacked_bar
from dashboard.panels.usage_charts import day_columns

#: A longer table is cut off. The CSV has every row.
MOST_ROWS = 100
_TABLES = {"tenant": "Tenant", "queue": "Queue", "gpu_model": "GPU model", "user": "User"}
_WITHOUT = {"tenant": "No tenant", "gpu_model": "Unlabelled", "user": "No user named"}


@dataclass(frozen=True, slots=True)
class UsageLine:
    label: str
    #: The query string that narrows the page to it.
    link: str
    usage: UsageSum
    bar: Bar
    waits: Waits | None


@require_safe
def usage_page(request: PageRequest) -> HttpResponse:
    filters = UsageFilters(request.GET)
    query, rows = filters.query, []
    context: dict[str, Any] = {"filters": filters, "currency": settings.CURRENCY}
    if query:
        report = UsageReport(actor=request.user, query=query)
        rows = report.split(DIMENSIONS)
        context |= _report(request, query, rows, report.split(["day"]))
        if (whole := UsageQuery(query.start, query.end)) != query:
            rows = UsageReport(actor=request.user, query=whole).split(DIMENSIONS)
    for name in DIMENSIONS:
        values = sorted({getattr(row, name) for row in rows})
        blank = "Any GPU model" if name == "gpu_model" else ""
        filters.offer(name, [value or (UNSET, _WITHOUT.get(name, UNSET)) for value in values], blank=blank)
    return render_page(request, "usage/page.html", context, status=200 if query else 400)


@require_safe
def usage_download(request: PageRequest) -> HttpResponse:
    filters = UsageFilters(request.GET)
    if not (query := filters.query):
        return HttpResponseBadRequest(filters.errors.as_text(), content_type="text/plain; charset=utf-8")
    rows = UsageReport(actor=request.user, query=query).split(SPLITS)
    return usage_csv(sorted(rows, key=attrgetter(*SPLITS)), SPLITS, query)


def _report(request: PageRequest, query: UsageQuery, rows: list[UsageSum], by_day: list[UsageSum]) -> dict[str, Any]:
    booked, total = selectors.booked_period(), selectors.total_of(rows)
    columns = day_columns(query.days, by_day, booked)
    tables, waits = [], selectors.waits_by_each(actor=request.user, query=query, splits=["", *_TABLES])
    for name, heading in _TABLES.items():
        sums = summed(rows, [name])
        lines = [_line(request, name, each, total, waits[name]) for each in sums[:MOST_ROWS]]
        tables.append({"name": name, "heading": heading, "lines": lines, "more": len(sums) - len(lines)})
    return {
        "query": query,
        "total": total,
        "waits": waits[""].get(""),
        "booked_until": booked[1] if booked else None,
        "columns": columns,
        "has_gaps": any(column.usage is None for column in columns),
        "peak": max(by_day, key=lambda each: each.gpu_ms, default=None),
        "tables": tables,
    }


def _line(request: PageRequest, name: str, usage: UsageSum, total: UsageSum, waits: dict[str, Waits]) -> UsageLine:
    value, link = getattr(usage, name), request.GET.copy()
    link[name] = value or UNSET
    share = f"{usage.gpu_ms / total.gpu_ms:.0%} of the GPU-hours"
    bar = stacked_bar({"allocated": usage.gpu_ms}, scale=total.gpu_ms, label=share)
    return UsageLine(value or _WITHOUT.get(name, UNSET), link.urlencode(), usage, bar, waits.get(value))
