"""How much of a GPU a claim's devices are."""

from collections.abc import Iterator, Mapping
from fractions import Fraction

from scheduler.manifests.amounts import DEVICE_CLASS, Amounts, add_to
from scheduler.manifests.gpus import ONE, GpuTable, mig_part, part_key
from scheduler.plugins.dra.allocations import Allocation
from scheduler.plugins.dra.demands import ClaimDemand
from scheduler.plugins.dra.devices import Device, full_name
from scheduler.plugins.dra.inventory import ANYWHERE, Inventory

#: The counters that say best how much of a card a partition is.
_TELLING = ("multiprocessors", "memory")


def gpus_held(inventory: Inventory, table: GpuTable, allocation: Allocation, demand: ClaimDemand | str) -> Amounts:
    """A device that its driver no longer lists counts as whole."""
    asks = () if isinstance(demand, str) else demand.asks
    classes, parts = {ask.name: ask.device_class for ask in asks}, Amounts()
    for share in allocation.shares:
        if not share.admin and (whole := table.key_of_driver(share.device.driver)):
            pool = inventory.pools.get(share.device[:2])
            device = pool.devices.get(share.device.name) if pool else None
            held = _part(inventory, device, dict(share.draw or ())) if device else ONE
            add_to(parts, {part_key(whole, DEVICE_CLASS + classes.get(share.request, "")): held})
    return parts


def gpus_likely(inventory: Inventory, table: GpuTable, demand: ClaimDemand, node: str) -> Amounts:
    """By the first way of each request that the node has devices for, and the smallest of those."""
    parts: Amounts = {}
    for ways in demand.requests:
        for ask in (each for each in ways if each.device_class in inventory.classes):
            if offered := inventory.offer(node, ask).devices or inventory.offer(ANYWHERE, ask).devices:
                held, device = min(((_part(inventory, *each), each[0]) for each in offered.items()), key=lambda x: x[0])
                if not ask.admin and (whole := table.key_of_driver(device.id.driver)):
                    add_to(parts, {part_key(whole, DEVICE_CLASS + ask.device_class): held}, ask.devices or len(offered))
                break
    return parts


def gpus_offered(inventory: Inventory, table: GpuTable) -> Iterator[tuple[str, str, int]]:
    """Partitions overlap, so each set of counters that they draw on is one card."""
    for (driver, _), pool in inventory.pools.items():
        if whole := table.key_of_driver(driver):
            for node, devices in pool.by_node.items():
                cards = {group for each in devices for group, _ in each.counters}
                yield (
                    node,
                    whole,
                    ONE * len(cards) + sum(_part(inventory, each, {}) for each in devices if not each.counters),
                )


def _part(inventory: Inventory, device: Device, draw: Mapping[str, Fraction]) -> int:
    size = Fraction(ONE)
    profile = device.attributes.get(full_name(device.id.driver, "profile"))
    product = device.attributes.get(full_name(device.id.driver, "productName"))
    if profile and (slices := mig_part(profile.string or "", (product and product.string) or "")):
        size = Fraction(slices)
    elif device.counters:
        has, groups = inventory.pools[device.id[:2]].counters, {group for group, _ in device.counters}
        card = [key for key in has if key[0] in groups and has[key]]
        judged = next((own for name in _TELLING if (own := [key for key in card if key[1] == name])), card)
        if judged:
            size *= Fraction(len(groups), len(judged)) * sum(device.counters.get(key, 0) / has[key] for key in judged)
    drawn = [
        amount / device.capacity[name].value
        for name, amount in draw.items()
        if name in device.capacity and device.capacity[name].value
    ]
    return max(1, int(size * max(drawn, default=1)))
