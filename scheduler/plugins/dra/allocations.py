"""What a claim has been given, in the form that the kubelet and the drivers read."""

import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import msgspec

from scheduler.manifests.kubernetes.pod import NodeSelector, NodeSelectorTerm
from scheduler.manifests.kubernetes.resource import (
    AllocatedDevices,
    AllocationResult,
    DeviceClass,
    DeviceResult,
    ResourceClaimSpec,
)
from scheduler.manifests.meta import Json, Requirement
from scheduler.manifests.quantity import to_quantity
from scheduler.plugins.dra.demands import Ask
from scheduler.plugins.dra.devices import Device, DeviceId, Draw, amount_of, full_name


class Pick(NamedTuple):
    """A device that a search has chosen."""

    ask: Ask
    device: Device
    draw: Draw


class Share(NamedTuple):
    request: str
    device: DeviceId
    #: What it draws on the device's capacities, or None if it has the device to itself.
    draw: tuple[tuple[str, Fraction], ...] | None
    admin: bool


class Allocation(NamedTuple):
    shares: tuple[Share, ...]
    #: The nodes from which it can be used, or None for all.
    selector: NodeSelector | None

    @classmethod
    def read(cls, result: AllocationResult) -> "Allocation":
        """Raises ManifestError."""
        return cls(tuple(map(_share, result.devices.results)), result.node_selector)


class ClaimGrant(NamedTuple):
    """A pod is to use this claim, with this allocation."""

    #: The claim's key.
    claim: str
    claim_uid: str
    pod: str
    pod_uid: str
    allocation: Allocation
    #: The JSON of `status.allocation`. Empty if the claim was seen to have it already.
    document: bytes


def result_of(
    picks: Sequence[Pick], spec: ResourceClaimSpec, classes: Mapping[str, DeviceClass], node: str, seed: str
) -> AllocationResult:
    """`seed` tells this claim's shares of a device from every other's."""
    asks = list(dict.fromkeys(each.ask for each in picks))
    devices = AllocatedDevices(tuple(_result(each, seed) for each in picks), tuple(_configs(asks, spec, classes)))
    return AllocationResult(devices, _selector([each.device for each in picks], node))


def _share(result: DeviceResult) -> Share:
    draw = tuple(
        (full_name(result.driver, name), amount_of(each, "status.allocation.devices.results"))
        for name, each in sorted(result.consumed_capacity.items())
    )
    device = DeviceId(result.driver, result.pool, result.device)
    return Share(result.request, device, draw if result.share_id else None, result.admin_access)


def _result(pick: Pick, seed: str) -> DeviceResult:
    ask, device, spec = pick.ask, pick.device, pick.device.spec
    share_id = uuid.uuid5(uuid.NAMESPACE_URL, "/".join((seed, ask.name, *device.id)))
    return DeviceResult(
        ask.name,
        *device.id,
        admin_access=ask.admin,
        tolerations=ask.tolerations,
        share_id=str(share_id) if spec.allow_multiple_allocations else "",
        consumed_capacity={device.capacity[name].name: _quantity(amount) for name, amount in pick.draw.items()},
        binding_conditions=spec.binding_conditions,
        binding_failure_conditions=spec.binding_failure_conditions,
    )


def _quantity(amount: Fraction) -> str:
    return to_quantity("memory", int(amount)) if amount.denominator == 1 else f"{math.ceil(amount * 10**9)}n"


def _configs(asks: Sequence[Ask], spec: ResourceClaimSpec, classes: Mapping[str, DeviceClass]) -> Iterator[Json]:
    """A driver lets later entries win, so the classes' come first."""
    for name in dict.fromkeys(ask.device_class for ask in asks):
        requests = [ask.name for ask in asks if ask.device_class == name]
        yield from ({**each, "source": "FromClass", "requests": requests} for each in classes[name].spec.config)
    for config in spec.devices.config:
        if not config.requests or any(ask.is_among(config.requests) for ask in asks):
            yield {**msgspec.to_builtins(config), "source": "FromClaim"}


def _selector(devices: Sequence[Device], node: str) -> NodeSelector | None:
    if any(each.node or each.spec.binds_to_node for each in devices):
        return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))
    # The API allows a slice's selector only one term.
    terms = [term for each in devices if each.selector for term in each.selector.node_selector_terms]
    expressions = tuple(dict.fromkeys(each for term in terms for each in term.match_expressions))
    fields = tuple(dict.fromkeys(each for term in terms for each in term.match_fields))
    return NodeSelector((NodeSelectorTerm(expressions, fields),)) if terms else None
