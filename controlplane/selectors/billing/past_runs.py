"""A cluster's own past as a trace: the runs that were booked as usage, on the nodes of the mirror."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from django.db import connection

from controlplane.db.mirror.models import Node, NodeState
from controlplane.db.usage.models import Coverage, JobWait, PodRun
from controlplane.inputs.documents import InputError
from controlplane.offline.replay.fleets import machine_of
from scheduler.manifests.names import GPU_MODEL
from scheduler.plugins.deviceshare.cards import NVIDIA
from scheduler.replay.trace import MAX_NODES, MAX_PODS, Fleet, Needs, TraceJob

#: Like pods of one job that started within so many seconds of the first are taken for one gang.
GANG_WITHIN_S = 60


def booked_jobs(days: int) -> list[TraceJob]:
    """Those that started in the last days that were booked. One that still runs ends then. Raises InputError."""
    if PodRun._meta.db_table not in connection.introspection.table_names():
        raise InputError("Pumice has not run with this database; give its --data-dir or DATABASE_URL")
    until = coverage.until if (coverage := Coverage.objects.first()) else 0
    since = until - days * 86400
    order = "namespace", "job", "queue", "thousandths", "started", "pod"
    runs = list(PodRun.objects.filter(started__gte=since, thousandths__gt=0).order_by(*order)[: MAX_PODS + 1])
    if not runs:
        raise InputError(f"the database has no GPU pod that started in the last {days} days; see --data-dir and --days")
    if len(runs) > MAX_PODS:
        raise InputError(f"more than {MAX_PODS:,} pods started in {days} days, which is the limit; lower --days")
    waits = JobWait.objects.filter(started__gte=since).order_by("uid")
    waited = {(each.namespace, each.queue, each.started): each.seconds for each in waits}
    jobs = []
    for gang in _gangs(runs):
        first, ended = gang[0], max(until if each.ended is None else each.ended for each in gang)
        job = TraceJob(
            name=f"{first.namespace}/{first.job or first.pod}",
            needs=_needs(gang),
            submitted=first.started - waited.get((first.namespace, first.queue, first.started), 0),
            duration=max(0, ended - first.started),
            pods=len(gang),
            queue=first.queue,
            namespace=first.namespace,
            user=first.user,
        )
        jobs.append(job)
    return jobs


def mirrored_fleet() -> Fleet:
    """Raises InputError."""
    nodes = list(Node.objects.exclude(state=NodeState.UNREADABLE).order_by("key")[: MAX_NODES + 1])
    if not 0 < len(nodes) <= MAX_NODES:
        raise InputError(f"the database has {f'more than {MAX_NODES:,}' if nodes else 'no'} nodes; give --nodes")
    return Fleet(tuple(machine_of(each.name, each.allocatable, each.labels, _shared_cards(each)) for each in nodes))


def within_models_of(fleet: Fleet, jobs: Sequence[TraceJob]) -> list[TraceJob]:
    """A job that ran on a model which the fleet lacks takes any."""
    offered = {each.labels.get(GPU_MODEL) for each in fleet.machines if each.gpus}
    return [
        job if offered.issuperset(job.needs.models) else replace(job, needs=replace(job.needs, models=()))
        for job in jobs
    ]


def _needs(gang: Sequence[PodRun]) -> Needs:
    models = {each.gpu_model for each in gang}
    return Needs(cards=gang[0].gpus, models=() if "" in models else tuple(sorted(models)))


def _shared_cards(node: Node) -> int:
    return sum(NVIDIA in device["type"] for device in node.devices)


def _gangs(runs: Sequence[PodRun]) -> Iterator[list[PodRun]]:
    for _, alike in groupby(runs, lambda run: (run.namespace, run.job or run.uid, run.queue, run.thousandths)):
        gang: list[PodRun] = []
        for run in alike:
            if gang and not _joins(run, gang[0]):
                yield gang
                gang = []
            gang.append(run)
        yield gang


def _joins(run: PodRun, first: PodRun) -> bool:
    return run.started - first.started <= GANG_WITHIN_S and (first.ended is None or run.started < first.ended)
