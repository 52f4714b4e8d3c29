"""Node selectors and node affinity."""

from collections.abc import Iterator

from scheduler.framework.site import Rejection
from scheduler.reasons.nodes import Cause
from scheduler.state.nodes.selection import selected
from scheduler.state.nodes.table import NodeTable
from scheduler.state.shapes import NodeRules


def rejections(nodes: NodeTable, rules: NodeRules) -> Iterator[Rejection]:
    for requirement in rules.selector:
        label = f"{requirement.key}={requirement.values[0]}"
        cause = Cause("NodeSelector", f"not matching the node selector {label}", label)
        yield Rejection(~nodes.labels.column(requirement.key).accepted(requirement), cause)
    if rules.affinity.required is not None:
        cause = Cause("NodeAffinity", "not matching the required node affinity")
        yield Rejection(~selected(nodes, rules.affinity.required), cause)
