"""Where a queue or a quota stands: what it has, what it holds back, and what would be enough."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count, QuerySet
from django.db.models.fields.json import KT

from controlplane.db.mirror.models import Job, JobState, Queue, as_gpus
from controlplane.db.tenants.models import Quota
from scheduler.manifests.amounts import Amounts, is_gpu, total_of
from scheduler.manifests.gpus import is_model
from scheduler.manifests.names import GPU
from scheduler.reasons.queue import QueueLimit


@dataclass(frozen=True, slots=True)
class QueueShare:
    """A queue's amounts of one resource. None is unset."""

    #: Only whole GPUs can have a fraction.
    allocated: float
    inqueue: int
    pending: int
    guarantee: int | None
    #: The scheduler's count where it has one, such as a share by weight.
    deserved: int | None
    capability: int | None
    #: What it can really get, if that is less than its capability.
    effective: int | None

    @classmethod
    def of(cls, queue: Queue, resource: str) -> "QueueShare":
        capability, limit = queue.ceilings.get(resource), queue.limit.get(resource)
        return cls(
            allocated=as_gpus(queue.exactly[resource])
            if resource in queue.exactly
            else queue.allocated.get(resource, 0),
            inqueue=queue.inqueue.get(resource, 0),
            pending=queue.pending.get(resource, 0),
            guarantee=queue.guarantee.get(resource),
            deserved=queue.effective_deserved.get(resource) or queue.deserved.get(resource),
            capability=capability,
            effective=limit if limit is not None and (capability is None or limit < capability) else None,
        )

    @property
    def borrowed(self) -> float:
        return 0 if self.deserved is None else max(0, self.allocated - self.deserved)

    @property
    def most(self) -> int | None:
        return self.capability if self.effective is None else self.effective

    @property
    def room(self) -> float | None:
        """What more it could take under its limit, if the cluster has that free."""
        return None if self.most is None else max(0, self.most - self.allocated - self.inqueue)


def gpu_of(queue: Queue) -> str:
    """The kind of GPU that the quota is about."""
    named = sorted(filter(is_gpu, {*queue.deserved, *queue.capability}))
    return GPU if GPU in named or not named else named[0]


def model_keys(queue: Queue) -> list[str]:
    """Of the models that it names or holds."""
    return sorted(filter(is_model, {*queue.guarantee, *queue.deserved, *queue.capability, *queue.allocated}))


def default_quota(quotas: Iterable[Quota]) -> Quota | None:
    return min(quotas, key=lambda quota: not quota.is_default, default=None)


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


def is_top(quota: Quota, quotas: list[Quota]) -> bool:
    """A quota below another is counted in that one's amounts already."""
    return quota.queue is not None and all(quota.queue.parent != each.name for each in quotas)
