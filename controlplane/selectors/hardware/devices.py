"""The devices that pods share, and how much of each is given out."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Node, NodeState
from controlplane.selectors.json_columns import as_text
from controlplane.selectors.scope import visible
from scheduler.plan.reports import DeviceReport

_DEVICES = msgspec.json.Decoder(tuple[DeviceReport, ...])


class SharedDevice(NamedTuple):
    node: str
    report: DeviceReport
    #: "healthy", "unhealthy", or the state of a node that takes no pods.
    state: str

    @property
    def memory_used(self) -> int:
        return sum(self.report.shares)

    @property
    def memory_free(self) -> int:
        """What a new share could have."""
        own = self.report
        is_open = self.state == "healthy" and len(own.shares) < own.slots and not 0 < own.cores <= own.cores_used
        return max(0, own.memory - self.memory_used) if is_open else 0


@dataclass(slots=True)
class SharedType:
    name: str
    devices: int = 0
    idle: int = 0
    shares: int = 0
    memory: int = 0
    memory_used: int = 0
    memory_free: int = 0
    #: The most that is free on one device.
    largest_free: int = 0

    def add(self, device: SharedDevice) -> None:
        self.devices += 1
        self.idle += device.state == "healthy" and not device.report.shares
        self.shares += len(device.report.shares)
        self.memory += device.report.memory
        self.memory_used += device.memory_used
        self.memory_free += device.memory_free
        self.largest_free = max(self.largest_free, device.memory_free)


class Sharing(NamedTuple):
    #: The most numerous first.
    types: list[SharedType]
    #: By node.
    devices: list[SharedDevice]
    #: Each node whose list of devices cannot be read, and of which devices.
    unreadable: list[tuple[str, str]]


def devices_of(node: Node) -> list[SharedDevice]:
    return [_on_node(node.name, node.state, each) for each in msgspec.convert(node.devices, tuple[DeviceReport, ...])]


def _on_node(node: str, state: str, report: DeviceReport) -> SharedDevice:
    return SharedDevice(
        node, report, "unhealthy" if not report.healthy else "healthy" if state == NodeState.READY else state
    )


def shared_devices(*, actor: User) -> Sharing:
    rows = visible(Node, actor).annotate(listed=as_text("devices")).exclude(listed="[]", unreadable_devices="")
    types: dict[str, SharedType] = {}
    devices, unreadable = [], []
    for node, state, text, garbled in rows.order_by("name").values_list(
        "name", "state", "listed", "unreadable_devices"
    ):
        unreadable += [(node, garbled)] if garbled else []
        for report in _DEVICES.decode(text):
            devices.append(device := _on_node(node, state, report))
            types.setdefault(report.type, SharedType(report.type)).add(device)
    return Sharing(sorted(types.values(), key=lambda each: (-each.devices, each.name)), devices, unreadable)
