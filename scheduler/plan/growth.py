"""A running gang whose minimum was raised has lost nothing. A condition of its PodGroup keeps its old minimum."""

from scheduler.manifests.volcano.scheduling import PodGroup

CONDITION, _REASON = "Growing", "From"
MESSAGE = "Its minimum was raised while it ran."


def grown_from(group: PodGroup) -> int:
    """0 if it is not growing."""
    for each in group.status.conditions:
        count = each.reason.removeprefix(_REASON)
        if (each.type, each.status) == (CONDITION, "True") and count.isdecimal() and len(count) < 9:
            return int(count)
    return 0


def reason(minimum: int) -> str:
    return f"{_REASON}{minimum}" if minimum else ""
