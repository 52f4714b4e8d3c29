"""Whether one device takes one container."""

from enum import Enum
from typing import NamedTuple

from scheduler.plugins.deviceshare.cards import ALL_CORES, MIG, NVIDIA, SOFT, Card
from scheduler.plugins.deviceshare.shares import Share
from scheduler.plugins.deviceshare.wants import Ask, Wish


class Refusal(Enum):
    """In the order of the checks. A node is known by the last at which any of its devices fails."""

    NONE = "without {subject} devices to share"
    UNREADABLE = "whose list of {subject} devices is empty or unreadable"
    FEW = "with too few {subject} devices"
    TYPE = "with too few {subject} devices of a type that it allows"
    MODE = "with too few {subject} devices in the sharing mode that it asks for"
    IDS = "with too few {subject} devices that its UUID lists allow"
    UNHEALTHY = "with too few healthy {subject} devices"
    SMALL = "whose {subject} devices are smaller than it asks"
    PARTIAL = "whose {subject} devices can be had several at a time only if whole"
    KEPT = "whose {subject} devices are kept for a waiting job"
    SLOTS = "with no free slot on enough {subject} devices"
    MEMORY = "with too little free memory on single {subject} devices"
    CORES = "with too few free cores on single {subject} devices"
    INSTANCE = "with no free MIG instance of that size on enough {subject} devices"
    PEERS = "whose {subject} devices hold pods that it may not share with"


class Use(NamedTuple):
    """Of one device."""

    slots: int = 0
    memory: int = 0
    cores: int = 0
    #: The MIG instances in use. None stands for a share that is no instance.
    instances: frozenset[tuple[str, int] | None] = frozenset()
    #: Whether the node is kept for a job that is gathering room.
    kept: bool = False

    def plus(self, card: Card, share: Share) -> "Use":
        layout, position = share.instance or ("", 0)
        sizes = next((each.sizes for each in card.layouts if each.name == layout), ())
        memory = sizes[position] if position < len(sizes) else share.memory
        instances = self.instances | {share.instance}
        return Use(self.slots + 1, self.memory + memory, self.cores + share.cores, instances, self.kept)


def take(card: Card, use: Use, ask: Ask, wish: Wish) -> Share | Refusal:
    share = _unsuited(card, wish) or _sized(card, ask, wish)
    if isinstance(share, Refusal):
        return share
    if card.mode == MIG and (instances := _free_instances(card, use, share.memory)):
        share = share._replace(instance=instances[0][0])
    return crowded(card, use, share, wish) or share


def crowded(card: Card, use: Use, share: Share, wish: Wish) -> Refusal | None:
    """Why what is in use leaves no room for the share."""
    cores = _cores(card, wish)
    if use.kept:
        return Refusal.KEPT
    if use.slots >= card.slots:
        return Refusal.SLOTS
    if use.memory + share.memory > card.memory:
        return Refusal.MEMORY
    if use.cores + share.cores > cores or 0 < cores == use.cores or (share.cores == ALL_CORES and use.slots):
        return Refusal.CORES
    if card.mode != MIG:
        return Refusal.INSTANCE if any(use.instances) else None
    is_free = any(share.instance in each for each in _free_instances(card, use, share.memory))
    return None if is_free else Refusal.INSTANCE


def takes_at_most(card: Card, use: Use, ask: Ask, wish: Wish) -> int:
    """How many such containers."""
    if isinstance(share := take(card, use, ask, wish), Refusal):
        return 0
    limits = [card.slots - use.slots]
    if share.memory:
        limits.append((card.memory - use.memory) // share.memory)
    if share.cores:
        limits.append((_cores(card, wish) - use.cores) // share.cores)
    if card.mode == MIG:
        limits.append(max(map(len, _free_instances(card, use, share.memory))))
    return min(limits)


def _unsuited(card: Card, wish: Wish) -> Refusal | None:
    model = card.type.upper()
    is_excluded = any(each in model for each in wish.not_types) or (wish.family == NVIDIA and NVIDIA not in card.type)
    if is_excluded or (wish.types and not any(each in model for each in wish.types)):
        return Refusal.TYPE
    if wish.mode not in ("", card.mode):
        return Refusal.MODE
    if card.id in wish.deny or (wish.allow and card.id not in wish.allow):
        return Refusal.IDS
    return None if card.healthy else Refusal.UNHEALTHY


def _sized(card: Card, ask: Ask, wish: Wish) -> Share | Refusal:
    memory, template = card.memory * ask.percent // 100 if ask.percent else ask.memory, ""
    if (chip := card.chip) and wish.mode != SOFT:
        if enough := [(each.memory, each.name) for each in chip.templates if each.memory >= memory]:
            memory, template = min(enough)
        elif memory <= chip.memory_capacity:
            memory = chip.memory_allocatable or memory
        if ask.devices > 1 and template and memory != chip.memory_allocatable:
            return Refusal.PARTIAL
    if memory > card.memory or ask.cores > _cores(card, wish):
        return Refusal.SMALL
    return Share(card.id, memory, ask.cores, template=template)


def _cores(card: Card, wish: Wish) -> int:
    return ALL_CORES if wish.mode == SOFT else card.cores


def _free_instances(card: Card, use: Use, memory: int) -> list[list[tuple[str, int]]]:
    """For each layout that the card can still have, in order, those that are large enough, the smallest first."""
    in_use = {each[0] if each else None for each in use.instances}
    found = (
        [
            (name, position)
            for size, position in sorted((size, position) for position, size in enumerate(sizes))
            if size >= memory and (name, position) not in use.instances
        ]
        for name, sizes in card.layouts
        if in_use <= {name}
    )
    return list(filter(None, found))
