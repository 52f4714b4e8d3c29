"""Each queue's namespaces and their users, in the order in which fairshare serves them."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane.selectors.billing.fairshare import FairshareStanding, ledger_state, list_standings, standing_history
from dashboard.forms.usage import FairshareFilters
from dashboard.pages import PAGE_SIZE, PageRequest, render_live
from dashboard.panels.bars import stacked_bar
from dashboard.panels.usage_charts import history_form, history_path
from scheduler.manifests.amounts import is_gpu

#: Of one namespace, the first in line. REST has them all.
MOST_USERS = 20

_History = dict[tuple[str, str], list[tuple[datetime, float]]]


@require_safe
def fairshare_page(request: PageRequest) -> HttpResponse:
    filters, state = FairshareFilters(request.GET), ledger_state()
    everyone = list_standings(actor=request.user)
    filters.offer("queue", sorted({each.queue for each in everyone}))
    chosen = [each for each in everyone if filters.value("queue") in ("", each.queue)]
    # Only in a shared queue is there an order to look at.
    sharers = Counter(each.queue for each in chosen)
    chosen.sort(key=lambda each: sharers[each.queue] == 1)
    page = Paginator(chosen, PAGE_SIZE).get_page(request.GET.get("page"))
    history = standing_history(list(page))
    groups = groupby(page, key=lambda each: each.queue)
    queues = []
    if state and history:
        # Every line has the same times.
        times = [*(at for at, _ in next(iter(history.values()))), state.saved_at]
        form, span = history_form(times), times[-1] - times[0]
        queues = [_queue(list(standings), history, form) | {"span": span} for _, standings in groups]
    context = {"filters": filters, "state": state, "page": page, "queues": queues}
    return render_live(request, "fairshare/page.html", "fairshare/live.html", context)


def _queue(standings: Sequence[FairshareStanding], history: _History, form: str) -> dict[str, Any]:
    """Its lines share a scale."""
    lines = [[*(usage for _, usage in history[each.queue, each.namespace]), each.usage] for each in standings]
    top = max(map(max, lines))
    resource = standings[0].resource
    rows = [
        {
            "standing": each,
            "hours": each.usage / 3600,
            "percent": 100 * each.share,
            "bar": stacked_bar({"allocated": round(1000 * each.share)}, scale=1000, label=f"{each.share:.0%}"),
            "path": history_path(form, line, top=top),
            "users": [
                {"of": user, "hours": user.usage / 3600, "percent": 100 * user.share}
                for user in each.users[:MOST_USERS]
            ],
            "more_users": max(0, len(each.users) - MOST_USERS),
        }
        for each, line in zip(standings, lines, strict=True)
    ]
    unit = "GPU" if is_gpu(resource) else "CPU" if resource == "cpu" else resource
    return {"key": standings[0].queue, "resource": resource, "unit": unit, "rows": rows}
