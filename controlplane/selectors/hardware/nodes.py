"""Nodes and their GPUs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, QuerySet, Sum

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import GPU_STATES, Job, Node, Pod, as_gpus
from controlplane.selectors.redaction import LazyRedactor, redacted
from controlplane.selectors.scope import UNSET, matching, visible
from scheduler.reasons.redaction import IN_USE, Naming

_COLUMNS = ("name", "state", "gpu_model", "gpus", "gpus_allocated", "gpus_free", "gpus_unavailable")
#: What `list_nodes` can order by. A leading `-` reverses it.
NODE_ORDERINGS = tuple(sign + name for name in _COLUMNS for sign in ("", "-"))
#: A lost GPU is unavailable too, or still allocated.
GPU_FILTERS = (*GPU_STATES, "lost")

_SUMS = {"nodes": Count("key"), "total": Sum("thousandths", default=0)} | {
    state: Sum(f"thousandths_{state}", default=0) for state in GPU_STATES
}


@dataclass(frozen=True, slots=True)
class GpuCounts:
    nodes: int
    total: float
    allocated: float
    free: float
    unavailable: float
    #: "" in the totals, and for nodes without a model label.
    gpu_model: str = ""
    #: Those of the free ones that are on tainted nodes.
    tainted: float = 0


def list_nodes(
    *, actor: User, state: str = "", gpu_model: str = "", gpus: str = "", search: str = "", ordering: str = ""
) -> QuerySet[Node]:
    """`gpus` keeps the nodes that have a GPU which is in that state. UNSET as the model keeps unlabelled GPU nodes."""
    nodes = matching(_nodes(actor), state=state, name__icontains=search.strip())
    nodes = nodes.filter(gpu_model="", gpus__gt=0) if gpu_model == UNSET else matching(nodes, gpu_model=gpu_model)
    if gpus in GPU_FILTERS:
        nodes = nodes.filter(**{f"thousandths_{gpus}__gt": 0})
    column = ordering.replace("gpus", "thousandths") if ordering in NODE_ORDERINGS else "name"
    return nodes.order_by(column, "key")


def get_node(*, actor: User, name: str) -> Node:
    """Raises Node.DoesNotExist."""
    if name and (node := matching(_nodes(actor), key=name).first()):
        return node
    raise Node.DoesNotExist(f"There is no node {name}.")


def node_pods(*, actor: User, node: Node) -> list[tuple[Pod, Job | None]]:
    """Those of the actor's jobs that have not ended, the largest first."""
    pods = visible(Pod, actor).filter(node=node.key).exclude(phase__in=("Succeeded", "Failed"))
    jobs = visible(Job, actor).filter(namespace__in=pods.values("namespace"), group__in=pods.values("group"))
    by_group = {(job.namespace, job.group): job for job in jobs.only("namespace", "name", "kind", "group", "known_as")}
    return [(pod, by_group.get((pod.namespace, pod.group))) for pod in pods.order_by("-thousandths", "key")]


def gpu_totals(*, actor: User, names: Collection[str] | None = None) -> GpuCounts:
    """Of all nodes, or of those named. `nodes` counts those without GPUs too."""
    nodes = visible(Node, actor)
    return _counts((nodes if names is None else nodes.filter(key__in=names)).aggregate(**_SUMS))


def gpus_by_model(*, actor: User) -> list[GpuCounts]:
    """The most numerous model first."""
    rows: Iterable[Mapping[str, Any]] = visible(Node, actor).filter(gpus__gt=0).values("gpu_model").annotate(**_SUMS)
    return sorted(map(_counts, rows), key=lambda each: (-each.total, each.gpu_model))


def _counts(sums: Mapping[str, Any]) -> GpuCounts:
    return GpuCounts(**{**sums, **{name: as_gpus(sums[name]) for name in ("total", *GPU_STATES)}})


def _nodes(actor: User) -> QuerySet[Node]:
    return redacted(visible(Node, actor), actor, _hide_others)


def _hide_others(node: Node, redactor: LazyRedactor) -> None:
    """A node that is set aside for a tenant says so in a label or a taint. A kubelet's words may name any pod."""
    node.holders, node.drained_for, node.quarantine_reason = [], "", ""
    for condition in node.conditions:
        condition["reason"] = redactor().prose(condition["reason"])
    for entry in node.history:
        entry["job"] = redactor().shown(entry["job"], Naming.OBJECT)
        entry["detail"] = "" if entry["job"] in ("", IN_USE) else redactor().prose(entry["detail"])
    node.labels = {key: value for key, value in node.labels.items() if not redactor().names_another(f"{key}={value}")}
    node.taints = [
        {"key": IN_USE, "effect": taint.get("effect", "")}
        if redactor().names_another(f"{taint.get('key', '')}={taint.get('value', '')}")
        else taint
        for taint in node.taints
    ]
