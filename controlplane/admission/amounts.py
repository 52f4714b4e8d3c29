"""The rules for the amounts of one queue of either kind, whatever is around it. Pure."""

import re
from collections.abc import Iterator
from contextlib import suppress

from scheduler.manifests.amounts import CPU, MEMORY, PODS, Amounts, excess, is_gpu, parse_amounts
from scheduler.manifests.dns import DNS_SUBDOMAIN
from scheduler.manifests.meta import ManifestError, Quantity, ResourceList
from scheduler.manifests.names import GPU
from scheduler.manifests.quantity import is_bytes, parse_quantity, scale_of, to_amount, to_quantity
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue

CAPABILITY, DESERVED, GUARANTEE = "spec.capability", "spec.deserved", "spec.guarantee.resource"
MAX_RESOURCES = 100

_RESOURCE = re.compile(rf"(?=.{{1,317}}\Z)({DNS_SUBDOMAIN}/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?", re.ASCII)
#: The only names without a domain that a pod can ask for.
_BUILT_IN = re.compile(rf"{CPU}|{MEMORY}|{PODS}|ephemeral-storage|(hugepages|attachable-volumes)-.+")
_MEANT = {
    **dict.fromkeys(("gpu", "gpus", "nvidia", "nvidia/gpu", "nvidia.com/gpus", GPU), GPU),
    **dict.fromkeys(("cpus", "cores", CPU), CPU),
    **dict.fromkeys(("mem", "ram", MEMORY), MEMORY),
    **dict.fromkeys(("disk", "storage"), "ephemeral-storage"),
    **dict.fromkeys(("pod", PODS), PODS),
}


def name_problem(resource: str) -> str:
    """Why no pod could ask for the resource, so that a limit on it would limit nothing; or ""."""
    if (meant := _MEANT.get(resource.lower(), resource)) != resource:
        return f"{resource!r} is not a resource name; did you mean {meant}?"
    if not (_RESOURCE.fullmatch(resource) and ("/" in resource or _BUILT_IN.fullmatch(resource))):
        return f"{resource[:80]!r} is not a resource name, such as {CPU}, {MEMORY} or {GPU}."
    return ""


def fraction_problem(resource: str, quantity: Quantity) -> str:
    """For a readable quantity. A part of something that is only counted whole would be rounded up unseen."""
    if parse_quantity(quantity).denominator == 1 or scale_of(resource) != 1 or is_bytes(resource):
        return ""
    rounded = to_amount(resource, quantity)
    whole = f"{rounded - 1} or {rounded}" if rounded > 1 else "1"
    return f"{quantity} is not a whole number{' of GPUs' if is_gpu(resource) else ''}; did you mean {whole}?"


def amount_problems(queue: Queue | NamespaceQueue, old: Queue | NamespaceQueue | None) -> list[ManifestError]:
    """Raises ManifestError if an amount cannot be read."""
    given, before = quantities_of(queue), quantities_of(old) if old else {}
    for field, quantities in given.items():
        if len(quantities) > MAX_RESOURCES:
            raise ManifestError(field, f"name at most {MAX_RESOURCES} resources")
    amounts = {field: parse_amounts(quantities, field) for field, quantities in given.items()}
    # An entry that was stored unchecked does not block changes to the others.
    misspelt = [
        ManifestError(f"{field}.{resource[:80]}", problem.removesuffix("."))
        for field, quantities in given.items()
        for resource, quantity in quantities.items()
        if quantity != before.get(field, {}).get(resource)
        and (problem := name_problem(resource) or fraction_problem(resource, quantity))
    ]
    return misspelt or list(_order_problems(amounts))


def quantities_of(queue: Queue | NamespaceQueue) -> dict[str, ResourceList]:
    spec = queue.spec
    return {CAPABILITY: spec.capability, DESERVED: spec.deserved, GUARANTEE: spec.guarantee.resource}


def readable(quantities: ResourceList) -> Amounts:
    """A bad quantity that was stored unchecked must not block the Queues around it, nor its own repair."""
    with suppress(ManifestError):
        return parse_amounts(quantities, "")
    return {}


def above(amounts: Amounts, limits: Amounts) -> Iterator[tuple[str, str, str]]:
    """Each resource that is over a limit which is set, with both as quantities."""
    for resource, amount in amounts.items():
        if amount > limits.get(resource, amount):
            yield resource, to_quantity(resource, amount), to_quantity(resource, limits[resource])


def _order_problems(amounts: dict[str, Amounts]) -> Iterator[ManifestError]:
    for resource in excess(amounts[GUARANTEE], amounts[DESERVED]):
        least = to_quantity(resource, amounts[GUARANTEE][resource])
        yield ManifestError(f"{DESERVED}.{resource}", f"it must cover the guarantee; set it to {least} or more")
    for resource, deserved, most in above(amounts[DESERVED], amounts[CAPABILITY]):
        problem = f"{deserved} is above the capability, {most}; lower it, or raise the capability"
        yield ManifestError(f"{DESERVED}.{resource}", problem)
