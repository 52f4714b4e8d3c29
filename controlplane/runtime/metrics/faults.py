"""The metrics of failing hardware, and of the GPU time that it costs."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from prometheus_client.core import GaugeMetricFamily

from controlplane.runtime.metrics.registry import Metrics, gauge
from scheduler.manifests.gpus import ONE
from scheduler.manifests.health import is_quarantined, is_widespread
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.node_history import STRIKES, history_of, strikes
from scheduler.plan.reports import JobReport, NodeReport
from scheduler.reasons.health import GangBroken, NodeNotReady

NOT_READY, QUARANTINED, SICK, WITHHELD, HEALTHY = HEALTHS = (
    *("not_ready", "quarantined", "sick"),
    *("quarantine_withheld", "healthy"),
)
BROKEN_GANG = "broken_gang"


class Faults:
    """What stood idle at one scrape is taken to have done so until the next."""

    def __init__(self, metrics: Metrics, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds, self._clock, self._lock = metrics.fault_gpu_seconds, clock, threading.Lock()
        self._idle: dict[str, float] = {}
        self._since = clock()

    def collect(
        self, nodes: Sequence[Node], reports: Mapping[str, NodeReport], jobs: Sequence[JobReport]
    ) -> Iterator[GaugeMetricFamily]:
        counts, idle = Counter[str](), dict.fromkeys((NOT_READY, QUARANTINED, SICK, BROKEN_GANG), 0)
        for node in nodes:
            report = reports.get(node.key)
            counts[health := _health_of(node, report)] += 1
            if report and health in idle:
                idle[health] += report.gpus if health == NOT_READY else max(0, report.gpus - report.gpus_held)
        broken = [job for job in jobs if any(isinstance(each, GangBroken) for each in job.reasons)]
        idle[BROKEN_GANG] = sum(sum(job.gpus.values()) for job in broken)
        self._book(gpus := {cause: thousandths / ONE for cause, thousandths in idle.items()})
        yield gauge(
            "pumice_nodes", "Nodes, by their worst fault.", ["health"], {(key,): counts[key] for key in HEALTHS}
        )
        yield gauge(
            "pumice_fault_gpus", "GPUs that faults keep from work.", ["cause"], {(key,): gpus[key] for key in gpus}
        )
        outage = is_widespread(counts[NOT_READY], len(nodes))
        yield GaugeMetricFamily("pumice_node_outage", "1 while too many nodes are not ready to act on any.", outage)
        yield GaugeMetricFamily("pumice_broken_gangs", "Gangs that have run and are below their minimum.", len(broken))
        stranded = sum(any(isinstance(each, NodeNotReady) for each in job.reasons) for job in jobs)
        yield GaugeMetricFamily("pumice_stranded_jobs", "Jobs with a pod on a node that is not ready.", stranded)

    def _book(self, idle: dict[str, float]) -> None:
        with self._lock:
            now = self._clock()
            for cause in idle:
                self._seconds.labels(cause).inc(self._idle.get(cause, 0) * (now - self._since))
            self._idle, self._since = idle, now


def _health_of(node: Node, report: NodeReport | None) -> str:
    if not node.ready:
        return NOT_READY
    if is_quarantined(node):
        return QUARANTINED
    if report and report.sick:
        return SICK
    return WITHHELD if len(strikes(history_of(node.metadata))) >= STRIKES else HEALTHY
