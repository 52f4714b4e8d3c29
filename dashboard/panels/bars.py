"""Stacked bars as SVG geometry, since the content security policy forbids inline styles."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

from django.utils.safestring import SafeString


@dataclass(frozen=True, slots=True)
class BarMark:
    """`kind` names its look in the style sheet. `x` and `width` are percentages."""

    kind: str
    x: str
    width: str = ""


@dataclass(frozen=True, slots=True)
class Bar:
    parts: list[BarMark]
    ticks: list[BarMark]
    #: What a screen reader says in its place.
    label: str

    @property
    def svg(self) -> SafeString:
        """Not a template, since a page can have hundreds of bars."""
        parts = (
            f'<rect class="mark-{escape(part.kind)}" x="{part.x}" y="5" width="{part.width}" height="10"/>'
            for part in self.parts
        )
        ticks = (f'<svg class="tick" x="{tick.x}"><use href="#tick-{escape(tick.kind)}"/></svg>' for tick in self.ticks)
        track = '<rect class="mark-track" y="5" width="100%" height="10" rx="2"/>'
        inside = "".join((track, *parts, *ticks))
        return SafeString(f'<svg class="bar" role="img" aria-label="{escape(self.label)}">{inside}</svg>')


def stacked_bar(
    parts: Mapping[str, float], *, scale: float, label: str = "", ticks: Mapping[str, float | None] | None = None
) -> Bar:
    """Lays the parts end to end. Parts are cut off at `scale`; ticks beyond it, or unset, are left out."""

    def percent(amount: float) -> str:
        return f"{100 * amount / (scale or 1):.2f}%"

    marks, start = [], 0.0
    for kind, amount in parts.items():
        if (width := min(amount, scale - start)) > 0:
            marks.append(BarMark(kind, percent(start), percent(width)))
            start += width
    shown = [BarMark(kind, percent(at)) for kind, at in (ticks or {}).items() if at is not None and at <= scale]
    return Bar(marks, shown, label or ", ".join(f"{amount} {kind}" for kind, amount in parts.items()))
