"""How busy the GPUs were measured to be, and who holds idle ones."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Q, Sum
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.load.models import GpuUse, IdleHolding
from controlplane.db.mirror.models import Job, JobKind, Node
from controlplane.selectors.scope import visible

#: Older figures are not shown.
LIFETIME = timedelta(minutes=10)
MOST_IDLE = 50


class ModelUse(NamedTuple):
    #: How many GPUs have a figure, and the sum of their use in whole GPUs.
    measured: int
    busy: float


class IdlePod(NamedTuple):
    holding: IdleHolding
    gpu_model: str
    job: Job | None


@dataclass(frozen=True, slots=True)
class MeasuredUse:
    at: datetime
    is_stale: bool
    by_model: dict[str, ModelUse]
    #: Of the pods that the actor may see, those with the most idle GPUs.
    idle: list[IdlePod]
    idle_gpus: int = 0
    more_pods: int = 0


def measured_use(*, actor: User) -> MeasuredUse | None:
    """None where no GPU is measured. Tenants see the cluster's sums, and only their own pods."""
    if not (stored := GpuUse.objects.first()):
        return None
    if not (models := dict(visible(Node, actor).values_list("name", "gpu_model"))):
        return None
    if timezone.now() - stored.measured_at > LIFETIME:
        return MeasuredUse(stored.measured_at, True, {}, [])
    by_model: dict[str, ModelUse] = {}
    for node, (gpus, busy) in stored.nodes.items():
        if node in models:
            before = by_model.get(models[node], ModelUse(0, 0.0))
            by_model[models[node]] = ModelUse(before.measured + gpus, before.busy + busy)
    rows = visible(IdleHolding, actor)
    totals = rows.aggregate(pods=Count("pk"), idle=Sum("gpus", default=0))
    most = list(rows.order_by("-gpus", "namespace", "pod")[:MOST_IDLE])
    jobs = _jobs_of(actor, most)
    idle = [IdlePod(each, models.get(each.node, ""), jobs.get(_address(each))) for each in most]
    return MeasuredUse(stored.measured_at, False, by_model, idle, totals["idle"], totals["pods"] - len(most))


def _address(holding: IdleHolding) -> tuple[str, str, bool]:
    """A pod without a group may be a job by itself."""
    return holding.namespace, holding.group or holding.pod, not holding.group


def _jobs_of(actor: User, holdings: list[IdleHolding]) -> dict[tuple[str, str, bool], Job]:
    named = Q(group__in={each.group for each in holdings}) | Q(kind=JobKind.POD, name__in={e.pod for e in holdings})
    jobs = visible(Job, actor).filter(named, namespace__in={each.namespace for each in holdings})
    return {
        (job.namespace, job.name if job.kind == JobKind.POD else job.group, job.kind == JobKind.POD): job
        for job in jobs.only("namespace", "name", "kind", "group", "known_as")
    }
