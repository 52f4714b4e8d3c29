"""The cluster at a glance."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Max, Min, Q, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import (
    BROKEN,
    Job,
    JobState,
    Node,
    NodeState,
    Queue,
    SchedulerHealth,
    TrendSample,
    as_gpus,
)
from controlplane.db.mirror.twins import once_each
from controlplane.selectors.hardware.nodes import gpu_totals
from controlplane.selectors.scope import sees_all, visible
from controlplane.selectors.workloads.jobs import list_jobs
from scheduler.manifests.amounts import is_gpu
from scheduler.manifests.health import is_widespread
from scheduler.manifests.names import ROOT_QUEUE


@dataclass(frozen=True, slots=True)
class PendingDemand:
    """The waiting jobs that share a leading reason. `code` and `title` are "" for those with none yet."""

    code: str
    title: str
    jobs: int
    gpus: int
    oldest: datetime | None


@dataclass(frozen=True, slots=True)
class NodeTroubles:
    """The names of the nodes in each kind of trouble."""

    not_ready: list[str]
    unreadable: list[str]
    sick: list[str]
    quarantined: list[str]
    lost_gpus: list[str]
    #: Whether so many are not ready that Pumice acts on none.
    outage: bool


def node_troubles(*, actor: User) -> NodeTroubles:
    nodes = visible(Node, actor)
    troubled = nodes.filter(~Q(state__in=(NodeState.READY, NodeState.CORDONED)) | Q(thousandths_lost__gt=0))
    rows = list(troubled.order_by("key").values_list("key", "state", "thousandths_lost"))
    names = {state: [name for name, its_state, _ in rows if its_state == state] for state in NodeState}
    return NodeTroubles(
        not_ready=names[NodeState.NOT_READY],
        unreadable=names[NodeState.UNREADABLE],
        sick=names[NodeState.SICK],
        quarantined=names[NodeState.QUARANTINED],
        lost_gpus=[name for name, state, lost in rows if lost and state != NodeState.NOT_READY],
        outage=is_widespread(len(names[NodeState.NOT_READY]), nodes.count()),
    )


def broken_jobs(*, actor: User) -> list[Job]:
    """Those that have lost pods, or have some on a node that is not ready. The most GPUs first."""
    jobs = once_each(visible(Job, actor)).filter(reason_code__in=BROKEN).order_by("-thousandths", "key")
    return list(jobs.only("namespace", "name", "kind", "known_as"))


def pending_demand(*, actor: User) -> list[PendingDemand]:
    """The most GPUs first."""
    waiting = once_each(visible(Job, actor)).filter(state=JobState.WAITING).values_list("reason_code")
    began = Min(Coalesce("waiting_since", "created_at"))
    rows = waiting.annotate(Max("reason_title"), Count("key"), Sum("gpus_pending"), began=began)
    return sorted((PendingDemand(*row) for row in rows), key=lambda each: (-each.gpus, -each.jobs, each.code))


def longest_waits(*, actor: User, limit: int = 5) -> list[Job]:
    return list(list_jobs(actor=actor, state=JobState.WAITING, ordering="-wait")[:limit])


def scheduler_health(*, actor: User, for_kueue: bool = False) -> SchedulerHealth | None:
    """The live leader's report, or else the latest of any worker. None if none has ever reported."""
    latest = list(visible(SchedulerHealth, actor).filter(for_kueue=for_kueue).order_by("-reported_at")[:10])
    health = min(latest, key=lambda each: each.stale or not each.leading, default=None)
    if health and health.problems and not sees_all(actor):
        # They are written for admins, and may name anything in the cluster.
        health.problems = [
            f"The {'worker' if for_kueue else 'scheduler'} reports a problem. An admin can see the details."
        ]
    return health


def gpus_held(*, actor: User) -> float:
    """By the jobs that the actor can see."""
    return as_gpus(visible(Job, actor).aggregate(held=Sum("thousandths", default=0))["held"])


def trend(*, actor: User, hours: int = 24) -> list[TrendSample]:
    """Oldest first, one a minute. A missing minute is a gap, not a zero."""
    return list(visible(TrendSample, actor).filter(at__gte=timezone.now() - timedelta(hours=hours)).order_by("at"))


def promised(actor: User, queues: Iterable[Queue]) -> dict[str, float]:
    """The cluster's GPUs, and how many of them the top-level queues among `queues` deserve and are guaranteed."""
    top = [each for each in queues if each.parent in ("", ROOT_QUEUE) and each.key != ROOT_QUEUE]
    return {
        "total": gpu_totals(actor=actor).total,
        "deserved": sum(amount for each in top for name, amount in each.deserved.items() if is_gpu(name)),
        "guaranteed": sum(amount for each in top for name, amount in each.guarantee.items() if is_gpu(name)),
    }
