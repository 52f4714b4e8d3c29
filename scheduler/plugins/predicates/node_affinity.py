"""Node selectors and node affinity."""

from collections.abc import Iterator

from scheduler.framework.site import Rejection
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.nodes.selection import selected
from scheduler.state.nodes.table import NodeTable
from scheduler.state.shapes import NodeRules


def rejections(nodes: NodeTable, rules: NodeRules) -> Iterator[Rejection]:
    for requirement in rules.selector:
        label = f"{requirement.key}={requirement.values[0]}"
        cause = Cause(CauseCode.NODE_SELECTOR, label)
        yield Rejection(~nodes.labels.column(requirement.key).accepted(requirement), cause)
    if rules.affinity.required is not None:
        cause = Cause(CauseCode.NODE_AFFINITY)
        yield Rejection(~selected(nodes, rules.affinity.required), cause)
