"""The map's SVG. It is written here because a template takes longer over 3,000 shapes than a whole view may."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from django.utils.safestring import SafeString

from controlplane.db.mirror.models import as_gpus
from controlplane.selectors.hardware.topology import MapNode
from dashboard.panels.names import shortened
from dashboard.topology.layout import MOST_SLOTS
from dashboard.topology.tally import CHOSEN, FREE, OTHER, ROOM, DomainSums, MapTally
from scheduler.manifests.gpus import ONE, whole_gpus
from scheduler.reasons.redaction import IN_USE

#: In pixels: a row of slots with the gap after each, and a node's cell. More slots than usual are narrower.
_ROW_WIDTH, _USUAL_SLOTS, _GAP, _SLOT_HEIGHT = 168, 8, 3, 20
_CELL_WIDTH, _CELLS_IN_A_ROW, _LINE = 13, 16, 14
#: A label's letters are no wider than this in any usual font: the widest, the narrow ones and the others.
_WIDTHS = dict.fromkeys("mwMW@%…", 11.0) | dict.fromkeys("fijlrt-. ", 4.6)
_LETTER, _FEWEST_LETTERS = 7.1, 5

#: A column of the tally, where its GPUs start, and how far they reach, from 0 to 1.
_Share = tuple[int, float, float]


class Cell(NamedTuple):
    """A node or a domain, as a column."""

    id: str
    href: str
    title: str
    sums: DomainSums
    current: bool = False
    #: A number to write below it, unless it is 0.
    number: int = 0


def bar(sums: DomainSums, tally: MapTally) -> SafeString:
    parts = (
        f'<rect class="{tally.looks[column]}" x="{start:.2%}" width="{size:.2%}" height="100%"/>'
        for column, start, size in _shares(sums, tally)
    )
    return SafeString(f'<svg class="gpu-bar" aria-hidden="true">{"".join(parts)}</svg>')


def columns(cells: Sequence[Cell], tally: MapTally, *, height: int, counted: bool = False) -> SafeString:
    """They share pictures, and in each one path for each look: a browser's work goes by elements, not by area."""
    pictures, pitch = [], _CELL_WIDTH + _GAP
    for start in range(0, len(cells), _CELLS_IN_A_ROW):
        links: list[str] = []
        outlines: defaultdict[int, list[str]] = defaultdict(list)
        for at, cell in enumerate(cells[start : start + _CELLS_IN_A_ROW]):
            shares = list(_shares(cell.sums, tally))
            for column, outline in _parts(shares, at * pitch, height - 1):
                outlines[column].append(outline)
            count = f'<text x="{at * pitch + _CELL_WIDTH / 2}" y="{height + _LINE - 2}">{cell.number}</text>'
            links.append(
                f'<a id="{escape(cell.id)}" href="{escape(cell.href)}"{" aria-current=true" * cell.current}>'
                f"<title>{escape(cell.title)}</title>{_rim(cell.sums, shares, tally, at * pitch, height - 1)}"
                f"{count if cell.number else ''}</a>"
            )
        paths = (f'<path class="{tally.looks[column]} part" d="{"".join(d)}"/>' for column, d in outlines.items())
        size = f'width="{len(links) * pitch - _GAP}" height="{height + _LINE * counted}"'
        pictures.append(f"<svg {size}>{''.join(paths)}{''.join(links)}</svg>")
    return SafeString("".join(pictures))


def slots(
    node: MapNode, sums: DomainSums, tally: MapTally, *, title_of: Callable[[str], str], href_of: Callable[[str], str]
) -> SafeString:
    """A cell for each GPU. Those of one job are joined, and link to it. A part of a GPU is that part of a cell."""
    if (cards := whole_gpus(node.gpus)) > MOST_SLOTS:
        return bar(sums, tally)
    parts, at, pitch = [], 0, _ROW_WIDTH // max(cards, _USUAL_SLOTS)
    for holder in node.holders:
        job, queue, _, gpus = holder
        held = round(gpus * ONE)
        known, title = job not in ("", IN_USE), title_of(job)
        run = _run(tally.looks[tally.column_of(holder)], at, held, pitch, title if known else "")
        tip = escape(f"{title}: {gpus} of {node.name}'s GPUs" + (f", queue {queue}" if known and queue else ""))
        inside = f"<title>{tip}</title>{run}"
        parts.append(f'<a href="{escape(href_of(job))}">{inside}</a>' if known else f"<g>{inside}</g>")
        at += held
    if unexplained := sum(sums.marks[:ROOM]) - at:
        parts.append(_run(tally.looks[OTHER], at, unexplained, pitch, ""))
        at += unexplained
    if node.draining and at:
        parts.append(_slot("stripes", 0, at, pitch))
    for column in range(ROOM, len(sums.marks)):
        end = at + sums.marks[column]
        while at < end:
            size = min(end - at, ONE - at % ONE)
            parts.append(_slot(tally.looks[column], at, size, pitch))
            at += size
    return SafeString(f'<svg class="slots" width="{_ROW_WIDTH - _GAP}" height="{_SLOT_HEIGHT}">{"".join(parts)}</svg>')


def node_summary(node: MapNode) -> str:
    notes = [f"{as_gpus(node.free)} of {as_gpus(node.gpus)} GPUs free" if node.gpus else "no GPUs"]
    if node.state != "ready":
        notes.append(node.state.replace("-", " "))
    if node.draining or node.tainted:
        notes.append("draining" if node.draining else "tainted")
    return ", ".join(notes)


def _shares(sums: DomainSums, tally: MapTally) -> Iterator[_Share]:
    start, total, marks = 0, sum(sums.marks), sums.marks
    if tally.dims:
        # At this size, pale slivers would only be noise around the selection.
        marks = [marks[CHOSEN], *[0] * (ROOM - 1), *marks[ROOM:]]
        marks[OTHER] = sum(sums.marks[:ROOM]) - marks[CHOSEN]
    for column, gpus in enumerate(marks):
        if gpus:
            yield column, start / total, gpus / total
            start += gpus


def _parts(shares: Sequence[_Share], x: int, height: int) -> Iterator[tuple[int, str]]:
    """The outline of each part of a column, which fills from the bottom. One that is all alike needs only its rim."""
    width = _CELL_WIDTH - 1
    for column, start, size in shares if len(shares) > 1 else ():
        if column != FREE:
            yield column, f"M{x + 0.5} {0.5 + (1 - start) * height:.3g}h{width}v-{size * height:.2f}h-{width}z"


def _rim(sums: DomainSums, shares: Sequence[_Share], tally: MapTally, x: int, height: int) -> str:
    whole = f'x="{x + 0.5}" y="0.5" width="{_CELL_WIDTH - 1}" height="{height}" rx="1.5"'
    stripes = f'<rect class="stripes" {whole}/>' * bool(sums.draining_nodes)
    if len(shares) == 1:
        return f'<rect class="{tally.looks[shares[0][0]]} rim" {whole}/>{stripes}'
    look = "no-gpus" if not shares else "spare" if sums.free or sums.unavailable else "full"
    return f'{stripes}<rect class="rim {look}" {whole}/>'


def _slot(look: str, at: int, size: int, pitch: int) -> str:
    """`at` and `size` are in thousandths. The parts of one GPU have no gap between them."""
    x, end = _edge(at, pitch), _edge(at + size, pitch) - (0 if (at + size) % ONE else _GAP)
    width, corner = max(0.5, end - x - 1), 3 if size >= ONE else 1
    return f'<rect class="{look}" x="{x + 0.5:g}" y="0.5" width="{width:g}" height="{_SLOT_HEIGHT - 1}" rx="{corner}"/>'


def _edge(at: int, pitch: int) -> float:
    return at // ONE * pitch + at % ONE * (pitch - _GAP) / ONE


def _run(look: str, start: int, size: int, pitch: int, label: str) -> str:
    shapes, at, count = _slot(look, start, size, pitch), start // ONE, size // ONE
    if count > 1:
        notches = "".join(f"M{(at + each) * pitch - _GAP / 2} {_SLOT_HEIGHT - 1}v-2.5" for each in range(1, count))
        shapes += f'<path class="notches" d="{notches}"/>'
    text = shortened(label, count * pitch - _GAP - 7, _width_of) if label and count > 1 else ""
    if text and len(text) >= min(len(label), _FEWEST_LETTERS):
        shapes += f'<text x="{_edge(start, pitch) + 4:g}" y="14">{escape(text)}</text>'
    return shapes


def _width_of(text: str) -> float:
    return sum(_WIDTHS.get(letter, _LETTER) for letter in text)
