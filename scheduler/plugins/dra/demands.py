"""What a claim asks for, and what its queue is charged for that."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from scheduler.manifests.amounts import DEVICE_CLASS, Amounts, larger_of, total_of
from scheduler.manifests.kubernetes.pod import Toleration
from scheduler.manifests.kubernetes.resource import DeviceConstraint, ExactRequest, ResourceClaimSpec
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.quantity import scale_of
from scheduler.plugins.dra.devices import amount_of

#: Kubernetes' limits: a claim's devices (and so its requests), a request's entries, and a claim's consumers.
MAX_DEVICES, MAX_ENTRIES, MAX_CONSUMERS = 32, 8, 256


class Ask(NamedTuple):
    """One way to meet a request."""

    #: `request`, or `request/entry`.
    name: str
    device_class: str
    selectors: tuple[str, ...]
    #: None for all that match.
    devices: int | None
    capacity: tuple[tuple[str, Fraction], ...]
    tolerations: tuple[Toleration, ...]
    admin: bool

    def is_among(self, names: tuple[str, ...]) -> bool:
        """Whether a constraint or a config that lists these requests applies to it."""
        return not names or self.name in names or self.name.partition("/")[0] in names

    def charge(self, devices: int) -> Amounts:
        """Admin access takes nothing from anybody, and is free."""
        if self.admin or not devices:
            return {}
        whole = f"{DEVICE_CLASS}{self.device_class}"
        each = {whole: Fraction(1)} | {f"{name}.{whole}": amount for name, amount in self.capacity if amount}
        return {name: math.ceil(amount * devices * scale_of(name)) for name, amount in each.items()}


class ClaimDemand(NamedTuple):
    #: For each request, its ways in order of preference.
    requests: tuple[tuple[Ask, ...], ...]
    constraints: tuple[DeviceConstraint, ...]

    @classmethod
    def read(cls, spec: ResourceClaimSpec, field: str = "spec") -> "ClaimDemand":
        """Raises ManifestError."""
        requests, constraints = [], spec.devices.constraints
        if max(len(spec.devices.requests), len(constraints)) > MAX_DEVICES:
            raise ManifestError(f"{field}.devices", f"it has more than {MAX_DEVICES} requests or constraints")
        for i, request in enumerate(spec.devices.requests):
            where, entries = f"{field}.devices.requests[{i}]", request.first_available
            if bool(request.exactly) == bool(entries) or len(entries) > MAX_ENTRIES:
                raise ManifestError(where, f"give either exactly, or firstAvailable with 1 to {MAX_ENTRIES} entries")
            ways = [(f"{request.name}/{each.name}", each) for each in entries]
            ways += [(request.name, request.exactly)] if request.exactly else []
            requests.append(tuple(_ask(name, each, where) for name, each in ways))
        for i, each in enumerate(constraints):
            if bool(each.match_attribute) == bool(each.distinct_attribute):
                raise ManifestError(f"{field}.devices.constraints[{i}]", "give matchAttribute or distinctAttribute")
        return cls(tuple(requests), constraints)

    @property
    def asks(self) -> list[Ask]:
        return [ask for ways in self.requests for ask in ways]

    @property
    def fewest_devices(self) -> int:
        return sum(min(ask.devices or 1 for ask in ways) for ways in self.requests)

    @property
    def is_fixed(self) -> bool:
        """Whether its charge is the same on every node."""
        return all(len(ways) == 1 and ways[0].devices for ways in self.requests)

    def largest_charge(self) -> Amounts:
        parts = []
        for ways in self.requests:
            most: Amounts = {}
            for ask in ways:
                most = larger_of(most, ask.charge(min(ask.devices or MAX_DEVICES, MAX_DEVICES)))
            parts.append(most)
        return total_of(parts)

    def charge_for(self, served: Iterable[str]) -> Amounts:
        """`served` names, for each device of an allocation, the request that it serves."""
        names = list(served)
        return total_of(ask.charge(names.count(ask.name)) for ask in self.asks)


def _ask(name: str, request: ExactRequest, field: str) -> Ask:
    if request.allocation_mode not in ("ExactCount", "All"):
        raise ManifestError(field, f"{request.allocation_mode[:64]!r} is no allocationMode; use ExactCount or All")
    if request.count < 0:
        raise ManifestError(field, f"the count {request.count} is negative; use 1 or more")
    sizes = sorted(request.capacity.requests.items())
    return Ask(
        name,
        request.device_class_name,
        tuple(each.cel.expression for each in request.selectors),
        None if request.allocation_mode == "All" else request.count or 1,
        tuple((dimension, amount_of(each, f"{field}.capacity.requests.{dimension}")) for dimension, each in sizes),
        request.tolerations,
        request.admin_access,
    )
