"""One device of a ResourceSlice, and how much of it a request takes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from scheduler.manifests.kubernetes.pod import NodeSelector
from scheduler.manifests.kubernetes.resource import Attribute, DeviceCapacity, DeviceSpec, ResourceSliceSpec
from scheduler.manifests.meta import ManifestError, Quantity
from scheduler.manifests.quantity import QuantityError, parse_quantity

#: By the full name of a capacity.
Draw = dict[str, Fraction]
#: By counter set and counter.
Counters = dict[tuple[str, str], Fraction]


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Dimension(NamedTuple):
    """One capacity of a device, with its request policy."""

    #: As its slice spells it.
    name: str
    value: Fraction
    default: Fraction
    choices: tuple[Fraction, ...] = ()
    least: Fraction = Fraction(0)
    most: Fraction | None = None
    step: Fraction | None = None

    @classmethod
    def read(cls, name: str, capacity: DeviceCapacity, field: str) -> "Dimension":
        def optional(quantity: Quantity | None) -> Fraction | None:
            return None if quantity is None else amount_of(quantity, field)

        policy, value = capacity.request_policy, amount_of(capacity.value, field)
        default = value if policy.default is None else amount_of(policy.default, field)
        choices = tuple(sorted(amount_of(each, field) for each in policy.valid_values))
        if not (span := policy.valid_range):
            return cls(name, value, default, choices)
        return cls(name, value, default, choices, amount_of(span.min, field), optional(span.max), optional(span.step))

    def rounded(self, asked: Fraction | None) -> Fraction | None:
        """What a request for that much consumes, or None if the policy allows no amount as large."""
        if asked is None:
            return self.default
        if self.choices:
            return next((each for each in self.choices if each >= asked), None)
        amount = max(asked, self.least)
        if self.step:
            amount = self.least + math.ceil((amount - self.least) / self.step) * self.step
        return amount if self.most is None or amount <= self.most else None


@dataclass(frozen=True, slots=True, eq=False)
class Device:
    id: DeviceId
    spec: DeviceSpec
    #: Both by full name, `domain/name`.
    attributes: dict[str, Attribute]
    capacity: dict[str, Dimension]
    counters: Counters
    #: Its one node or, with "", the nodes of `selector`. With neither it reaches all.
    node: str
    selector: NodeSelector | None

    @classmethod
    def read(cls, spec: DeviceSpec, owner: ResourceSliceSpec, field: str) -> "Device":
        """Raises ManifestError."""
        driver, place = owner.driver, spec if owner.per_device_node_selection else owner
        if not (place.node_name or place.node_selector or place.all_nodes):
            raise ManifestError(field, "it has no node; set nodeName, nodeSelector or allNodes")
        capacity = (Dimension.read(name, each, f"{field}.capacity.{name}") for name, each in spec.capacity.items())
        return cls(
            DeviceId(driver, owner.pool.name, spec.name),
            spec,
            {full_name(driver, name): each for name, each in spec.attributes.items() if each != Attribute()},
            {full_name(driver, each.name): each for each in capacity},
            counters_of(((each.counter_set, each.counters) for each in spec.consumes_counters), field),
            place.node_name,
            place.node_selector,
        )

    def draw(self, requests: Iterable[tuple[str, Fraction]]) -> Draw | None:
        """What such a request consumes of a device that claims share. None if even an unused one is too small."""
        asked = {full_name(self.id.driver, name): amount for name, amount in requests}
        if any(name not in self.capacity or amount > self.capacity[name].value for name, amount in asked.items()):
            return None
        draw = {}
        for name, dimension in self.capacity.items() if self.spec.allow_multiple_allocations else ():
            amount = dimension.rounded(asked.get(name))
            if amount is None or amount > dimension.value:
                return None
            draw[name] = amount
        return draw


def full_name(driver: str, name: str) -> str:
    return name if "/" in name else f"{driver}/{name}"


def counters_of(sets: Iterable[tuple[str, Mapping[str, DeviceCapacity]]], field: str) -> Counters:
    return {(group, name): amount_of(each.value, field) for group, counters in sets for name, each in counters.items()}


def amount_of(quantity: Quantity, field: str) -> Fraction:
    """Raises ManifestError."""
    try:
        amount = parse_quantity(quantity)
    except QuantityError as error:
        raise ManifestError(field, str(error)) from None
    if amount < 0:
        raise ManifestError(field, f"{quantity} is negative; use 0 or more")
    return amount
