"""Nodes and pods as rows of the mirror."""

from collections.abc import Iterable

from controlplane.db.mirror.holdings import Owner, gpus_of
from controlplane.db.mirror.models import NodeState
from controlplane.db.mirror.tables import Row, clamped, identity_columns, storable_name
from scheduler.manifests.amounts import Amounts, gpus_in, parse_amounts
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import ManifestError, ResourceList, Unreadable
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT, GPU_MODEL, TASK_SPEC
from scheduler.plan.reports import NodeReport


def node_row(obj: Node | Unreadable, report: NodeReport | None, holders: Iterable[tuple[Owner, int]] = ()) -> Row:
    problems = [obj.error] if isinstance(obj, Unreadable) else []
    node = Node() if isinstance(obj, Unreadable) else obj
    allocatable = readable_amounts(node.status.allocatable, "status.allocatable", problems)
    allocated = report.allocated if report else {}
    if problems:
        state = NodeState.UNREADABLE
    elif not node.ready:
        state = NodeState.NOT_READY
    else:
        state = NodeState.CORDONED if node.spec.unschedulable else NodeState.READY
    # A device that fails lowers `allocatable` but not `capacity`, and its pod may still hold it.
    usable, held = clamped(gpus_in(allocatable)), clamped(gpus_in(allocated))
    gpus = max(usable, held, clamped(gpus_in(readable_amounts(node.status.capacity, "status.capacity", []))))
    free = max(0, usable - held) if state == NodeState.READY else 0
    return identity_columns(obj) | {
        "state": state,
        "gpu_model": obj.metadata.labels.get(GPU_MODEL, ""),
        "gpus": gpus,
        "gpus_allocated": held,
        "gpus_free": free,
        "gpus_tainted": free if any(taint.is_hard for taint in node.spec.taints) else 0,
        "gpus_unavailable": gpus - held - free,
        "problem": "; ".join(problems),
        "allocatable": allocatable,
        "allocated": allocated,
        "taints": node.spec.taints,
        "labels": obj.metadata.labels,
        "devices": report.devices if report else (),
        "unreadable_devices": ", ".join(report.unreadable_devices) if report else "",
        "holders": _adding_up(holders, held),
        "draining": any(taint.key == DRAIN_TAINT for taint in node.spec.taints),
        "drained_for": storable_name(obj.metadata.annotations.get(DRAIN_OWNER, "")),
    }


def _adding_up(holders: Iterable[tuple[Owner, int]], allocated: int) -> list[tuple[str, str, str, int]]:
    """The watch and the scheduler's report are not in step, and some pods belong to no job."""
    shares = []
    for owner, gpus in (*holders, (Owner(), allocated)):
        if share := min(gpus, allocated):
            shares.append((*owner, share))
            allocated -= share
    return shares


def pod_row(pod: Pod | Unreadable, group: str) -> Row:
    meta = pod.metadata
    row = identity_columns(pod) | {
        "namespace": meta.namespace,
        "group": storable_name(group),
        "task": meta.annotations.get(TASK_SPEC) or meta.labels.get(TASK_SPEC, ""),
        "node": "",
        "phase": "Unreadable",
        "reason": "",
        "gpus": 0,
    }
    if isinstance(pod, Unreadable):
        return row
    row["node"], row["reason"] = pod.spec.node_name, storable_name(pod.status.reason)
    try:
        row["gpus"] = clamped(gpus_of(pod))
    except ManifestError:
        return row
    row["phase"] = "Terminating" if meta.deletion_timestamp else pod.status.phase
    return row


def readable_amounts(quantities: ResourceList, field: str, problems: list[str]) -> Amounts:
    try:
        return parse_amounts(quantities, field)
    except ManifestError as error:
        problems.append(str(error))
        return {}
