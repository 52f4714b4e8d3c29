"""Where a tenant stands with its quotas, and what a request would change."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count, QuerySet
from django.db.models.fields.json import KT

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobState, Queue
from controlplane.db.tenants.models import Quota, QuotaRequest
from controlplane.selectors import gpu_totals
from dashboard.forms.base import LIMITS, UNSET_LIMITS, resource_label
from dashboard.panels import queue_tree
from dashboard.panels.bars import Bar
from scheduler.manifests.amounts import Amounts, is_gpu, total_of
from scheduler.manifests.names import GPU, ROOT_QUEUE
from scheduler.manifests.quantity import to_amount, to_text
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.queue import QueueLimit


@dataclass(frozen=True, slots=True)
class Meter:
    """One resource of one quota."""

    resource: str
    label: str
    amounts: queue_tree.Quota
    bar: Bar

    @property
    def room(self) -> int | None:
        """What more it could take under its limit, if the cluster has that free."""
        amounts = self.amounts
        limit = amounts.capability if amounts.effective is None else amounts.effective
        return None if limit is None else max(0, limit - amounts.allocated - amounts.inqueue)


@dataclass(frozen=True, slots=True)
class Ask:
    """One amount in a request, as text."""

    label: str
    now: str
    asked: str
    #: Signed, or "" if there is no amount now.
    step: str


def meter(queue: Queue, resource: str, scale: int = 0) -> Meter:
    amounts = queue_tree.Quota.of(queue, resource)
    return Meter(resource, resource_label(resource), amounts, amounts.bar(resource, scale or amounts.extent))


def meters(queue: Queue) -> list[Meter]:
    """GPUs, and whatever else the quota sets."""
    named = {*queue.guarantee, *queue.deserved, *queue.capability, *filter(is_gpu, queue.allocated), gpu_of(queue)}
    return [meter(queue, resource) for resource in sorted(named, key=scarcest_first)]


def gpu_of(queue: Queue) -> str:
    """The kind of GPU that the quota is about."""
    named = sorted(filter(is_gpu, {*queue.deserved, *queue.capability}))
    return GPU if GPU in named or not named else named[0]


def default_quota(quotas: Iterable[Quota]) -> Quota | None:
    return min(quotas, key=lambda quota: not quota.is_default, default=None)


def asks(request: QuotaRequest, queue: Queue | None = None) -> list[Ask]:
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
            found.append(Ask(label, before, to_text(resource, asked), step))
    return found


def held_by(jobs: QuerySet[Job], quota: Quota) -> QuerySet[Job]:
    """Those that wait mainly for the quota's own capability, and not for a queue above or below it."""
    return _held(jobs).filter(reasons__0__details__queue=quota.name)


def held_counts(jobs: QuerySet[Job]) -> dict[str, int]:
    """How many are `held_by` each quota, by its name."""
    return dict(_held(jobs).order_by().values_list(KT("reasons__0__details__queue")).annotate(Count("state")))


def _held(jobs: QuerySet[Job]) -> QuerySet[Job]:
    return jobs.filter(
        state=JobState.WAITING,
        reason_code=QueueLimit.__name__,
        reasons__0__details__shortfalls__0__limited_by="capability",
    )


def enough_for(held: QuerySet[Job], queue: Queue) -> Amounts:
    """The capability at which they would all fit beside what the queue holds, for the resources that are short."""
    shortfalls = (
        each for reasons in held.values_list("reasons", flat=True) for each in reasons[0]["details"]["shortfalls"]
    )
    needs = total_of({each["resource"]: each["needs"]} for each in shortfalls)
    wanted = {name: needs[name] + queue.allocated.get(name, 0) + queue.inqueue.get(name, 0) for name in needs}
    return {name: amount for name, amount in wanted.items() if amount > queue.capability.get(name, amount)}


def limits_exceeded(job: Job, queue: Queue) -> Amounts:
    """The queue's limits that the job's pods would be over together, even with the queue empty."""
    limits = queue.limit | {name: min(most, queue.limit.get(name, most)) for name, most in queue.ceilings.items()}
    return {name: most for name, most in limits.items() if job.requested.get(name, 0) > most}


def promised(actor: User, queues: Iterable[Queue]) -> dict[str, int]:
    """The cluster's GPUs, and how many of them the top-level queues among `queues` deserve and are guaranteed."""
    top = [each for each in queues if each.parent in ("", ROOT_QUEUE) and each.key != ROOT_QUEUE]
    return {
        "total": gpu_totals(actor=actor).total,
        "deserved": sum(amount for each in top for name, amount in each.deserved.items() if is_gpu(name)),
        "guaranteed": sum(amount for each in top for name, amount in each.guarantee.items() if is_gpu(name)),
    }
