"""What is free of each GPU model, and what fits in it."""

from collections import Counter
from typing import Any, NamedTuple

from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane.selectors.hardware.gpu_use import measured_use
from controlplane.selectors.hardware.gpus import POD_SIZES, ModelRoom, room_by_model, usual_request
from controlplane.selectors.scope import UNSET
from dashboard.pages import PageRequest, render_live
from dashboard.panels.bars import stacked_bar
from dashboard.panels.gpu_use import USE_TERMS, use_of_model
from dashboard.panels.shared_devices import shared_panel
from scheduler.manifests.amounts import CPU, MEMORY

#: Nodes with more free GPUs than this share the last column.
_LAST_COLUMN = 8
_MOST_STRANDED = 4
_MIB = 2**20


class HistogramColumn(NamedTuple):
    """`y` and `height` are percentages."""

    label: str
    nodes: int
    look: str
    y: str
    height: str


@require_safe
def gpus_page(request: PageRequest) -> HttpResponse:
    usual = usual_request(actor=request.user)
    use, rooms = measured_use(actor=request.user), room_by_model(actor=request.user, usual=usual)
    context = {
        "models": [_panel(room) | {"use": use_of_model(use, room.counts)} for room in rooms],
        "use": use,
        "use_terms": USE_TERMS,
        "shared": shared_panel(request),
        "usual": {CPU: usual[CPU] * (usual[CPU] > 1), MEMORY: usual[MEMORY] // _MIB * _MIB},
    }
    return render_live(request, "gpus/page.html", "gpus/live.html", context)


def _panel(room: ModelRoom) -> dict[str, Any]:
    counts = room.counts
    parts = {
        "allocated": counts.allocated,
        "needs": room.stranded_gpus,
        "free": counts.free - room.stranded_gpus,
        "unavailable": counts.unavailable,
    }
    label = f"{counts.allocated} allocated, {counts.free} free, {counts.unavailable} unavailable"
    return {
        "room": room,
        "counts": counts,
        "filter": counts.gpu_model or UNSET,
        "bar": stacked_bar(parts, scale=counts.total, label=label),
        "columns": _columns(room),
        "pods": [(size, room.pods[size], size <= room.node_size) for size in POD_SIZES],
        "stranded": room.stranded[:_MOST_STRANDED],
        "more_stranded": len(room.stranded[_MOST_STRANDED:]),
    }


def _columns(room: ModelRoom) -> list[HistogramColumn]:
    last, nodes = min(room.node_size, _LAST_COLUMN), Counter[int]()
    for free, count in room.nodes_by_free.items():
        nodes[min(free, last)] += count
    tallest, columns = max(nodes.values(), default=1), []
    for free in range(last + 1):
        share = max(nodes[free] / tallest, 0.03) if nodes[free] else 0
        look = "full" if not free else "idle" if free == room.node_size else "partial"
        label = f"{free}+" if free == last < room.node_size else str(free)
        # The top fifth is left for the tallest column's number.
        columns.append(HistogramColumn(label, nodes[free], look, f"{1 - 0.8 * share:.1%}", f"{0.8 * share:.1%}"))
    return columns
