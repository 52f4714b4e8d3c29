"""Gives the seven hues to the largest owners, and lets each keep its own from one view to the next."""

import zlib
from collections.abc import Mapping

HUES = 7
#: An owner gives up its hue only to one that holds this many times as much, so near equals do not trade it.
_TAKEOVER = 2


def assign_hues(held: Mapping[str, float], remembered: str) -> tuple[dict[str, int], str]:
    """`held` is GPUs by owner. Returns hues by owner, and what to pass as `remembered` next time."""
    slots = [*(each if _is_tag(each) else "" for each in remembered.split(".")), *[""] * HUES][:HUES]
    largest = sorted(held, key=held.__getitem__, reverse=True)
    by_tag = {_tag(owner): owner for owner in reversed(largest)}
    hues = {by_tag[tag]: hue for hue, tag in enumerate(slots) if tag in by_tag}
    newcomers = [owner for owner in largest[:HUES] if owner not in hues]
    # Hues that were never given go before those of owners that are only out of view.
    vacant = sorted(set(range(HUES)) - set(hues.values()), key=lambda hue: (bool(slots[hue]), hue))
    hues |= zip(sorted(newcomers[: len(vacant)]), vacant, strict=False)
    for owner in newcomers[len(vacant) :]:
        smallest = min(hues, key=held.__getitem__)
        if held[owner] > _TAKEOVER * held[smallest]:
            hues[owner] = hues.pop(smallest)
    for owner, hue in hues.items():
        slots[hue] = _tag(owner)
    return hues, ".".join(slots)


def _tag(owner: str) -> str:
    return f"{zlib.crc32(owner.encode()):08x}"


def _is_tag(text: str) -> bool:
    return len(text) == 8 and text.isascii() and text.isalnum()
