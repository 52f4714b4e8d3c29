"""Nodes and pods as rows of the mirror."""

from collections.abc import Iterable

from msgspec.structs import replace

from controlplane.db.mirror.holdings import Owner
from controlplane.db.mirror.models import NodeState, as_gpus
from controlplane.db.mirror.node_health import health_columns, state_of
from controlplane.db.mirror.recent import Recent
from controlplane.db.mirror.tables import Row, clamped, identity_columns, storable_name
from scheduler.manifests.amounts import Amounts, gpus_in, parse_amounts, pod_request
from scheduler.manifests.gpus import ONE, Holding, model_of, whole_gpus
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod, PodSpec
from scheduler.manifests.meta import ManifestError, ResourceList, Unreadable
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT, TASK_SPEC
from scheduler.plan.reports import NodeReport

_gpus_asked = Recent[PodSpec, int](lambda spec: gpus_in(pod_request(spec)))


def node_row(obj: Node | Unreadable, report: NodeReport | None, holders: Iterable[tuple[Owner, int]] = ()) -> Row:
    problems = [obj.error] if isinstance(obj, Unreadable) else []
    node = Node() if isinstance(obj, Unreadable) else obj
    allocatable = readable_amounts(node.status.allocatable, "status.allocatable", problems)
    allocated = report.allocated if report else {}
    sick = dict(report.sick) if report else {}
    state = NodeState.UNREADABLE if problems else state_of(node, sick)
    # The scheduler reports on no node that is outside its scope, or that it has yet to see.
    usable, held = (report.gpus, report.gpus_held) if report else (gpus_in(allocatable) * ONE, 0)
    usable, held = clamped(usable), clamped(held)
    # A share counts as the larger of its memory and its cores, so shares can add up to more than their cards.
    total = clamped(max(_with_failed(usable, allocatable, node), 0 if report and report.devices else held))
    usable = max(0, usable - ONE * sum(not each.healthy for each in (report.devices if report else ())))
    return identity_columns(obj) | {
        "state": state,
        "gpu_model": storable_name(report.model if report else model_of(obj.metadata.labels)),
        **_by_state("thousandths", node, state, total, usable, held),
        **_by_state("gpus", node, state, *map(whole_gpus, (total, usable, min(total, held)))),
        **health_columns(node, sick),
        "thousandths_lost": max(0, total - usable),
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


def _with_failed(usable: int, allocatable: Amounts, node: Node) -> int:
    """A device that fails lowers `allocatable` but not `capacity`, and its pod may still hold it."""
    working = gpus_in(allocatable)
    failed = max(0, gpus_in(readable_amounts(node.status.capacity, "status.capacity", [])) - working)
    return usable + failed * min(ONE, usable // working) if working else max(usable, failed * ONE)


def _by_state(unit: str, node: Node, state: NodeState, total: int, usable: int, held: int) -> Row:
    free = max(0, usable - held) if state == NodeState.READY else 0
    return {
        unit: total,
        f"{unit}_allocated": held,
        f"{unit}_free": free,
        f"{unit}_tainted": free if any(taint.is_hard for taint in node.spec.taints) else 0,
        f"{unit}_unavailable": max(0, total - held - free),
    }


def _adding_up(holders: Iterable[tuple[Owner, int]], allocated: int) -> list[tuple[str, str, str, float]]:
    """The watch and the scheduler's report are not in step, and some pods belong to no job."""
    shares = []
    for owner, thousandths in (*holders, (Owner(), allocated)):
        if share := min(thousandths, allocated):
            shares.append((*owner, as_gpus(share)))
            allocated -= share
    return shares


def pod_row(pod: Pod | Unreadable, group: str, holding: Holding | None = None) -> Row:
    meta = pod.metadata
    row = identity_columns(pod) | {
        "namespace": meta.namespace,
        "group": storable_name(group),
        "task": meta.annotations.get(TASK_SPEC) or meta.labels.get(TASK_SPEC, ""),
        "node": "",
        "phase": "Unreadable",
        "reason": "",
        "gpus": 0,
        "thousandths": 0,
        "gpu_model": storable_name(holding.model) if holding else "",
    }
    if isinstance(pod, Unreadable):
        return row
    row["node"], row["reason"] = pod.spec.node_name, storable_name(pod.status.reason)
    try:
        held = holding.thousandths if holding else _gpus_asked(replace(pod.spec, node_name="")) * ONE
    except ManifestError:
        return row
    row["gpus"], row["thousandths"] = clamped(whole_gpus(held)), clamped(held)
    row["phase"] = "Terminating" if meta.deletion_timestamp else pod.status.phase
    return row


def readable_amounts(quantities: ResourceList, field: str, problems: list[str]) -> Amounts:
    try:
        return parse_amounts(quantities, field)
    except ManifestError as error:
        problems.append(str(error))
        return {}
