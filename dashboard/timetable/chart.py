"""Draws some nodes over some time, in the most detail that stays within the budget of shapes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from django.utils.safestring import SafeString

from controlplane.db.mirror.models import as_gpus
from controlplane.selectors.hardware.topology import MapDomain, MapNode, natural
from controlplane.selectors.time.timetable import SeenStay, narrowed
from dashboard.panels.gpu_models import short_model
from dashboard.timetable import shapes
from dashboard.timetable.axis import TimeAxis
from dashboard.timetable.lanes import is_undated, lanes_of
from dashboard.timetable.loads import ending_of, layer_of, loads_of
from dashboard.timetable.shapes import Window

MOST_ROWS = 128
#: Of a view's 3,000 shapes, bars may take these. Windows, closed nodes and the frame have the rest.
_BAR_BUDGET, _MOST_WINDOW_BOXES = 2000, 150
#: The most rows for each height of a row, in pixels. The stylesheet has a class for each.
_PITCHES = ((2, 96), (16, 48), (64, 32), (MOST_ROWS, 20))
_SUMMARY_HEIGHT = 56


class ChartRow(NamedTuple):
    name: str
    href: str
    #: Indexes into the network's.
    nodes: Sequence[int]
    #: "node" or "domain", or "" for a group that has no name of its own.
    kind: str
    state: str = ""
    model: str = ""


@dataclass(slots=True)
class Band:
    """The rows of one domain."""

    domain: MapDomain
    href: str
    rows: list[ChartRow]
    note: str = ""
    svg: SafeString = field(default_factory=SafeString)


@dataclass(frozen=True)
class TimeChart:
    nodes: Sequence[MapNode]
    focus: MapDomain
    #: Those of the focus's nodes that are drawn.
    shown: Collection[int]
    all_stays: Sequence[SeenStay]
    all_windows: Sequence[Window]
    axis: TimeAxis
    #: The keys of the jobs that stand out.
    chosen: Collection[str]
    look_of: Callable[[SeenStay], str]
    #: The address with this `job`, `node` or `at`.
    link: Callable[[str, str], str]

    @cached_property
    def names(self) -> set[str]:
        return {self.nodes[index].name for index in self.shown}

    @cached_property
    def stays(self) -> list[SeenStay]:
        return narrowed(self.all_stays, nodes=self.names, since=self.axis.start, until=self.axis.end)

    @cached_property
    def windows(self) -> list[Window]:
        during = (each for each in self.all_windows if each.start < self.axis.end and each.end > self.axis.start)
        return [each for each in during if not self.names.isdisjoint(each.nodes)]

    @cached_property
    def gpus(self) -> float:
        return as_gpus(self._thousandths(self.shown))

    @cached_property
    def marks(self) -> set[str]:
        """Those that the legend has to explain."""
        marks = {look for window in self.windows for look in window.look.split()}
        for stay in self.stays:
            if not self.has_bars:
                marks.add(layer_of(stay, self.chosen))
            elif is_undated(stay):
                marks.add("undated")
            else:
                marks |= {stay.standing, ending_of(stay), "whisker" * shapes.may_run_on(stay)}
        return marks

    @property
    def dims(self) -> bool:
        return any(stay.job in self.chosen for stay in self.stays)

    @cached_property
    def summary(self) -> SafeString:
        (load,) = loads_of(self.stays, dict.fromkeys(self.names, 0), 1, self.axis, self.chosen)
        paths = shapes.areas(load, self._thousandths(self.shown), 0, _SUMMARY_HEIGHT)
        return SafeString(shapes.stretched(paths, _SUMMARY_HEIGHT))

    @property
    def has_bars(self) -> bool:
        return self._bars is not None

    @property
    def of_nodes(self) -> bool:
        return len(self.shown) <= MOST_ROWS

    @cached_property
    def pitch(self) -> int:
        rows = sum(len(band.rows) for band in self._bands)
        return next((pitch for most, pitch in _PITCHES if rows <= most), _PITCHES[-1][1])

    @cached_property
    def bands(self) -> list[Band]:
        boxes = [list(self._window_runs(band)) for band in self._bands]
        few = sum(map(len, boxes)) <= _MOST_WINDOW_BOXES
        for band, drawn, runs in zip(self._bands, self._bars or self._areas(), boxes, strict=True):
            height = len(band.rows) * self.pitch
            if few:
                windows = "".join(shapes.window_box(*run, self.axis, self.pitch) for run in runs)
            else:
                outlines = "".join(shapes.window_outline(*run, self.axis, self.pitch) for run in runs)
                windows = shapes.stretched(f'<path class="windows" d="{outlines}"/>', height)
            band.svg = SafeString(f'<svg class="lanes" height="{height}">{drawn}{windows}</svg>')
        return self._bands

    @cached_property
    def _bands(self) -> list[Band]:
        shown, bands = set(self.shown), dict[MapDomain, Band]()
        for domain, row in self._node_rows(shown) if self.of_nodes else self._domain_rows(shown):
            if domain not in bands:
                bands[domain] = Band(domain, "" if domain is self.focus else self.link("at", domain.key), [])
            bands[domain].rows.append(row)
        for band in bands.values():
            models = self._models([row.nodes[0] for row in band.rows]) if self.of_nodes else []
            band.note = " · ".join(filter(None, (band.domain.kind, ", ".join(models[:3]))))
        return list(bands.values())

    def _node_rows(self, shown: set[int]) -> Iterator[tuple[MapDomain, ChartRow]]:
        for domain in _in_order(self.focus):
            for index in sorted(shown.intersection(domain.own), key=lambda each: natural(self.nodes[each].name)):
                node = self.nodes[index]
                state = "" if node.state == "ready" else node.state.replace("-", " ")
                yield domain, ChartRow(node.name, self.link("node", node.name), [index], "node", state)

    def _domain_rows(self, shown: set[int]) -> Iterator[tuple[MapDomain, ChartRow]]:
        """The lowest level of domains that is few enough."""
        level = self._parts(self.focus, shown)
        while len(below := [part for each in level for part in self._parts(each, shown)]) <= MOST_ROWS:
            if below == level:
                break
            level = below
        for each in level:
            kind = "" if each.tier is None else "domain"
            inside = sorted(shown.intersection(each.nodes))
            model = models[0] if len(models := self._models(inside)) == 1 else ""
            row = ChartRow(each.name, self.link("at", each.key), inside, kind, model=model)
            yield each.parent or self.focus, row

    def _parts(self, domain: MapDomain, shown: set[int]) -> list[MapDomain]:
        return [each for each in _by_name(domain.children) if not shown.isdisjoint(each.nodes)] or [domain]

    @cached_property
    def _bars(self) -> list[str] | None:
        """None if they would be too many."""
        if not self.of_nodes:
            return None
        stays_on = defaultdict(list)
        for stay in self.stays:
            for name in self.names.intersection(stay.nodes):
                stays_on[name].append(stay)
        if sum(map(len, stays_on.values())) > _BAR_BUDGET:
            return None
        drawn = [self._bars_of([self.nodes[row.nodes[0]] for row in band.rows], stays_on) for band in self._bands]
        count = sum(each.count(tag) for each in drawn for tag in ("<rect", "<text", "<line"))
        return drawn if count <= _BAR_BUDGET else None

    def _bars_of(self, nodes: Sequence[MapNode], stays_on: Mapping[str, list[SeenStay]]) -> str:
        axis, pitch = self.axis, self.pitch
        closed = [shapes.closed_row(row, pitch) for row, node in enumerate(nodes) if node.state != "ready"]
        whiskers, bars = [], []
        for lane in sorted(lanes_of(nodes, dict(stays_on)), key=lambda each: is_undated(each.stay)):
            if lane.is_sliver and lane.stay.job not in self.chosen:
                continue
            look = self.look_of(lane.stay) + " chosen" * (lane.stay.job in self.chosen)
            href = lane.stay.job and self.link("job", lane.stay.job)
            whiskers.append(shapes.whisker(lane, axis, pitch, look=look))
            bars.append(shapes.stay_bar(lane, axis, pitch, look=look, href=href))
        return "".join((*closed, *whiskers, *bars))

    def _areas(self) -> Iterator[str]:
        rows = [row for band in self._bands for row in band.rows]
        row_of = {self.nodes[index].name: at for at, row in enumerate(rows) for index in row.nodes}
        loads, pitch = iter(loads_of(self.stays, row_of, len(rows), self.axis, self.chosen)), self.pitch
        for band in self._bands:
            paths = (
                shapes.areas(next(loads), self._thousandths(row.nodes), at * pitch + 1, pitch - 2)
                for at, row in enumerate(band.rows)
            )
            yield shapes.stretched("".join(paths), len(band.rows) * pitch)

    def _window_runs(self, band: Band) -> Iterator[tuple[Window, float, float]]:
        """A window is as high as its share of a row's nodes, and rows that it fills are joined."""
        rows = [{self.nodes[index].name for index in row.nodes} for row in band.rows] if self.windows else []
        for window in self.windows:
            runs: list[list[float]] = []
            for at, names in enumerate(rows):
                if share := len(names & window.nodes) / len(names):
                    if runs and runs[-1][1] == at:
                        runs[-1][1] += share
                    else:
                        runs.append([at, at + share])
            yield from ((window, top, bottom) for top, bottom in runs)

    def _models(self, indexes: Collection[int]) -> list[str]:
        return sorted(map(short_model, {self.nodes[index].gpu_model for index in indexes} - {""}))

    def _thousandths(self, indexes: Collection[int]) -> int:
        return sum(self.nodes[index].gpus for index in indexes)


def _in_order(domain: MapDomain) -> Iterator[MapDomain]:
    yield domain
    for child in _by_name(domain.children):
        yield from _in_order(child)


def _by_name(domains: Sequence[MapDomain]) -> list[MapDomain]:
    return sorted(domains, key=lambda each: (each.tier is None, natural(each.name)))
