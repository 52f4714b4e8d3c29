"""Shortens a name in its middle, since like names differ at their ends."""

from collections.abc import Callable


def shortened(name: str, room: float, width_of: Callable[[str], float] = len) -> str:
    """As much of its start and its end as has `room`."""
    if width_of(name) <= room:
        return name
    best = "…"
    for kept in range(1, len(name)):
        text = f"{name[: kept // 2]}…{name[kept // 2 - kept :]}"
        if width_of(text) > room:
            break
        best = text
    return best
