"""How busy GPUs are, by the series of NVIDIA's DCGM exporter."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from controlplane.cluster.workloads import asks_for_devices
from controlplane.runtime.load.prometheus import query
from scheduler.framework.metrics_source import MetricsSource
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import object_key
from scheduler.manifests.names import GROUP_NAME
from scheduler.state.readings import IDLE_MINUTES, IDLE_PERCENT, MEAN_MINUTES

_USE = "DCGM_FI_DEV_GPU_UTIL"
#: The exporter spells the node's label in either way, by its version.
_BY_GPU = "max by (UUID, Hostname, hostname, namespace, pod, exported_namespace, exported_pod)"
_MEANS = f"{_BY_GPU} (avg_over_time({_USE}[{MEAN_MINUTES}m]) and {_USE})"

FindPod = Callable[[str], Pod | None]


class NodeUse(NamedTuple):
    gpus: int
    #: The sum of their mean use, in whole GPUs.
    busy: float


class IdleHolder(NamedTuple):
    namespace: str
    pod: str
    group: str
    node: str
    gpus: int


@dataclass(frozen=True, slots=True)
class GpuReport:
    at: float
    nodes: Mapping[str, NodeUse]
    idle: tuple[IdleHolder, ...]


def read_gpus(source: MetricsSource, find_pod: FindPod, now: float) -> GpuReport:
    """Raises ExchangeFailed."""
    # A GPU has a series for each pod that shares it.
    by_gpu: dict[str, tuple[str, float]] = {}
    for labels, percent in query(source, _MEANS):
        holder, uuid = _holder(labels, find_pod), labels.get("UUID", "")
        if holder or uuid not in by_gpu:
            node = holder.spec.node_name if holder else labels.get("Hostname") or labels.get("hostname", "")
            by_gpu[uuid] = node, min(100.0, max(0.0, percent)) / 100
    nodes: dict[str, NodeUse] = {}
    for node, busy in by_gpu.values():
        before = nodes.get(node, NodeUse(0, 0.0))
        nodes[node] = NodeUse(before.gpus + 1, before.busy + busy)
    return GpuReport(now, nodes, _idle(source, find_pod, now) if nodes else ())


def peaks_by_pod(source: MetricsSource, find_pod: FindPod, seconds: int) -> dict[str, float]:
    """By key, the most that any GPU of a pod was used over that span, in percent. Raises ExchangeFailed."""
    found: dict[str, float] = {}
    for labels, percent in query(source, _peaks(f"{seconds}s")):
        if pod := _holder(labels, find_pod):
            found[pod.key] = max(percent, found.get(pod.key, 0.0))
    return found


def _peaks(span: str) -> str:
    """Only of series that cover the whole span."""
    return f"{_BY_GPU} (max_over_time({_USE}[{span}]) and {_USE} and {_USE} offset {span})"


def _idle(source: MetricsSource, find_pod: FindPod, now: float) -> tuple[IdleHolder, ...]:
    held = set()
    for labels, _ in query(source, f"{_peaks(f'{IDLE_MINUTES}m')} < {IDLE_PERCENT}"):
        pod = _holder(labels, find_pod)
        # An earlier pod may have had its name.
        if pod and not (pod.status.start_time and now - pod.status.start_time.timestamp() < IDLE_MINUTES * 60):
            meta = pod.metadata
            holder = meta.namespace, meta.name, meta.annotations.get(GROUP_NAME, ""), pod.spec.node_name
            held.add((holder, labels.get("UUID", "")))
    return tuple(IdleHolder(*holder, gpus) for holder, gpus in sorted(Counter(each for each, _ in held).items()))


def _holder(labels: Mapping[str, str], find_pod: FindPod) -> Pod | None:
    """Unless Prometheus honours the exporter's labels, it renames them, and `pod` is then the exporter's own."""
    prefix = "exported_" if "exported_pod" in labels else ""
    namespace = labels.get(f"{prefix}namespace") or labels.get("namespace", "")
    pod = find_pod(object_key(namespace, labels.get(f"{prefix}pod", "")))
    return pod if pod and pod.spec.node_name and not pod.ended and asks_for_devices(pod) else None
