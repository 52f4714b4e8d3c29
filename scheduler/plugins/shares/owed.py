"""Who is owed what, and who has to give it back. Shares are compared only in what a claim lacks."""

from collections.abc import Collection
from typing import NamedTuple

from scheduler.framework.claim import Claim
from scheduler.manifests.amounts import Amounts, Measured, is_gpu, is_plentiful


class Entitlement(NamedTuple):
    """Of one queue, once it holds what is claimed."""

    #: What the claim lacks and may take back.
    owed: frozenset[str]
    #: What it asks for beyond its share.
    beyond: frozenset[str]


def entitlement(claim: Claim, asked: Measured, held: Measured, deserved: Amounts) -> Entitlement | None:
    """`held` includes the claim. A queue that names no share of GPUs has none. Other resources follow."""
    within = {name for name in asked if name in deserved and 0 < held.get(name, 0) <= deserved[name]}
    if not within:
        return None
    beyond = frozenset(name for name in asked if name not in within and (name in deserved or is_gpu(name)))
    short, exhausted, _ = claim.lack
    owed = short & within
    takes_devices = not all(map(is_plentiful, owed))
    if any(not (takes_devices and is_plentiful(name)) for name in exhausted & beyond):
        return None
    if all(map(is_plentiful, beyond)):
        owed |= short - beyond
    return Entitlement(owed, beyond) if owed else None


def contested(claim: Claim, own: Entitlement, deserved: Amounts, going: Measured) -> list[str]:
    """The devices that the claim would take from those victims. If there are any, nothing else counts."""
    return [
        name
        for name in going
        if (name in deserved or is_gpu(name))
        and (name in claim.lack.short or name in own.beyond)
        and not is_plentiful(name)
    ]


def must_give(own: Entitlement, held: Measured, deserved: Amounts, going: Measured, devices: list[str]) -> bool:
    """Whether a queue that holds and deserves that much is borrowing what those victims hold and the claim is owed.

    `devices` are those that are `contested`.
    """
    if devices:
        for name in devices if own.beyond.isdisjoint(devices) else ():
            if held.get(name, 0) > deserved.get(name, 0):
                return True
        return False
    if named := [name for name in own.owed if name in going and name in deserved]:
        return any(held.get(name, 0) > deserved[name] for name in named)
    dearest = [name for name in going if name in deserved and not is_plentiful(name)]
    return borrows(held, deserved, dearest or going)


def borrows(held: Measured, deserved: Amounts, resources: Collection[str]) -> bool:
    """Whether it is over its share in one of these resources, or has a share of none of them."""
    for name in resources:
        if (name in deserved or is_gpu(name)) and held.get(name, 0) > deserved.get(name, 0):
            return True
    return deserved.keys().isdisjoint(resources)
