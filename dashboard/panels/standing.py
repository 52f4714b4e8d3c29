"""A quota's meters, and what a request would change."""

from dataclasses import dataclass

from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import QuotaRequest
from controlplane.selectors.sharing.standing import QueueShare, gpu_of
from dashboard.forms.base import LIMITS, UNSET_LIMITS, resource_label
from dashboard.panels.bars import Bar
from dashboard.panels.gpu_models import totals_first
from dashboard.panels.queue_tree import bar_of, extent_of
from scheduler.manifests.amounts import is_gpu
from scheduler.manifests.quantity import to_amount, to_text
from scheduler.reasons.base import scarcest_first


@dataclass(frozen=True, slots=True)
class QuotaMeter:
    """One resource of one quota."""

    resource: str
    label: str
    amounts: QueueShare
    bar: Bar


@dataclass(frozen=True, slots=True)
class AskedAmount:
    """One amount in a request, as text."""

    label: str
    now: str
    asked: str
    #: Signed, or "" if there is no amount now.
    step: str


def meter(queue: Queue, resource: str, scale: float = 0) -> QuotaMeter:
    amounts = QueueShare.of(queue, resource)
    return QuotaMeter(
        resource, resource_label(resource), amounts, bar_of(amounts, resource, scale or extent_of(amounts))
    )


def meters(queue: Queue) -> list[QuotaMeter]:
    """GPUs, and whatever else the quota sets."""
    named = {*queue.guarantee, *queue.deserved, *queue.capability, *filter(is_gpu, queue.allocated), gpu_of(queue)}
    return [meter(queue, resource) for resource in sorted(named, key=totals_first)]


def asks(request: QuotaRequest, queue: Queue | None = None) -> list[AskedAmount]:
    """Compared with the `queue`, if one is given."""
    found = []
    for limit in reversed(LIMITS):
        for resource in sorted(wanted := getattr(request, limit), key=scarcest_first):
            asked, now = to_amount(resource, wanted[resource]), getattr(queue, limit, {}).get(resource)
            step = (
                "" if now is None else ("+" if asked >= now else "\N{MINUS SIGN}") + to_text(resource, abs(asked - now))
            )
            before = UNSET_LIMITS[limit] if now is None else to_text(resource, now)
            label = f"{limit.capitalize()} of {resource_label(resource)}"
            found.append(AskedAmount(label, before, to_text(resource, asked), step))
    return found
