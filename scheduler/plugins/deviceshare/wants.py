"""What a pod asks of shared devices."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.manifests.amounts import parse_amounts
from scheduler.manifests.kubernetes.pod import Container, PodSpec
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.volcano.devices import DeviceConfig
from scheduler.plugins.deviceshare.cards import NVIDIA, SOFT
from scheduler.plugins.deviceshare.shares import ledger_key, read_shares

USE_TYPE, NO_USE_TYPE = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
GROUP_POLICY = "volcano.sh/vgpu-podgroup-policy"


class Family(NamedTuple):
    """The resources and annotations by which pods ask for one family of devices."""

    name: str
    number: str
    memory: str
    cores: str
    percent: str
    allow: str
    deny: str
    mode: str

    @property
    def resources(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.number, self.memory, self.cores, self.percent)))

    @property
    def annotations(self) -> tuple[str, ...]:
        return self.allow, self.deny, self.mode, USE_TYPE, NO_USE_TYPE, ledger_key(self.name)


class Ask(NamedTuple):
    """One container asks for so many devices, and for this on each."""

    devices: int
    memory: int
    #: Of the device's memory. If it is not 0, it stands in for `memory`.
    percent: int
    cores: int


class Wish(NamedTuple):
    """What a pod asks of one family."""

    family: str
    asks: tuple[Ask, ...]
    allow: frozenset[str]
    deny: frozenset[str]
    #: In capitals. A card's type must contain one of the first, if there are any, and none of the second.
    types: tuple[str, ...]
    not_types: tuple[str, ...]
    mode: str


class DeviceWants(NamedTuple):
    wishes: tuple[Wish, ...]
    #: The sums over cards, where they are more than the containers' requests.
    charged: tuple[tuple[str, int], ...]
    #: Whether an init container asks, for which the annotations have no place.
    in_init: bool


def families_of(config: DeviceConfig) -> tuple[Family, ...]:
    gpu = config.nvidia
    nvidia = Family(
        *(NVIDIA, gpu.resource_count_name, gpu.resource_memory_name, gpu.resource_core_name),
        gpu.resource_memory_percentage_name,
        *("volcano.sh/vgpu-use-gpuuuid", "volcano.sh/vgpu-nouse-gpuuuid", "volcano.sh/vgpu-mode"),
    )
    return nvidia, *(
        Family(
            *(chip.common_word, chip.resource_name, chip.resource_memory_name, f"{chip.resource_name}-core", ""),
            *(f"hami.io/use-{chip.common_word}-uuid", f"hami.io/no-use-{chip.common_word}-uuid"),
            "huawei.com/vnpu-mode",
        )
        for chip in config.ascend.configs
    )


def wants_of(families: tuple[Family, ...], meta: ObjectMeta, spec: PodSpec) -> DeviceWants | None:
    wishes, charged, in_init = [], {}, False
    for family in families:
        asks = tuple(ask for container in spec.containers if (ask := _ask(family, container)))
        early = any(_ask(family, container) for container in spec.init_containers)
        if asks or early:
            wishes.append(_wish(family, asks, meta.annotations))
            in_init |= early
        if asks and family.name == NVIDIA:
            held = read_shares(NVIDIA, "", meta.annotations) if spec.node_name else None
            shares = held.shares if held else []
            memory = sum(ask.devices * ask.memory for ask in asks), sum(each.memory for each in shares)
            cores = sum(ask.devices * ask.cores for ask in asks), sum(each.cores for each in shares)
            charged = {family.memory: max(memory), family.cores: max(cores)}
    sums = tuple((name, amount) for name, amount in charged.items() if amount)
    return DeviceWants(tuple(wishes), sums, in_init) if wishes else None


def _ask(family: Family, container: Container) -> Ask | None:
    given = container.resources.requests | container.resources.limits
    if family.number not in given and family.memory not in given:
        return None
    amounts = parse_amounts(given, "resources")
    devices, memory = amounts.get(family.number, 1), amounts.get(family.memory, 0)
    percent = amounts.get(family.percent) or (0 if memory else 100)
    if not (amounts.get(family.number) or (devices and memory)):
        return None
    return Ask(devices, 0 if percent else memory, percent, amounts.get(family.cores, 0))


def _wish(family: Family, asks: tuple[Ask, ...], annotations: Mapping[str, str]) -> Wish:
    def listed(key: str) -> list[str]:
        return list(filter(None, map(str.strip, annotations.get(key, "").split(","))))

    ids, mode = (frozenset(listed(family.allow)), frozenset(listed(family.deny))), annotations.get(family.mode, "")
    if family.name != NVIDIA:
        return Wish(family.name, asks, *ids, (), (), SOFT if mode == SOFT else "")
    types = tuple(map(str.upper, listed(USE_TYPE)))
    return Wish(NVIDIA, asks, *ids, types, () if types else tuple(map(str.upper, listed(NO_USE_TYPE))), mode)
