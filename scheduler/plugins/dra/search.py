"""Finds devices for all of a pod's claims on one node, by backtracking."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.resource import DeviceConstraint
from scheduler.plugins.dra.allocations import Pick, Share
from scheduler.plugins.dra.demands import MAX_DEVICES, Ask, ClaimDemand
from scheduler.plugins.dra.devices import Device, DeviceId, Draw
from scheduler.plugins.dra.inventory import Pool, PoolId, is_tolerated

#: The shares of a device that other claims hold.
InUse = Callable[[DeviceId], Sequence[Share]]


class Budget(NamedTuple):
    #: The most that may be charged of some resources.
    most: tuple[tuple[str, int], ...]
    #: For each demand, whether it counts towards that.
    charged: tuple[bool, ...]


class GaveUp(Exception):
    """The search has used up its steps."""


class DeviceSearch:
    """Earlier entries of a request come first, then earlier devices. Of devices that are alike it tries only one."""

    def __init__(
        self,
        demands: Sequence[ClaimDemand],
        offers: Mapping[Ask, Mapping[Device, Draw]],
        pools: Mapping[PoolId, Pool],
        in_use: InUse,
        steps: int,
        budget: Budget | None = None,
    ) -> None:
        self._demands, self._offers, self._pools, self._in_use = demands, offers, pools, in_use
        self.steps_left = steps
        self._budget, self._charged = (dict(budget.most), budget.charged) if budget else ({}, ())
        self._spent: Amounts = {}
        self._requests = [(claim, ways) for claim, demand in enumerate(demands) for ways in demand.requests]
        self._picks: list[list[Pick]] = [[] for _ in demands]
        self._taken: dict[Device, list[Draw]] = {}
        self._free: dict[Ask, list[Device]] = {}
        self._counted: dict[PoolId, list[Device]] = {}

    def run(self) -> list[list[Pick]] | None:
        """The devices of each demand. Raises GaveUp."""
        if not all(any(self._has_enough(ask) for ask in ways) for _, ways in self._requests):
            return None
        try:
            return self._picks if self._meet(0) else None
        except RecursionError:
            raise GaveUp from None

    def most_sets(self, unbounded: int) -> int:
        """No more pods than this could each have these demands met."""

        def most(ask: Ask) -> int:
            if not self._has_enough(ask):
                return 0
            if ask.admin or any(each.spec.allow_multiple_allocations for each in self._free[ask]):
                return unbounded
            return len(self._free[ask]) // self._wanted(ask)

        return min([unbounded, *(sum(map(most, ways)) for _, ways in self._requests)])

    def has_room_for(self, shares: Iterable[Share]) -> bool:
        """Whether just these could be had. Nobody else can have been given a device that is no longer published."""
        for share in shares:
            pool = self._pools.get(share.device[:2])
            if share.admin or not (pool and (device := pool.devices.get(share.device.name))):
                continue
            draw = {name: amount for name, amount in share.draw or () if name in device.capacity}
            own = self._taken.setdefault(device, [])
            if not self._has_room(device, draw, own) or (device.counters and not self._has_counters(device)):
                return False
            own.append(draw)
        return True

    def _taints(self, device: Device) -> tuple[Taint, ...]:
        return self._pools[device.id[:2]].taints.get(device, ())

    def _wanted(self, ask: Ask) -> int:
        return ask.devices or len(self._offers[ask])

    def _has_enough(self, ask: Ask) -> bool:
        if ask not in self._free:
            offered = self._offers[ask].items()
            self._free[ask] = [
                device
                for device, draw in offered
                if (not (taints := self._taints(device)) or is_tolerated(taints, ask))
                and (ask.admin or self._has_room(device, draw))
            ]
        return 0 < self._wanted(ask) <= len(self._free[ask])

    def _meet(self, position: int) -> bool:
        if position == len(self._requests):
            return True
        claim, ways = self._requests[position]
        for ask in ways:
            if not self._has_enough(ask) or len(self._picks[claim]) + self._wanted(ask) > MAX_DEVICES:
                continue
            charge = ask.charge(self._wanted(ask)) if self._budget and self._charged[claim] else {}
            add_to(self._spent, charge)
            affordable = all(self._spent[name] <= self._budget[name] for name in charge.keys() & self._budget.keys())
            if affordable and self._pick(position, ask, self._free[ask], self._wanted(ask)):
                return True
            add_to(self._spent, charge, -1)
        return False

    def _pick(self, position: int, ask: Ask, devices: list[Device], wanted: int) -> bool:
        if not wanted:
            return self._meet(position + 1)
        claim = self._requests[position][0]
        picks, draws = self._picks[claim], self._offers[ask]
        rules = [each for each in self._demands[claim].constraints if ask.is_among(each.requests)]
        failed: set[Hashable] = set()
        for i, device in enumerate(devices[: len(devices) - wanted + 1]):
            self.steps_left -= 1
            if self.steps_left < 0:
                raise GaveUp
            if not (self._may_take(ask, device, draws[device], picks) and _obeys(rules, device, picks)):
                continue
            if failed and self._likeness(device) in failed:
                continue
            picks.append(Pick(ask, device, draws[device]))
            if not ask.admin:
                self._taken.setdefault(device, []).append(draws[device])
            if self._pick(position, ask, devices[i + 1 :], wanted - 1):
                return True
            picks.pop()
            if not ask.admin:
                self._taken[device].pop()
            failed.add(self._likeness(device))
        return False

    def _may_take(self, ask: Ask, device: Device, draw: Draw, picks: Iterable[Pick]) -> bool:
        is_shared = device.spec.allow_multiple_allocations
        if ask.admin:
            return is_shared or all(each.device is not device for each in picks)
        if own := self._taken.get(device):
            return is_shared and self._has_room(device, draw, own)
        return not device.counters or self._has_counters(device)

    def _has_room(self, device: Device, draw: Draw, own: Sequence[Draw] = ()) -> bool:
        shares = self._in_use(device.id)
        if not device.spec.allow_multiple_allocations:
            return not shares
        if any(each.draw is None for each in shares):
            return False
        draws = [draw, *own, *(dict(each.draw or ()) for each in shares)]
        return all(sum(each.get(name, 0) for each in draws) <= device.capacity[name].value for name in draw)

    def _has_counters(self, device: Device) -> bool:
        """Partitions of one card draw on its counters, once each however many claims share them."""
        pool_id = device.id[:2]
        pool = self._pools[pool_id]
        if pool_id not in self._counted:
            self._counted[pool_id] = [each for each in pool.devices.values() if each.counters and self._in_use(each.id)]
        picked = (each for each, draws in self._taken.items() if draws and each.id[:2] == pool_id)
        using = {device, *picked, *self._counted[pool_id]}
        return all(
            sum(each.counters.get(name, 0) for each in using) <= pool.counters.get(name, Fraction(0))
            for name in device.counters
        )

    def _likeness(self, device: Device) -> Hashable:
        """Equal for two unused devices that could trade places in any allocation."""
        if device.counters or device.spec.allow_multiple_allocations or self._taints(device) or self._in_use(device.id):
            return device
        if any(ask.admin for ask in self._offers):
            return device
        rules = (each for demand in self._demands for each in demand.constraints)
        values = (device.attributes.get(each.match_attribute or each.distinct_attribute) for each in rules)
        return *values, *(device in offered for offered in self._offers.values())


def _obeys(rules: Iterable[DeviceConstraint], device: Device, picks: Sequence[Pick]) -> bool:
    for rule in rules:
        name = rule.match_attribute or rule.distinct_attribute
        if (value := device.attributes.get(name)) is None:
            return False
        others = (each.device.attributes[name] for each in picks if each.ask.is_among(rule.requests))
        if any((other == value) != bool(rule.match_attribute) for other in others):
            return False
    return True
