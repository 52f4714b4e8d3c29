"""What a node's row says of its health."""

from collections.abc import Collection
from datetime import UTC, datetime

from controlplane.db.mirror.models import NodeState
from controlplane.db.mirror.tables import Row, storable_name
from scheduler.manifests.health import is_quarantined
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.names import QUARANTINE_REASON
from scheduler.manifests.node_history import MOST_ENTRIES, history_of

#: Anyone who may edit a node can write any number into its history.
_LAST_SECOND = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp())


def state_of(node: Node, sick: Collection[str]) -> NodeState:
    if not node.ready:
        return NodeState.NOT_READY
    if is_quarantined(node):
        return NodeState.QUARANTINED
    if sick:
        return NodeState.SICK
    return NodeState.CORDONED if node.spec.unschedulable else NodeState.READY


def health_columns(node: Node, sick: Collection[str]) -> Row:
    """`sick` has the types of the conditions for which the scheduler gives it no GPU pod."""
    reason = node.metadata.annotations.get(QUARANTINE_REASON, "") if is_quarantined(node) else ""
    return {
        "cordoned": node.spec.unschedulable,
        "quarantined": is_quarantined(node),
        "quarantine_reason": storable_name(reason),
        "conditions": [
            {
                "type": each.type,
                "status": each.status,
                "reason": each.reason,
                "since": each.last_transition_time,
                "sick": each.type in sick,
            }
            for each in node.status.conditions
        ],
        "history": [
            {"at": datetime.fromtimestamp(each.at, UTC), "what": each.what, "job": each.job, "detail": each.detail}
            for each in history_of(node.metadata)[-MOST_ENTRIES:]
            if 0 <= each.at <= _LAST_SECOND
        ],
    }
