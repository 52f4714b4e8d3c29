"""A host port is given once for each node, protocol and address, and so is a disk that a pod names itself."""

from collections.abc import Iterable, Iterator

from scheduler.framework.site import Rejection
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.shapes import HostPort


def rejections(nodes: NodeTable, ports: Iterable[HostPort], room: Room) -> Iterator[Rejection]:
    for port in ports:
        for (address, leaving), holders in sorted(nodes.ports.get((port.port, port.protocol), {}).items()):
            if port.clashes_with(address) and not (leaving and room is Room.FUTURE):
                yield Rejection(nodes.mask_of(holders), in_use(port))


def in_use(port: HostPort) -> Cause:
    if not port.port:
        return Cause(CauseCode.DISK_IN_USE, port.protocol)
    return Cause(CauseCode.HOST_PORT, f"{port.port}/{port.protocol}")
