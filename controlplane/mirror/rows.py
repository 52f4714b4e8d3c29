"""Queues, nodes and pods as rows of the mirror."""

from collections.abc import Collection

from controlplane.mirror import models
from controlplane.mirror.models import NodeState
from controlplane.mirror.tables import Row, clamped, identity_columns, storable_name
from scheduler.manifests.codec import plain
from scheduler.manifests.meta import ManifestError, ResourceList, Unreadable
from scheduler.manifests.names import GPU_MODEL, GROUP_NAME, TASK_SPEC
from scheduler.manifests.node import Node
from scheduler.manifests.pod import Pod
from scheduler.manifests.scheduling import Queue
from scheduler.reports import NodeReport, QueueReport
from scheduler.resources import Amounts, gpus_in, parse_amounts, pod_request

#: The columns of a queue that only the scheduler knows.
QUEUE_REPORT_COLUMNS = ("allocated", "inqueue", "pending", "limit")


def stored_queues(names: Collection[str]) -> dict[str, Row]:
    """What `queue_row` needs of the rows that are there."""
    rows = models.Queue.objects.filter(key__in=names).values("key", "uid", "spec", "spec_version")
    return {row["key"]: dict(row) for row in rows}


def queue_row(obj: Queue | Unreadable, report: QueueReport | None, stored: Row | None) -> Row:
    problems = [obj.error] if isinstance(obj, Unreadable) else []
    queue = Queue() if isinstance(obj, Unreadable) else obj
    spec, row = queue.spec, identity_columns(obj)
    row |= {
        "parent": spec.parent,
        "state": queue.status.state or ("Unknown" if problems else "Open"),
        "weight": spec.weight,
        "priority": spec.priority,
        "reclaimable": spec.reclaimable is not False,
        "capability": _amounts(spec.capability, "spec.capability", problems),
        "deserved": _amounts(spec.deserved, "spec.deserved", problems),
        "guarantee": _amounts(spec.guarantee.resource, "spec.guarantee.resource", problems),
        "problem": "; ".join(problems),
        "spec": plain(spec),
        "spec_version": row["version"],
    }
    if stored and (stored["uid"], stored["spec"]) == (row["uid"], row["spec"]):
        row["spec_version"] = stored["spec_version"]
    return row | {column: getattr(report, column) if report else {} for column in QUEUE_REPORT_COLUMNS}


def node_row(obj: Node | Unreadable, report: NodeReport | None) -> Row:
    problems = [obj.error] if isinstance(obj, Unreadable) else []
    node = Node() if isinstance(obj, Unreadable) else obj
    allocatable = _amounts(node.status.allocatable, "status.allocatable", problems)
    allocated = report.allocated if report else {}
    if problems:
        state = NodeState.UNREADABLE
    elif not node.ready:
        state = NodeState.NOT_READY
    else:
        state = NodeState.CORDONED if node.spec.unschedulable else NodeState.READY
    # A device that fails lowers `allocatable` but not `capacity`, and its pod may still hold it.
    usable, held = clamped(gpus_in(allocatable)), clamped(gpus_in(allocated))
    gpus = max(usable, held, clamped(gpus_in(_amounts(node.status.capacity, "status.capacity", []))))
    free = max(0, usable - held) if state == NodeState.READY else 0
    return identity_columns(obj) | {
        "state": state,
        "gpu_model": obj.metadata.labels.get(GPU_MODEL, ""),
        "gpus": gpus,
        "gpus_allocated": held,
        "gpus_free": free,
        "gpus_tainted": free if any(taint.effect != "PreferNoSchedule" for taint in node.spec.taints) else 0,
        "gpus_unavailable": gpus - held - free,
        "problem": "; ".join(problems),
        "allocatable": allocatable,
        "allocated": allocated,
        "taints": node.spec.taints,
        "labels": obj.metadata.labels,
    }


def pod_row(pod: Pod | Unreadable) -> Row | None:
    meta = pod.metadata
    if not (group := meta.annotations.get(GROUP_NAME)):
        return None
    row = identity_columns(pod) | {
        "namespace": meta.namespace,
        "group": storable_name(group),
        "task": meta.annotations.get(TASK_SPEC) or meta.labels.get(TASK_SPEC, ""),
        "node": "",
        "phase": "Unreadable",
        "gpus": 0,
    }
    if isinstance(pod, Unreadable):
        return row
    row["node"] = pod.spec.node_name
    try:
        row["gpus"] = clamped(gpus_in(pod_request(pod.spec)))
    except ManifestError:
        return row
    row["phase"] = "Terminating" if meta.deletion_timestamp else pod.status.phase
    return row


def _amounts(quantities: ResourceList, field: str, problems: list[str]) -> Amounts:
    try:
        return parse_amounts(quantities, field)
    except ManifestError as error:
        problems.append(str(error))
        return {}
