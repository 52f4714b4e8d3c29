"""A host port is given once for each node, protocol and address."""

from collections.abc import Iterable, Iterator

from scheduler.framework.plugin import Rejection
from scheduler.reasons.nodes import Cause
from scheduler.state.nodes import NodeTable
from scheduler.state.shapes import ANY_ADDRESS, HostPort


def rejections(nodes: NodeTable, ports: Iterable[HostPort]) -> Iterator[Rejection]:
    for port, protocol, address in ports:
        for held_at, holders in sorted(nodes.ports.get((port, protocol), {}).items()):
            if address == held_at or ANY_ADDRESS in (address, held_at):
                name = f"{port}/{protocol}"
                yield Rejection(nodes.mask_of(holders), Cause("HostPort", f"with host port {name} in use", name))
