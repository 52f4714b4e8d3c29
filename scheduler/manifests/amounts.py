"""Amounts of several resources, and what a pod asks for."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from scheduler.manifests.kubernetes.pod import Container, PodSpec, ResourceRequirements
from scheduler.manifests.meta import ManifestError, Quantity
from scheduler.manifests.names import MODEL_KEY, PART_KEY
from scheduler.manifests.quantity import QuantityError, to_amount, to_quantity

#: Resource name to amount, in the units of `scheduler.manifests.quantity`. Python integers, so sums never wrap.
Amounts = dict[str, int]
#: Amounts in which whole GPUs may have a fraction.
Measured = Mapping[str, float]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
#: `deviceclass/<class>` counts claimed devices, and `<dimension>.deviceclass/<class>` their capacity.
DEVICE_CLASS = "deviceclass/"
#: `minResources` may repeat its amounts under these prefixes, for ResourceQuotas.
_QUOTA_KEYS = ("requests.", "limits.", "count/")
OTHER_GPUS = ("gpu.intel.com/i915", "gpu.intel.com/xe", "habana.ai/gaudi")
ASCEND_PREFIX = "huawei.com/Ascend"


def parse_amounts(quantities: Mapping[str, Quantity], field: str) -> Amounts:
    """Raises ManifestError, naming the entry below `field`."""
    amounts = {}
    for resource, quantity in quantities.items():
        try:
            amounts[resource] = to_amount(resource, quantity)
        except QuantityError as error:
            raise ManifestError(f"{field}.{resource}", str(error)) from None
    return amounts


def without_quota_keys(amounts: Mapping[str, int]) -> Amounts:
    """The real, non-zero amounts of a PodGroup's `minResources`."""
    return {key: amount for key, amount in amounts.items() if amount and not key.startswith((*_QUOTA_KEYS, PART_KEY))}


def format_amounts(amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: to_quantity(resource, amount) for resource, amount in sorted(amounts.items())}


def add_to(total: Amounts, amounts: Mapping[str, int], times: int = 1) -> None:
    """Adds in place, and drops what comes to zero."""
    for resource, amount in amounts.items():
        if new := total.get(resource, 0) + amount * times:
            total[resource] = new
        else:
            total.pop(resource, None)


def total_of(parts: Iterable[Mapping[str, int]]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        add_to(total, part)
    return total


def excess(amounts: Mapping[str, int], over: Mapping[str, int]) -> Amounts:
    """By how much each amount is above its counterpart, leaving out those that are not."""
    above = {}
    for name, amount in amounts.items():
        if (by := amount - over.get(name, 0)) > 0:
            above[name] = by
    return above


def larger_of(first: Mapping[str, int], second: Mapping[str, int]) -> Amounts:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in {**first, **second}}


def dominant_share(amounts: Measured, of: Mapping[str, int]) -> float:
    """The largest fraction over the resources of `of`. Any amount of a resource that is 0 there counts as all."""
    most = None
    for name, amount in amounts.items():
        if amount and (whole := of.get(name)) is not None:
            share = amount / whole if whole else 1.0
            if most is None or share > most:
                most = share
    return most or 0.0


@lru_cache(maxsize=1024)
def is_gpu(resource: str) -> bool:
    """Whether the resource counts whole GPUs, of any vendor."""
    if is_metered_apart(resource):
        return False
    return resource.endswith("/gpu") or resource in OTHER_GPUS or resource.startswith(ASCEND_PREFIX)


def is_plentiful(resource: str) -> bool:
    """Whether every node has it, as opposed to devices."""
    return "/" not in resource


def is_metered_apart(resource: str) -> bool:
    """Whether a book decides where the resource is to be had, and not a node's allocatable. Queues still count it."""
    if resource.startswith((MODEL_KEY, PART_KEY)):
        return True
    is_of_npu = resource.startswith("huawei.com/") and resource.endswith(("-memory", "-core"))
    return is_of_npu or DEVICE_CLASS in resource or resource.endswith(("memory-percentage", "mem-percentage"))


def on_nodes(request: Mapping[str, int]) -> Amounts:
    """The part of a request that a node's allocatable must cover."""
    return {name: amount for name, amount in request.items() if "/" not in name or not is_metered_apart(name)}


def gpus_in(amounts: Mapping[str, int]) -> int:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def pod_request(spec: PodSpec, field: str = "spec") -> Amounts:
    """What a node must have free for the pod, by Kubernetes' rules. A limit stands in for a missing request.

    Zero amounts and the pod's own slot (`pods`) are left out. Raises ManifestError.
    """
    request = peak_of(spec, _request, field)
    if spec.resources:
        request |= _pod_level(spec.resources, request, f"{field}.resources")
    add_to(request, parse_amounts(spec.overhead, f"{field}.overhead"))
    return {resource: amount for resource, amount in sorted(request.items()) if amount}


def peak_of(spec: PodSpec, read: Callable[[Container, str], Amounts], field: str = "spec") -> Amounts:
    """The most that the pod's containers need at one time. `read` is given each container and its field."""
    running = total_of(read(each, f"{field}.containers[{i}]") for i, each in enumerate(spec.containers))
    sidecars: Amounts = {}
    starting: Amounts = {}
    for i, container in enumerate(spec.init_containers):
        own = read(container, f"{field}.initContainers[{i}]")
        if container.is_sidecar:
            add_to(sidecars, own)
        else:
            starting = larger_of(starting, total_of([sidecars, own]))
    add_to(running, sidecars)
    return larger_of(running, starting)


def _request(container: Container, field: str) -> Amounts:
    limits = parse_amounts(container.resources.limits, f"{field}.resources.limits")
    return limits | parse_amounts(container.resources.requests, f"{field}.resources.requests")


def _pod_level(resources: ResourceRequirements, of_containers: Amounts, field: str) -> Amounts:
    limits = parse_amounts(resources.limits, f"{field}.limits")
    given = {name: amount for name, amount in limits.items() if name not in of_containers}
    given |= parse_amounts(resources.requests, f"{field}.requests")
    return {name: amount for name, amount in given.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")}
