"""What a pod has of each device, and the annotations that tell the device plugin."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from scheduler.plugins.deviceshare.cards import NVIDIA, whole_number

VGPU_LOCK, ASCEND_LOCK = "hamivgpu", "hami.io/mutex.lock"


class Share(NamedTuple):
    """One container's, of one device."""

    card: str
    memory: int
    cores: int
    #: On a MIG card, the layout and the instance's position in it.
    instance: tuple[str, int] | None = None
    #: The Ascend template, if it has one.
    template: str = ""

    @property
    def id(self) -> str:
        return "{}[{}-{}]".format(self.card, *self.instance) if self.instance else self.card


class DeviceShares(NamedTuple):
    """A grant."""

    family: str
    node: str
    #: For each container that asks.
    containers: tuple[tuple[Share, ...], ...]
    #: Whether an Ascend device is partitioned in software.
    soft: bool = False

    @property
    def shares(self) -> list[Share]:
        return [share for container in self.containers for share in container]

    def annotations(self, now: float) -> dict[str, str]:
        family, seconds = self.family, str(int(now))
        lists = ["".join(f"{each.id},{family},{each.memory},{each.cores}:" for each in own) for own in self.containers]
        marks = {"vgpu-node": self.node, "vgpu-time": seconds, "bind-time": seconds, "bind-phase": "allocating"}
        if family == NVIDIA:
            own = dict.fromkeys((ledger_key(family), "volcano.sh/devices-to-allocate"), ";".join(lists))
            return own | {f"volcano.sh/{key}": value for key, value in marks.items()}
        return {
            **dict.fromkeys((ledger_key(family), f"hami.io/{family}-devices-to-allocate"), ";".join(lists) + ";"),
            f"huawei.com/{family}": msgspec.json.encode(list(map(self._for_runtime, self.shares))).decode(),
            "predicate-time": seconds,
            **{f"hami.io/{key}": value for key, value in marks.items()},
        }

    def _for_runtime(self, share: Share) -> dict[str, object]:
        sizes: dict[str, object] = {"memory": share.memory, "core": share.cores}
        return {"UUID": share.card} | {
            key: value for key, value in (sizes if self.soft else {"temp": share.template}).items() if value
        }


class NodeLock(NamedTuple):
    """A grant: this annotation is to be set on the node before the bind. The device plugin removes it."""

    key: str
    #: Whether to do without it on a node that has no kubelet, and so no device plugin to remove it.
    needs_kubelet: bool = False


def lock_key(family: str) -> str:
    return VGPU_LOCK if family == NVIDIA else ASCEND_LOCK


def ledger_key(family: str) -> str:
    """The annotation that stays, whereas the device plugin eats the one of devices to allocate."""
    return "volcano.sh/vgpu-ids-new" if family == NVIDIA else f"hami.io/{family}-devices-allocated"


def read_shares(family: str, node: str, annotations: Mapping[str, str]) -> DeviceShares | None:
    """Entries that cannot be read are passed over."""
    lists = (tuple(_entries(text)) for text in annotations.get(ledger_key(family), "").split(";"))
    containers = tuple(filter(None, lists))
    return DeviceShares(family, node, containers) if containers else None


def _entries(text: str) -> Iterator[Share]:
    for entry in text.split(":"):
        with suppress(ValueError):
            name, _, memory, cores, *_ = entry.split(",")
            card, bracket, inside = name.partition("[")
            layout, _, position = inside.removesuffix("]").rpartition("-")
            instance = (layout, whole_number(position)) if bracket else None
            yield Share(card, whole_number(memory), whole_number(cores), instance)
