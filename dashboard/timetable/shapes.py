"""The timetable's SVG. Across, it is in percent, so that it fits any width with its text undistorted."""

from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import NDArray

from controlplane.selectors.time.timetable import SeenStay
from dashboard.panels.names import shortened
from dashboard.timetable.axis import STEPS, TimeAxis
from dashboard.timetable.lanes import Lane, is_undated
from dashboard.timetable.loads import LAYERS, ending_of
from dashboard.timetable.words import name_of, note_of, tip_of

#: The least height of a line of text, in pixels, and how many letters go across a usual screen.
_LINE, _LETTERS_ACROSS, _FEWEST_LETTERS = 13, 140, 5
#: In shares of the width. A short bar fades over its second half alone.
_LEAST_WIDTH, _SHORT = 0.002, 0.07
#: Areas are drawn this wide and then stretched, so their patterns keep their shape on a usual screen.
_STEP_WIDTH = 3
#: The marks of ends, in pixels. The stylesheet moves each back by its width.
_ENDINGS = {"limited": 3, "estimated": 36, "endless": 42}


@dataclass(frozen=True, slots=True)
class Window:
    """A reservation, as it is drawn."""

    label: str
    href: str
    start: float
    end: float
    nodes: frozenset[str]
    #: "maintenance" or "booked", and "draft" as well for one that is not made yet.
    look: str


def stay_bar(lane: Lane, axis: TimeAxis, pitch: int, *, look: str, href: str) -> str:
    stay, undated = lane.stay, is_undated(lane.stay)
    left = 0 if stay.standing == "running" or stay.start is None else axis.share(stay.start)
    right = 1 if stay.end is None else axis.share(stay.end)
    top, height = _extent(lane.top, lane.bottom, pitch)
    ending = ending_of(stay)
    shapes = ['<rect class="fill" width="100%" height="100%" rx="2"/>']
    if stay.standing == "kept" and not undated:
        shapes.append('<rect class="hatching" width="100%" height="100%"/>')
    if ending == "estimated" and right - left < _SHORT and right < 1:
        shapes.append('<rect class="estimated short" x="50%" height="100%" width="50%"/>')
    elif not undated and (stay.end is None or stay.end <= axis.end):
        shapes.append(f'<rect class="{ending}" x="100%" height="100%" width="{_ENDINGS[ending]}"/>')
    if height >= _LINE and (letters := (right - left) * _LETTERS_ACROSS) >= _FEWEST_LETTERS:
        shapes.append(_label(lane, axis, min(height, pitch) / 2 + 3.5, letters))
    box = f'x="{left:.2%}" y="{top:g}" width="{max(right - left, _LEAST_WIDTH):.2%}" height="{height:g}"'
    inside = f"<title>{escape(tip_of(stay, axis))}</title><svg {box}>{''.join(shapes)}</svg>"
    classes = f"stay {'undated' if undated else stay.standing} {look}"
    return f'<a class="{classes}" href="{escape(href)}">{inside}</a>' if href else f'<g class="{classes}">{inside}</g>'


def may_run_on(stay: SeenStay) -> bool:
    return stay.standing == "running" and stay.end is not None and (stay.deadline or 0) > stay.end


def whisker(lane: Lane, axis: TimeAxis, pitch: int, *, look: str) -> str:
    """From an estimated end to the limit, until which the job may run on."""
    end, deadline = lane.stay.end, lane.stay.deadline
    if not (may_run_on(lane.stay) and end and deadline and end < axis.end):
        return ""
    top, height = _extent(lane.top, lane.bottom, pitch)
    y, x, reach = top + height / 2, f"{axis.share(deadline):.2%}", min(height / 2, 5)
    cap = f'<line class="cap" x1="{x}" x2="{x}" y1="{y - reach:g}" y2="{y + reach:g}"/>' * (deadline <= axis.end)
    return f'<g class="whisker {look}"><line x1="{axis.share(end):.2%}" x2="{x}" y1="{y:g}" y2="{y:g}"/>{cap}</g>'


def areas(load: NDArray[np.int64], whole: int, top: int, height: int) -> str:
    """One row of `loads_of`. Each layer is a skyline, and the lower ones are painted over the higher."""
    levels = np.rint(load.cumsum(axis=0) / max(whole, 1) * height * 2).clip(0, height * 2) / 2
    paths = []
    for layer in np.flatnonzero(load.any(axis=1))[::-1]:
        steps = np.flatnonzero(np.diff(levels[layer], prepend=-1))
        corners = zip((steps * _STEP_WIDTH).tolist(), (top + height - levels[layer][steps]).tolist(), strict=True)
        outline = "".join([f"H{x}V{y:g}" for x, y in corners])
        closing = f"H{STEPS * _STEP_WIDTH}V{top + height}z"
        paths.append(f'<path class="load-{LAYERS[layer]}" d="M0 {top + height}{outline}{closing}"/>')
    return f'<path class="load-free" d="M0 {top}h{STEPS * _STEP_WIDTH}v{height}H0z"/>{"".join(paths)}'


def stretched(paths: str, height: int) -> str:
    return f'<svg viewBox="0 0 {STEPS * _STEP_WIDTH} {height}" preserveAspectRatio="none">{paths}</svg>'


def closed_row(row: int, pitch: int) -> str:
    top, height = _extent(row, row + 1, pitch)
    return f'<rect class="closed" y="{top:g}" width="100%" height="{height:g}"/>'


def window_box(window: Window, top: float, bottom: float, axis: TimeAxis, pitch: int) -> str:
    left, right, height = axis.share(window.start), axis.share(window.end), max(3, (bottom - top) * pitch)
    box = f'x="{left:.2%}" y="{top * pitch:g}" width="{max(right - left, _LEAST_WIDTH):.2%}" height="{height:g}"'
    # Jobs in its way lie at its start.
    side = 'x="100%" dx="-6" text-anchor="end"' if (right - left) * _LETTERS_ACROSS > 2 * len(window.label) else 'x="6"'
    label = f'<text {side} y="{height - 6:g}">{escape(window.label)}</text>' * (height >= 16)
    tip = escape(f"{window.label}: {axis.text(window.start)} to {axis.text(window.end)}")
    inside = f'<title>{tip}</title><svg {box}><rect width="100%" height="100%"/>{label}</svg>'
    classes = f"window {window.look}"
    link = f'<a class="{classes}" href="{escape(window.href)}">{inside}</a>'
    return link if window.href else f'<g class="{classes}">{inside}</g>'


def window_outline(window: Window, top: float, bottom: float, axis: TimeAxis, pitch: int) -> str:
    """For a path in `stretched`, where there are too many for a box each."""
    left, right = (axis.share(each) * STEPS * _STEP_WIDTH for each in (window.start, window.end))
    return f"M{left:.1f} {top * pitch:g}H{right:.1f}V{bottom * pitch:g}H{left:.1f}z"


def _extent(top: float, bottom: float, pitch: int) -> tuple[float, float]:
    """Leaves a gap between nodes."""
    upper, lower = top * pitch + (top % 1 < 0.001), bottom * pitch - (not 0.001 < bottom % 1 < 0.999)
    return round(upper, 1), round(max(1, lower - upper), 1)


def _label(lane: Lane, axis: TimeAxis, y: float, letters: float) -> str:
    name = name_of(lane.stay)
    if is_undated(lane.stay):
        words = "Kept for another job" if lane.stay.is_hidden else f"Kept for {escape(name)}"
        return f'<text x="100%" dx="-48" y="{y:g}" text-anchor="end">{words}</text>'
    said = note_of(lane.stay, axis)
    note = f'<tspan class="wide" dx="8">{said}</tspan>' * (len(name) + len(said) + _FEWEST_LETTERS <= letters)
    name = shortened(name, letters - 1)
    return f'<text x="6" y="{y:g}">{escape(name)}{note}</text>'
