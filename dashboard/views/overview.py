"""The cluster at a glance."""

from django.http import HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_safe

from controlplane.selectors.hardware.nodes import GpuCounts, gpu_totals, gpus_by_model
from controlplane.selectors.overview import broken_jobs, gpus_held, longest_waits, node_troubles, pending_demand, trend
from controlplane.selectors.scope import UNSET
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.time.kept_room import idle_kept_room
from controlplane.selectors.workloads.jobs import group_counts, list_jobs
from dashboard.pages import PageRequest, render_live
from dashboard.panels.bars import Bar, stacked_bar
from dashboard.panels.drains import leading_heroes
from dashboard.panels.trend import trend_chart
from dashboard.timetable.bookings import contested


@require_safe
def overview(request: PageRequest) -> HttpResponse:
    actor = request.user
    demand = pending_demand(actor=actor)
    pending = sum(each.gpus for each in demand)
    gpus, own = gpu_totals(actor=actor), gpus_held(actor=actor)
    context = {
        "gpus": gpus,
        "own_gpus": own,
        "others_gpus": max(0, gpus.allocated - own),
        "models": [(counts, _model_bar(counts)) for counts in gpus_by_model(actor=actor)],
        "jobs": group_counts(list_jobs(actor=actor)),
        "pending": pending,
        "unset": UNSET,
        "demand": [
            (each, stacked_bar({"needs": each.gpus}, scale=pending, label=f"{each.gpus} of {pending} pending GPUs"))
            for each in demand
        ],
        "kept": (kept := idle_kept_room(actor=actor)),
        "kept_gpus": sum(each.gpus for each in kept),
        "heroes": leading_heroes(actor),
        "contested": contested(actor),
        "longest": longest_waits(actor=actor),
        "nodes": node_troubles(actor=actor),
        "broken": broken_jobs(actor=actor),
        "queues_unreadable": list_queues(actor=actor).exclude(problem="").count(),
        "chart": trend_chart(trend(actor=actor), timezone.now()),
    }
    return render_live(request, "overview/page.html", "overview/live.html", context)


def _model_bar(counts: GpuCounts) -> Bar:
    parts = {"allocated": counts.allocated, "free": counts.free, "unavailable": counts.unavailable}
    return stacked_bar(parts, scale=counts.total)
