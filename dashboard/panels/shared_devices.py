"""The GPUs page's panel of shared devices."""

from dataclasses import replace
from typing import Any

from django.core.paginator import Paginator

from controlplane.selectors.hardware.devices import SharedDevice, SharedType, shared_devices
from dashboard.pages import PageRequest
from dashboard.panels.bars import Bar, stacked_bar

_PER_PAGE = 24
_MOST_UNREADABLE = 5
_MODES = {"hami-core": "Memory and cores", "mig": "MIG", "templates": "Templates"}


def shared_panel(request: PageRequest) -> dict[str, Any] | None:
    types, devices, unreadable = shared_devices(actor=request.user)
    if not (devices or unreadable):
        return None
    page = Paginator(devices, _PER_PAGE).get_page(request.GET.get("page"))
    return {
        "types": [(each, _bar(each, each.memory)) for each in types],
        "page": page,
        "rows": [(each, _MODES.get(each.report.mode, each.report.mode), _bar_of_shares(each)) for each in page],
        "unreadable": unreadable[:_MOST_UNREADABLE],
        "more_unreadable": len(unreadable[_MOST_UNREADABLE:]),
    }


def _bar(of: SharedType | SharedDevice, memory: int, used: dict[str, int] | None = None) -> Bar:
    rest = {"free": of.memory_free, "unavailable": memory - of.memory_used - of.memory_free}
    label = f"{of.memory_used} of {memory} allocated, {of.memory_free} free"
    return stacked_bar(({"allocated": of.memory_used} if used is None else used) | rest, scale=memory, label=label)


def _bar_of_shares(device: SharedDevice) -> Bar:
    """Each share is a part of its own."""
    bar = _bar(device, device.report.memory, {f"share {i}": size for i, size in enumerate(device.report.shares)})
    return replace(bar, parts=[replace(each, kind=each.kind.partition(" ")[0]) for each in bar.parts])
