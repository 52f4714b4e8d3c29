"""A host port is given once for each node, protocol and address."""

from collections.abc import Iterable, Iterator

from scheduler.framework.site import Rejection
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.nodes.table import NodeTable, Room
from scheduler.state.shapes import ANY_ADDRESS, HostPort


def rejections(nodes: NodeTable, ports: Iterable[HostPort], room: Room) -> Iterator[Rejection]:
    for port in ports:
        for (address, leaving), holders in sorted(nodes.ports.get((port.port, port.protocol), {}).items()):
            clashes = address == port.address or ANY_ADDRESS in (address, port.address)
            if clashes and not (leaving and room is Room.FUTURE):
                yield Rejection(nodes.mask_of(holders), in_use(port))


def in_use(port: HostPort) -> Cause:
    name = f"{port.port}/{port.protocol}"
    return Cause(CauseCode.HOST_PORT, name)
