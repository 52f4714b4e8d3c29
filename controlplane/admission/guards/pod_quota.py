"""Whether a tenant's quota has room for a pod that Pumice does not place. Pure."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from controlplane.cluster.scope import current_scope
from scheduler.manifests.amounts import (
    ASCEND_PREFIX,
    OTHER_GPUS,
    Amounts,
    add_to,
    gpus_in,
    is_gpu,
    is_plentiful,
    parse_amounts,
    pod_request,
    total_of,
)
from scheduler.manifests.gpus import MIG_RESOURCE, TIME_SLICED, Holding, is_model
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import ManifestError, object_key
from scheduler.manifests.names import GROUP_NAME, POD_SETS
from scheduler.manifests.volcano.scheduling import PodGroup, Queue
from scheduler.queues.directory import Directory
from scheduler.reasons.base import amounts_text
from scheduler.state.queues.tree import QueueRecord
from scheduler.workloads.pod_sets import has_joined, is_for_queueing, makers_of

_PARTS = (MIG_RESOURCE, TIME_SLICED, "volcano.sh/vgpu-")


class Charge(NamedTuple):
    queue: str
    request: Amounts

    def on(self, model: str) -> "Charge":
        """With its GPUs charged to their model too."""
        return Charge(self.queue, self.request | Holding.of(self.request, {}, model).request)


def counted_devices(queues: Iterable[Queue]) -> str:
    """In CEL, whether the resource `name` counts towards GPUs, or has a limit in one of the queues."""
    limited = {name for queue in queues for name in queue.spec.capability if not is_plentiful(name)}
    prefixes = json.dumps([*_PARTS, ASCEND_PREFIX])
    return (
        f"(name.endsWith('/gpu') || name in {json.dumps(sorted({*OTHER_GPUS, *limited}))} || "
        f"{prefixes}.exists(prefix, name.startsWith(prefix)))"
    )


def is_foreign(pod: Pod) -> bool:
    return pod.spec.scheduler_name not in current_scope().scheduler_names


def goes_around(pod: Pod) -> bool:
    """Whether a new pod asks for devices, and is not for Pumice to place."""
    return bool((pod.spec.node_name or is_foreign(pod)) and (pod.spec.resource_claims or _devices(pod)))


def may_hold_parts(pod: Pod) -> bool:
    """Whether it has what may count as GPUs, by an amount that only the scheduler can tell."""
    return bool(pod.spec.resource_claims) or not all(map(is_gpu, _devices(pod)))


def _devices(pod: Pod) -> set[str]:
    containers = (*pod.spec.init_containers, *pod.spec.containers)
    return {name for each in containers for name in each.resources.limits if "/" in name}


def charge_of(pod: Pod, groups: Mapping[str, PodGroup], directory: Directory) -> Charge | None:
    """For a pod of a tenant's namespace: its group's queue if the tenant may use that, and else the default one."""
    try:
        request = pod_request(pod.spec)
    except ManifestError:
        return None
    namespace, tenancy = pod.metadata.namespace, directory.tenancy
    default = Charge(tenancy.default_queues[namespace], request)
    if is_foreign(pod) and all(map(is_plentiful, request)):
        return None
    if group := _group_of(pod, groups):
        queue = tenancy.queue_for(namespace, group.spec.queue)
        if queue in directory.all and tenancy.may_use(namespace, directory.path(queue)):
            return Charge(queue, request)
    return default


def _group_of(pod: Pod, groups: Mapping[str, PodGroup]) -> PodGroup | None:
    """Another scheduler's pod has only the group of a queued job, which it joins a moment after it is made."""
    meta = pod.metadata
    named = groups.get(object_key(meta.namespace, meta.annotations.get(GROUP_NAME, "")))
    if not is_foreign(pod) or has_joined(pod, named):
        return named
    makers = set(makers_of(meta))
    for group in groups.values() if makers else ():
        if POD_SETS in group.metadata.annotations and group.status.phase in ("Inqueue", "Running"):
            owner = group.metadata.controller
            if owner and group.metadata.namespace == meta.namespace and (owner.kind, owner.name) in makers:
                return group if is_for_queueing(group) else None
    return None


def uncountable(pod: Pod, directory: Directory) -> str:
    """What it asks for that counts towards its tenant's GPUs, by an amount that only the scheduler can tell, or ""."""
    queue = directory.tenancy.default_queues[pod.metadata.namespace]
    limits = {name for key in directory.path(queue) for name in _capability(directory, key)}
    if not any(is_gpu(name) or is_model(name) for name in limits):
        return ""
    parts = sorted(name for name in _devices(pod) if name.startswith(_PARTS))
    if parts and not limits.intersection(parts):
        return parts[0]
    return "a resource claim" if pod.spec.resource_claims else ""


def limits_models(queue: str, directory: Directory) -> bool:
    return any(is_model(name) for key in directory.path(queue) for name in _capability(directory, key))


def shortfall(
    wanted: Charge, held: Iterable[Charge], directory: Directory, unreported: Iterable[Charge] | None = None
) -> str:
    """Why it does not fit, or "". `held` is what the tenant's pods request. Others' use is what their Queues report.

    Only a Queue's status measures parts of GPUs. If the tenant has any, give the charges that are `unreported` there.
    """
    path, tenancy = directory.path(wanted.queue), directory.tenancy
    own, late = _by_queue(held, directory), _by_queue(unreported or (), directory)
    others: Amounts = {}
    parts: Amounts = {}
    for below, key in zip(["", *path], path, strict=False):
        is_own = tenancy.owner(directory.path(key)) is not None
        for child in () if is_own else set(directory.children(key)) - {below}:
            reported = _reported(directory, child)
            add_to(others, {name: max(0, held - own.get(child, {}).get(name, 0)) for name, held in reported.items()})
        if is_own and unreported is not None:
            for name, amount in total_of([_reported(directory, key), late.get(key, {})]).items():
                if is_gpu(name) or is_model(name):
                    parts[name] = max(parts.get(name, 0), amount - own.get(key, {}).get(name, 0))
        used, limits = total_of([own.get(key, {}), parts, others]), _capability(directory, key)
        asked = {name: amount for name, amount in wanted.request.items() if name in limits}
        if not gpus_in(wanted.request) and all(map(is_plentiful, asked)):
            continue
        if left := {
            name: max(0, limits[name] - used.get(name, 0))
            for name in asked
            if used.get(name, 0) + asked[name] > limits[name]
        }:
            where = f"the quota {key}" if is_own else "a quota above the tenant's"
            needs = amounts_text({name: asked[name] for name in left})
            return f"it needs {needs}, and {where} has {amounts_text(left)} left"
    return ""


def _by_queue(charges: Iterable[Charge], directory: Directory) -> dict[str, Amounts]:
    totals: dict[str, Amounts] = {}
    for charge in charges:
        for key in directory.path(charge.queue):
            add_to(totals.setdefault(key, {}), charge.request)
    return totals


def _reported(directory: Directory, key: str) -> Amounts:
    try:
        return parse_amounts(directory.all[key].status.allocated, "status.allocated")
    except ManifestError:
        return {}


def _capability(directory: Directory, key: str) -> Amounts:
    try:
        return QueueRecord.read(directory.all[key]).capability
    except ManifestError:
        return {}
