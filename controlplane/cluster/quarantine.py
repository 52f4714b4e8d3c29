"""The patches that put a node in quarantine and release it."""

from scheduler.manifests.meta import Json
from scheduler.manifests.names import QUARANTINE, QUARANTINE_REASON


def quarantining(node: Json, by: str, reason: str) -> Json:
    """`by` becomes the taint's value."""
    return _patch(node, [{"key": QUARANTINE, "value": by, "effect": "NoSchedule"}], reason)


def releasing(node: Json) -> Json:
    return _patch(node, [], None)


def _patch(node: Json, ours: list[Json], reason: str | None) -> Json:
    """A merge patch replaces the whole list of taints, hence the version."""
    others = [each for each in (node.get("spec") or {}).get("taints") or () if each.get("key") != QUARANTINE]
    return {
        "metadata": {
            "resourceVersion": node["metadata"]["resourceVersion"],
            "annotations": {QUARANTINE_REASON: reason},
        },
        "spec": {"taints": [*others, *ours] or None},
    }
