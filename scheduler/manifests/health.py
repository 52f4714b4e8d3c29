"""What nodes and pods say of their health, and the limits that a queue sets on a gang's trouble."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from scheduler.manifests.duration import parse_duration
from scheduler.manifests.kubernetes.node import Node, NodeCondition
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.names import QUARANTINE, READY_TIMEOUT, REPAIR_TIMEOUT

_NODE_PROBLEM_DETECTOR = (
    *("KernelDeadlock", "ReadonlyFilesystem", "XfsShutdown", "CperHardwareErrorFatal", "CorruptDockerOverlay2"),
    *("KubeletUnhealthy", "ContainerRuntimeUnhealthy"),
)
_NVSENTINEL = (
    *("GpuMemWatch", "GpuPcieWatch", "GpuNvlinkWatch", "GpuDriverWatch", "GpuInforomWatch", "GpuSmWatch"),
    *("GpuMcuWatch", "GpuPmuWatch", "SysLogsXIDError", "SysLogsSXIDError", "SysLogsGPUFallenOff"),
    *("NVSwitchFatalError", "NVSwitchDown"),
)
_AKS = (
    *("GPUMissing", "XIDErrors", "NVLinkStatusInactive", "IBLinkFlapping"),
    *("FilesystemCorruptionProblem", "KubeletProblem", "ContainerRuntimeProblem"),
)
_EKS = ("AcceleratedHardwareReady", "KernelReady", "ContainerRuntimeReady", "NetworkingReady", "StorageReady")
#: By condition, the status with which it says that a node is sick. GKE runs node-problem-detector.
SICK_WHEN = dict.fromkeys((*_NODE_PROBLEM_DETECTOR, *_NVSENTINEL, *_AKS), "True") | dict.fromkeys(_EKS, "False")

#: The condition of a PodGroup that has lost pods.
PODS_LOST = "PodsLost"
#: How long a node is unreachable before its pods are given up.
UNREACHABLE_S = 300.0
#: A fault that reaches more than this share of the nodes is taken to lie elsewhere.
WIDESPREAD = 0.2
#: How a container runtime says that the node, and not the image or the command, is why it cannot start a container.
_NODES_FAULT = re.compile(
    r"nvidia-container-cli: (initialization|detection|device|mount) error|unresolvable CDI devices"
    r"|failed to initialize NVML|Driver/library version mismatch|read-only file system: unknown|input/output error",
    re.IGNORECASE,
)
#: From here on the runtime speaks of the job's own command, folder or volumes, and quotes them.
_JOBS_OWN = re.compile(r"exec:|chdir to cwd|error mounting|mount ?point|subPath")
_START_ERRORS = ("CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun")


class Timeouts(NamedTuple):
    """In seconds. 0 is never."""

    repair: float = 300.0
    ready: float = 1800.0

    @classmethod
    def read(cls, meta: ObjectMeta, above: "Timeouts") -> "Timeouts":
        """A queue's own, or else those `above` it. Raises ManifestError."""

        def seconds(key: str, otherwise: float) -> float:
            try:
                return parse_duration(meta.annotations[key]) if key in meta.annotations else otherwise
            except ValueError as error:
                raise ManifestError(f"metadata.annotations.{key}", str(error)) from None

        return cls(seconds(REPAIR_TIMEOUT, above.repair), seconds(READY_TIMEOUT, above.ready))


def is_widespread(affected: int, nodes: int) -> bool:
    return affected > max(1, WIDESPREAD * nodes)


def ailments(node: Node, sick_when: Mapping[str, str]) -> list[NodeCondition]:
    return [each for each in node.status.conditions if sick_when.get(each.type) == each.status]


def unreachable_since(node: Node) -> float | None:
    """None for a node whose kubelet still reports, since that one stops its pods itself."""
    ready = next((each for each in node.status.conditions if each.type == "Ready"), None)
    since = ready.last_transition_time if ready and ready.status == "Unknown" else None
    return since.timestamp() if since else None


def lost_since(pod: Pod, node: Node) -> float | None:
    """From when on the pod was both being deleted and on a node that is not ready. None if it is not."""
    meta = pod.metadata
    if node.ready or not meta.deletion_timestamp:
        return None
    changes = (each.last_transition_time for each in node.status.conditions if each.type == "Ready")
    # The timestamp is the end of the grace period.
    deleted = meta.deletion_timestamp.timestamp() - (meta.deletion_grace_period_seconds or 0)
    return max([deleted, *(each.timestamp() for each in changes if each)])


def is_quarantined(node: Node) -> bool:
    return any(each.key == QUARANTINE for each in node.spec.taints)


def is_rejected(pod: Pod) -> bool:
    """Whether the kubelet could not give it its devices, so that nothing of it has run."""
    return pod.status.phase == "Failed" and pod.status.reason == "UnexpectedAdmissionError"


def nodes_fault(pod: Pod) -> str:
    """The kubelet's words, if it rejected the pod or could not start it for a cause that lies in the node."""
    status = pod.status
    if is_rejected(pod):
        return status.message or status.reason
    states = (each.state for each in (*status.init_container_statuses, *status.container_statuses))
    for said in filter(None, (each.waiting or each.terminated for each in states)):
        if said.reason in _START_ERRORS and _NODES_FAULT.search(_JOBS_OWN.split(said.message, maxsplit=1)[0]):
            return said.message
    return ""
