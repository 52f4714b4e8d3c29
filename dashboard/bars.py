"""Stacked bars as SVG geometry, since the content security policy forbids inline styles."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Mark:
    """`kind` names its look in the style sheet. `x` and `width` are percentages."""

    kind: str
    x: str
    width: str = ""


@dataclass(frozen=True, slots=True)
class Bar:
    parts: list[Mark]
    ticks: list[Mark]
    #: What a screen reader says in its place.
    label: str


def stacked_bar(
    parts: Mapping[str, int], *, scale: int, label: str = "", ticks: Mapping[str, int | None] | None = None
) -> Bar:
    """Lays the parts end to end. Parts are cut off at `scale`; ticks beyond it, or unset, are left out."""

    def percent(amount: int) -> str:
        return f"{100 * amount / max(scale, 1):.2f}%"

    marks, start = [], 0
    for kind, amount in parts.items():
        if (width := min(amount, scale - start)) > 0:
            marks.append(Mark(kind, percent(start), percent(width)))
            start += width
    shown = [Mark(kind, percent(at)) for kind, at in (ticks or {}).items() if at is not None and at <= scale]
    return Bar(marks, shown, label or ", ".join(f"{amount} {kind}" for kind, amount in parts.items()))
