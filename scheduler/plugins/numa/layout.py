"""One node's CPUs, read from its Numatopology."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.manifests.amounts import CPU, parse_amounts
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.numa import Numatopology, NumatopologySpec, PodAllocation

MAX_CPUS, MAX_NUMA_NODES = 8192, 16
POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


class CpuLayout(NamedTuple):
    #: Its topology manager's, as an index into POLICIES. -1 unless its CPU manager is static.
    policy: int
    #: The CPUs of each NUMA node, those that the kubelet keeps for the system, and those that no pod has.
    numa_nodes: tuple[frozenset[int], ...]
    reserved: frozenset[int]
    free: frozenset[int]
    #: By uid and by `namespace/name`, the CPUs of the pods that the exporter has seen.
    seen: dict[str, frozenset[int]]

    @classmethod
    def read(cls, topology: Numatopology) -> "CpuLayout":
        """Raises ManifestError."""
        spec = topology.spec
        numa_nodes: dict[int, set[int]] = {}
        for cpu, detail in spec.cpu_detail.items():
            numa_nodes.setdefault(detail.numa, set()).update(parse_cpus(cpu, "spec.cpuDetail"))
        if len(numa_nodes) > MAX_NUMA_NODES:
            raise ManifestError("spec.cpuDetail", f"it has more than {MAX_NUMA_NODES} NUMA nodes, which is the limit")
        policy = spec.policies.get("TopologyManagerPolicy") or "none"
        if policy not in POLICIES:
            raise ManifestError("spec.policies.TopologyManagerPolicy", f"use one of {', '.join(POLICIES)}")
        seen = {
            name: parse_cpus(
                ",".join(each.allocations.get("cpu", "") for each in pod.container_allocations), "spec.podAllocations"
            )
            for pod in spec.pod_allocations
            for name in names_of(pod)
        }
        return cls(
            POLICIES.index(policy) if spec.policies.get("CPUManagerPolicy") == "static" else -1,
            tuple(frozenset(numa_nodes[number]) for number in sorted(numa_nodes)),
            _reserved(spec),
            parse_cpus(
                spec.numares["cpu"].allocatable if "cpu" in spec.numares else "", "spec.numares.cpu.allocatable"
            ),
            seen,
        )


def names_of(pod: PodAllocation) -> set[str]:
    """As in Volcano, either one is enough to know the pod by."""
    return {pod.uid, f"{pod.namespace}/{pod.name}"} - {"", "/"}


def _reserved(spec: NumatopologySpec) -> frozenset[int]:
    """The exporter lists them as free. The kubelet rounds up, and takes them core by core from the first socket."""
    amounts = parse_amounts({CPU: spec.res_reserved.get(CPU) or "0"}, "spec.resReserved")
    count = -(-amounts.get(CPU, 0) // 1000)
    places = (
        (detail.socket, detail.core, cpu)
        for text, detail in spec.cpu_detail.items()
        for cpu in parse_cpus(text, "spec.cpuDetail")
    )
    return frozenset(cpu for *_, cpu in sorted(places)[:count]) if count else frozenset()


def parse_cpus(text: str, field: str) -> frozenset[int]:
    """Raises ManifestError."""
    cpus: set[int] = set()
    for part in set(filter(None, map(str.strip, text.split(",")))):
        match = _RANGE.fullmatch(part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last < MAX_CPUS:
            raise ManifestError(
                field, f"{part[:32]!r} is no CPU or range of CPUs below {MAX_CPUS}; write it like 0,2-4"
            )
        cpus.update(range(first, last + 1))
    return frozenset(cpus)


def format_cpus(cpus: Iterable[int]) -> str:
    return ",".join(map(str, sorted(cpus)))
