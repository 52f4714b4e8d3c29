"""The metrics of queues and jobs, worked out at each scrape from the scheduler's latest reports."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

from prometheus_client.core import GaugeMetricFamily

from controlplane.cluster.cache import Cache, Store
from controlplane.runtime.metrics.faults import Faults
from controlplane.runtime.metrics.registry import Metrics, gauge
from scheduler.manifests.amounts import CPU, MEMORY, PODS, Amounts, parse_amounts, total_of
from scheduler.manifests.gpus import ONE, is_model
from scheduler.manifests.kinds import NAMESPACE_QUEUE, NODE, POD_GROUP, QUEUE
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Phase, PodGroup, Queue
from scheduler.plan.reports import Changes, JobReport, NodeReport, QueueReport
from scheduler.plan.reservations import ReservationPhase, ReservationReport
from scheduler.plan.timetable import idle_in

QUEUE_STATES = ("Open", "Closing", "Closed", "Unknown")
_QUEUE_NAME = "queue_name"

#: By the word in Volcano's names: what it is, and how to find it.
_AMOUNTS: dict[str, tuple[str, Callable[[QueueReport, Queue | NamespaceQueue], Amounts]]] = {
    "allocated": ("What its pods hold", lambda report, _: report.allocated),
    "request": ("What its jobs hold or ask for", lambda report, _: total_of([report.allocated, report.pending])),
    "inqueue": ("What is kept for its admitted jobs", lambda report, _: report.inqueue),
    "deserved": ("What it is entitled to", lambda report, _: report.deserved),
    "capacity": ("Its capability", lambda _, queue: _capability(queue)),
    "real_capacity": ("The most that it can really get", lambda report, _: report.limit),
}


class Figures:
    """For one engine's life. `offer` is for one thread, and `collect` for any."""

    def __init__(self, cache: Cache, metrics: Metrics) -> None:
        self._metrics, self._began = metrics, time.time()
        self._groups: Store[PodGroup] = cache.store(POD_GROUP)
        self._cluster_queues: Store[Queue] = cache.store(QUEUE)
        self._namespace_queues: Store[NamespaceQueue] = cache.store(NAMESPACE_QUEUE)
        self._cluster_nodes, self._faults = cache.store(NODE), Faults(metrics)
        self._jobs: dict[str, JobReport] = {}
        self._queues: dict[str, QueueReport] = {}
        self._nodes: dict[str, NodeReport] = {}
        self._reservations: dict[str, ReservationReport] = {}
        #: The uid of each job that has been seen to start, by key.
        self._started: dict[str, str] = {}

    def offer(self, changes: Changes) -> None:
        for key, job in changes.jobs.items():
            if job:
                self._count(key, job, self._jobs.get(key))
                self._jobs[key] = job
            else:
                self._jobs.pop(key, None)
                self._started.pop(key, None)
        for name, queue in changes.queues.items():
            if queue:
                self._queues[name] = queue
            else:
                self._queues.pop(name, None)
        for name, node in changes.nodes.items():
            if node and (node.gpus or node.gpus_held or node.sick):
                self._nodes[name] = node
            else:
                self._nodes.pop(name, None)
        if changes.reservations:
            reports = self._reservations | changes.reservations
            self._reservations = {name: report for name, report in reports.items() if report}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        queues = [
            (report, queue)
            for name, report in sorted(self._queues.copy().items())
            if (queue := self._cluster_queues.get(name) or self._namespace_queues.get(name))
        ]
        jobs, names = list(self._jobs.copy().values()), [report.name for report, _ in queues]
        yield from _queue_amounts(queues)
        yield from _queue_standings(queues)
        yield from _gpus([report for report, _ in queues], list(self._nodes.copy().values()))
        yield from self._faults.collect(self._cluster_nodes.all(), self._nodes.copy(), jobs)
        yield from _reservations(list(self._reservations.values()))
        yield from _kept_room(jobs, self._nodes.copy())
        yield from _groups_by_phase(jobs, names)
        yield from _waiting([job for job in jobs if job.reasons], set(names))

    def _count(self, key: str, job: JobReport, before: JobReport | None) -> None:
        if (more := _unplaced(job) - _unplaced(before)) > 0:
            self._metrics.attempts.labels("unschedulable").inc(more)
        if not job.started or self._started.get(key) == job.uid:
            return
        self._started[key] = job.uid
        created = group.metadata.creation_timestamp if (group := self._groups.get(key)) else None
        # An older job that is first seen running may have started long ago.
        if created and (before or created.timestamp() >= int(self._began)):
            self._metrics.job_latency.observe(max(0.0, time.time() - created.timestamp()) * 1000)


def _unplaced(job: JobReport | None) -> int:
    return len(job.waiting_pods) if job and job.reasons else 0


def _capability(queue: Queue | NamespaceQueue) -> Amounts:
    try:
        return parse_amounts(queue.spec.capability, "spec.capability")
    except ManifestError:
        return {}


def _queue_amounts(queues: list[tuple[QueueReport, Queue | NamespaceQueue]]) -> Iterator[GaugeMetricFamily]:
    found = {
        word: {report.name: read(report, queue) for report, queue in queues} for word, (_, read) in _AMOUNTS.items()
    }
    resources: defaultdict[str, set[str]] = defaultdict(set)
    for by_queue in found.values():
        for name, amounts in by_queue.items():
            resources[name].update(amounts)
    for word, by_queue in found.items():
        prefix, text = f"volcano_queue_{word}", _AMOUNTS[word][0]
        # A capability that is not set is no limit, which 0 would not say.
        if word != "capacity":
            by_queue = {
                name: dict.fromkeys((CPU, MEMORY, *resources[name]), 0) | amounts for name, amounts in by_queue.items()
            }
        for resource, suffix in ((CPU, "milli_cpu"), (MEMORY, "memory_bytes")):
            values = {(name,): amounts[resource] for name, amounts in by_queue.items() if resource in amounts}
            yield gauge(f"{prefix}_{suffix}", f"{text}.", [_QUEUE_NAME], values)
        scalars = {
            (name, resource): amount * (1 if resource == PODS or is_model(resource) else 1000)
            for name, amounts in by_queue.items()
            for resource, amount in amounts.items()
            if resource not in (CPU, MEMORY)
        }
        yield gauge(f"{prefix}_scalar_resources", f"{text}, in thousandths.", [_QUEUE_NAME, "resource"], scalars)


def _queue_standings(queues: list[tuple[QueueReport, Queue | NamespaceQueue]]) -> Iterator[GaugeMetricFamily]:
    shares = {(report.name,): _share(report) for report, _ in queues}
    weights = {(report.name,): queue.spec.weight for report, queue in queues if isinstance(queue, Queue)}
    states = {
        (report.name, state): state == (queue.status.state or "Unknown")
        for report, queue in queues
        for state in QUEUE_STATES
    }
    yield gauge("volcano_queue_share", "Its largest ratio of allocated to deserved.", [_QUEUE_NAME], shares)
    overused = {name: share > 1 for name, share in shares.items()}
    yield gauge("volcano_queue_overused", "1 if its share is above 1.", [_QUEUE_NAME], overused)
    yield gauge("volcano_queue_weight", "Its weight.", [_QUEUE_NAME], weights)
    yield gauge("pumice_queue_state", "1 for the state that it is in.", [_QUEUE_NAME, "state"], states)


def _share(report: QueueReport) -> float:
    """As under Volcano's `capacity`, a queue that deserves nothing has a share of 1."""
    return max((report.allocated.get(name, 0) / owed for name, owed in report.deserved.items() if owed), default=1.0)


def _gpus(queues: list[QueueReport], nodes: list[NodeReport]) -> Iterator[GaugeMetricFamily]:
    offered, held = Counter[tuple[str]](), Counter[tuple[str]]()
    for node in (each for each in nodes if each.gpus or each.gpus_held):
        offered[(node.model,)] += node.gpus
        held[(node.model,)] += node.gpus_held
    by_queue = {(queue.name, model): amount for queue in queues for model, amount in queue.gpus.items()}
    families: list[tuple[str, str, list[str], Mapping[Any, int]]] = [
        ("pumice_gpus", "GPUs that the nodes offer.", ["model"], offered),
        ("pumice_gpus_allocated", "GPUs that pods hold.", ["model"], held),
        ("pumice_queue_gpus_allocated", "GPUs that its pods hold.", [_QUEUE_NAME, "model"], by_queue),
    ]
    for name, text, labels, thousandths in families:
        yield gauge(name, text, labels, {key: amount / ONE for key, amount in thousandths.items()})


def _reservations(reports: list[ReservationReport]) -> Iterator[GaugeMetricFamily]:
    phases = {(phase,): sum(each.phase == phase for each in reports) for phase in get_args(ReservationPhase)}
    yield gauge("pumice_reservations", "Reservations, by phase.", ["phase"], phases)
    holding, now = [each for each in reports if each.phase in ("Pending", "Active")], time.time()
    starts = {(each.name,): max(0.0, each.start - now) for each in holding}
    yield gauge("pumice_reservation_starts_in_seconds", "0 once it has started.", ["reservation"], starts)
    jobs = {(each.name,): len(each.in_the_way) for each in holding}
    yield gauge("pumice_reservation_jobs_in_the_way", "Jobs not sure to have left by its start.", ["reservation"], jobs)


def _kept_room(jobs: list[JobReport], nodes: dict[str, NodeReport]) -> Iterator[GaugeMetricFamily]:
    rooms = [job.forecast.kept for job in jobs if job.forecast and job.forecast.kept is not None]
    idle = sum(idle_in(rooms, {name: node.gpus - node.gpus_held for name, node in nodes.items()}))
    yield GaugeMetricFamily("pumice_kept_room_jobs", "Waiting jobs for which room is kept.", len(rooms))
    yield GaugeMetricFamily("pumice_kept_room_idle_gpus", "GPUs that are free and kept for those.", idle / ONE)


def _groups_by_phase(jobs: list[JobReport], queues: list[str]) -> Iterator[GaugeMetricFamily]:
    counts = Counter((job.queue, job.phase) for job in jobs if job.uid)
    for phase in get_args(Phase):
        values = {(queue,): counts[queue, phase] for queue in queues}
        yield gauge(f"volcano_queue_pod_group_{phase.lower()}_count", f"Its {phase} PodGroups.", [_QUEUE_NAME], values)


def _waiting(jobs: list[JobReport], queues: set[str]) -> Iterator[GaugeMetricFamily]:
    # A job may name any queue at all, which must not become a series.
    reasons = Counter(
        (job.queue if job.queue in queues else "", job.reasons[0].code) for job in jobs if not job.started
    )
    yield gauge("pumice_waiting_jobs", "Jobs that wait to start, by leading reason.", [_QUEUE_NAME, "reason"], reasons)
    yield GaugeMetricFamily("volcano_unschedule_job_count", "Jobs that wait to start.", reasons.total())
    pods = sum(len(job.waiting_pods) for job in jobs)
    yield GaugeMetricFamily("volcano_unschedule_task_count", "Pods that could not be placed.", pods)
