"""The devices that a node's device plugin has registered."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler.manifests.amounts import parse_amounts
from scheduler.manifests.annotations import count_in, is_true
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import Count
from scheduler.manifests.volcano.devices import Chip, DeviceConfig, Nvidia

#: A family of devices is this, or the common word of an Ascend chip.
NVIDIA = "NVIDIA"
SOFT, MIG, TEMPLATES = "hami-core", "mig", "templates"
VGPU_REGISTER = "volcano.sh/node-vgpu-register"
SOFT_NODE = "hami-vnpu-core"
ALL_CORES = 100
#: A longer list counts as unreadable.
MAX_CARDS = 256

_SEPARATORS = frozenset(",:;[]")


class MigLayout(NamedTuple):
    """One way to cut a MIG card."""

    name: str
    #: The memory of each instance, by position, in the units of requests.
    sizes: tuple[int, ...]


class Card(NamedTuple):
    id: str
    #: How many containers may share it.
    slots: int
    memory: int
    cores: int
    type: str
    healthy: bool
    mode: str
    layouts: tuple[MigLayout, ...] = ()
    chip: Chip | None = None
    network: int | None = None


#: By family. A list that cannot be read is empty.
Stock = dict[str, tuple[Card, ...]]


class _Npu(msgspec.Struct):
    id: str
    count: Count = 0
    devmem: Count = 0
    devcore: Count = 0
    health: bool = False
    custominfo: dict[str, Any] | None = None


def register_key(family: str) -> str:
    return VGPU_REGISTER if family == NVIDIA else f"hami.io/node-register-{family}"


def stock_of(node: Node, config: DeviceConfig) -> Stock:
    """A device plugin that has stopped leaves its list behind, but its resources fall to 0: its devices are unwell."""
    annotations, nvidia, stock = node.metadata.annotations, config.nvidia, {}
    has = parse_amounts(node.status.allocatable, "status.allocatable")
    if (text := annotations.get(VGPU_REGISTER)) is not None:
        served = all(map(has.get, (nvidia.resource_count_name, nvidia.resource_memory_name, nvidia.resource_core_name)))
        stock[NVIDIA] = _checked(_gpus(text, nvidia), served)
    soft = annotations.get(SOFT_NODE, str(config.ascend.hami_vnpu_core).lower()) == "true"
    for chip in config.ascend.configs:
        if (text := annotations.get(register_key(chip.common_word))) is not None:
            stock[chip.common_word] = _checked(_npus(text, chip, soft), bool(has.get(chip.resource_name)))
    return stock


def annotations_for_copy(node: Node, stock: Stock, name: str) -> dict[str, str]:
    """What would register like devices, with ids of their own, on a new node of that name."""
    given = node.metadata.annotations
    copied = {SOFT_NODE: given[SOFT_NODE]} if stock and SOFT_NODE in given else {}
    for family, cards in stock.items():
        text = given[register_key(family)]
        if family == NVIDIA:
            entries = enumerate(filter(str.strip, text.split(":")))
            text = "".join(f"{name}-{i},{entry.partition(',')[2]}:" for i, entry in entries)
        elif cards:
            listed = [each | {"id": f"{name}-{i}"} for i, each in enumerate(msgspec.json.decode(text))]
            text = msgspec.json.encode(listed).decode()
        copied[register_key(family)] = text
    return copied


def whole_number(text: str) -> int:
    """Raises ValueError."""
    if (number := count_in(text, digits=10)) is None:
        raise ValueError(text)
    return number


def _checked(cards: Iterator[Card], served: bool) -> tuple[Card, ...]:
    try:
        listed = tuple(card if served else card._replace(healthy=False) for card in cards)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return ()
    ids = {card.id for card in listed if card.id and _SEPARATORS.isdisjoint(card.id)}
    return listed if len(ids) == len(listed) <= MAX_CARDS else ()


def _gpus(text: str, config: Nvidia) -> Iterator[Card]:
    for entry in filter(str.strip, text.split(":")):
        uuid, slots, memory, model, healthy, mode, *_ = map(str.strip, entry.split(","))
        # As in Volcano, a card of a model that has no layouts is shared by memory.
        layouts = _layouts(model, config) if mode == MIG else ()
        sizes = whole_number(slots), whole_number(memory), ALL_CORES
        yield Card(uuid, *sizes, model, is_true(healthy), MIG if layouts else SOFT, layouts)


def _layouts(model: str, config: Nvidia) -> tuple[MigLayout, ...]:
    known = (each for each in config.known_mig_geometries if any(name in model for name in each.models))
    unit = config.gpu_memory_factor or 1
    return tuple(
        MigLayout(layout.group, tuple(each.memory // unit for each in layout.geometries for _ in range(each.count)))
        for layout in next((each.allowed_geometries for each in known), ())
    )


def _npus(text: str, chip: Chip, soft: bool) -> Iterator[Card]:
    word = chip.common_word
    for each in msgspec.json.decode(text, type=list[_Npu]):
        network = (each.custominfo or {}).get("NetworkID") if word.startswith("Ascend910") else None
        yield Card(
            *(each.id, each.count, each.devmem, each.devcore, word, each.health, SOFT if soft else TEMPLATES),
            chip=chip,
            network=int(network) if isinstance(network, int | float) else None,
        )
