"""Everything that one view of the timetable shows, from its address."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlencode

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import as_gpus
from controlplane.selectors.hardware.topology import MapDomain, NetworkMap, Span, network, spans
from controlplane.selectors.time.timetable import LAST_MOMENT, SeenStay, SeenTimetable, narrowed
from controlplane.selectors.workloads.jobs import find_job
from dashboard.timetable import words
from dashboard.timetable.axis import ZOOMS, TimeAxis, fitting_zoom, minute_text, moment_text
from dashboard.timetable.chart import MOST_ROWS, TimeChart
from dashboard.timetable.shapes import Window
from dashboard.topology.drawing import Links
from dashboard.topology.hues import assign_hues
from dashboard.topology.layout import cut_into_ranges
from dashboard.topology.search import search

COLOURINGS = ("tenant", "queue")
_MOST_NEXT, _MOST_NODES_NAMED = 5, 8
#: The first view grows to show a reservation that starts within this many of its lengths.
_WINDOW_REACH = 2
_FRESH = timedelta(seconds=35)


class StayRow(NamedTuple):
    """A stay in words."""

    stay: SeenStay
    href: str
    axis: TimeAxis

    @property
    def name(self) -> str:
        return words.name_of(self.stay)

    @property
    def standing(self) -> str:
        return words.STANDING_WORDS[self.stay.standing]

    @property
    def basis(self) -> str:
        return words.basis_text(self.stay)

    @property
    def is_firm(self) -> bool:
        return words.is_firm(self.stay)

    @property
    def limit(self) -> timedelta | None:
        """How long it may run."""
        start, deadline = self.stay.start, self.stay.deadline
        if start is None or deadline is None:
            return None
        return timedelta(seconds=round(min(deadline - start, LAST_MOMENT)))

    @property
    def gpus(self) -> float:
        return as_gpus(self.stay.thousandths)

    @property
    def nodes(self) -> list[str]:
        return sorted(self.stay.nodes)[:_MOST_NODES_NAMED]

    @property
    def more_nodes(self) -> int:
        return max(0, len(self.stay.nodes) - _MOST_NODES_NAMED)

    @property
    def times(self) -> dict[str, tuple[str, datetime]]:
        """Those that are known: as text, and for counting down."""
        moments = {name: getattr(self.stay, name) for name in ("start", "earliest", "latest", "end", "deadline")}
        return {
            name: (self.axis.text(at), datetime.fromtimestamp(min(at, LAST_MOMENT), UTC))
            for name, at in moments.items()
            if at is not None
        }


class Palette:
    """The owners' hues."""

    def __init__(self, stays: Sequence[SeenStay], by: str, remembered: str = "") -> None:
        self.by = by
        held = Counter[str]()
        for stay in stays:
            if not stay.is_hidden:
                held[getattr(stay, self.by)] += stay.thousandths
        held.pop("", None)
        self.hues, self.remembered = assign_hues(held, remembered)

    def look_of(self, stay: SeenStay) -> str:
        hue = self.hues.get(getattr(stay, self.by))
        return "in-use" if stay.is_hidden else "other" if hue is None else f"hue-{hue}"

    def legend(self, stays: Sequence[SeenStay]) -> list[tuple[str, str]]:
        """The label and look of each hue that these stays have."""
        owners = {self.look_of(stay): getattr(stay, self.by) for stay in stays}
        labels = {"in-use": "In use", "other": "Others"}
        return [(labels.get(look, owners[look]), look) for look in sorted(owners)]


def usual_colouring(stays: Sequence[SeenStay]) -> str:
    """By tenant, if most jobs have one."""
    owned = [bool(stay.tenant) for stay in stays if not stay.is_hidden]
    return "tenant" if 2 * sum(owned) >= len(owned) else "queue"


def drawn_network(actor: User) -> NetworkMap:
    """Only its lowest domains hold nodes, so that each node is in one row at any zoom."""
    found = network(actor=actor)
    cut_into_ranges(found.root, found.nodes)
    for domain in list(found.root.walk()):
        if domain.children and domain.own:
            own, domain.own = domain.own, []
            domain.children.append(
                MapDomain(f"{domain.key}~own", f"Rest of {domain.name}", own, parent=domain, own=own)
            )
    return found


def around(found: NetworkMap, names: Collection[str]) -> list[int]:
    """These nodes, with the others of their racks if those are few."""
    named = {index for index, node in enumerate(found.nodes) if node.name in names}
    homes = [index for domain in found.root.walk() if not named.isdisjoint(domain.own) for index in domain.own]
    return homes if len(homes) <= MOST_ROWS else sorted(named)


class TimeScene:
    """`query` has `at`, `by`, `job`, `node`, `span`, `start` and `view`. The best match of `text` overrides it."""

    def __init__(
        self,
        actor: User,
        table: SeenTimetable,
        windows: Sequence[Window],
        query: dict[str, str],
        text: str,
        remembered_hues: str,
    ) -> None:
        self._actor, self._stays, self._windows = actor, table.stays, windows
        self.network = drawn_network(actor)
        found = search(actor, self.network, text) if text else []
        self.matches = [(match, Links(query | match.query).to("q", "")) for match in found]
        self.query = query = query | (found[0].query if found else {})
        self.job = find_job(actor=actor, key=query["job"]) if query["job"] else None
        self._chosen = [stay for stay in self._stays if self.job and stay.job == self.job.key]
        self.focus = self._focus()
        shown = self._shown()
        self._here = narrowed(self._stays, nodes=[self.network.nodes[index].name for index in shown])
        start = datetime.fromisoformat(query["start"]).timestamp() if query["start"] else None
        self.axis = TimeAxis(query["span"] or self._fitting_zoom(table.at), table.at, start)
        self.links = Links(query)
        self.palette = Palette(self._here, query["by"] or usual_colouring(self._stays), remembered_hues)
        chosen = {self.job.key} if self.job else set()
        nodes, look_of = self.network.nodes, self.palette.look_of
        self.chart = TimeChart(nodes, self.focus, shown, self._here, windows, self.axis, chosen, look_of, self._link)

    def _focus(self) -> MapDomain:
        domains = list(self.network.root.walk())
        if (node := self._node) is not None:
            return next((each for each in domains if node in each.own), domains[0])
        return next((each for each in domains if each.key == self.query["at"]), domains[0])

    def _shown(self) -> Sequence[int]:
        """Among too many nodes to draw, a chosen job brings its own into view."""
        if self._node is not None:
            return [self._node]
        taken = {name for stay in self._chosen for name in stay.nodes}
        if taken and len(self.focus.nodes) > MOST_ROWS:
            return sorted(set(self.focus.nodes).intersection(around(self.network, taken))) or self.focus.nodes
        return self.focus.nodes

    def _fitting_zoom(self, now: float) -> str:
        ends = [stay.end for stay in self._here if stay.end is not None]
        needed = [at for stay in self._chosen for at in (stay.start, stay.end) if at is not None]
        zoom = fitting_zoom(now, ends, needed)
        reach = now + _WINDOW_REACH * ZOOMS[zoom][0]
        soon = [min(each.end, reach) for each in self._windows if now < each.start < reach]
        return zoom if needed else fitting_zoom(now, ends, soon)

    def _link(self, name: str, value: str) -> str:
        return {"job": self.links.job, "at": self.links.domain, "node": self.links.node}[name](value)

    @cached_property
    def _node(self) -> int | None:
        return next((at for at, node in enumerate(self.network.nodes) if node.name == self.query["node"]), None)

    @property
    def node(self) -> str:
        return "" if self._node is None else self.query["node"]

    @property
    def gone(self) -> list[str]:
        """What the address names, but is not there."""
        there = {"at": ("domain", self.focus.key or self.node), "job": ("job", self.job), "node": ("node", self.node)}
        return [word for name, (word, found) in there.items() if self.query[name] and not found]

    @property
    def is_narrowed(self) -> bool:
        return not self.node and len(self.chart.shown) < len(self.focus.nodes)

    @property
    def crumbs(self) -> list[tuple[str, str]]:
        above = self.focus.path if self.node else self.focus.path[:-1]
        return [(each.name, self.links.domain(each.key)) for each in above]

    @property
    def choices(self) -> Mapping[str, list[tuple[str, str]]]:
        return {
            "span": [(zoom, self.links.to("span", zoom)) for zoom in ZOOMS],
            "by": [(by, self.links.to("by", by)) for by in COLOURINGS],
        }

    @property
    def addresses(self) -> dict[str, str]:
        """Those that lead nowhere from here are ""."""
        axis, to = self.axis, self.links.to
        earlier, later = axis.start - axis.length / 2, axis.start + axis.length / 2
        return {
            "chart": to("view", ""),
            "table": to("view", "table"),
            "no_job": to("job", ""),
            "no_search": to("q", ""),
            "now": "" if axis.is_live else to("start", ""),
            "earlier": "" if axis.is_live else to("start", minute_text(earlier) if earlier > axis.now else ""),
            "later": to("start", minute_text(later)),
        }

    @property
    def suggestion(self) -> str:
        """The query string that begins a reservation of what is in view."""
        where = {"nodes": self.node} if self.node else {"hyper_node": self.focus.key} if self.focus.kind else {}
        return f"?{urlencode(where)}" if where else ""

    @property
    def old_since(self) -> datetime | None:
        """When the plan was made, if that is longer ago than an update usually takes."""
        made = datetime.fromtimestamp(self.axis.now, UTC)
        return made if datetime.now(UTC) - made > _FRESH else None

    @property
    def period(self) -> str:
        return f"{moment_text(max(self.axis.start, self.axis.now))} to {moment_text(self.axis.end)} UTC"

    @property
    def legend(self) -> list[tuple[str, str]]:
        return self.palette.legend(self.chart.stays)

    @cached_property
    def counts(self) -> Counter[str]:
        """Of the user's own jobs on these nodes, by standing. Also `endless` ones, and `hidden` stays."""
        counts = Counter("hidden" if stay.is_hidden else stay.standing for stay in self._here)
        own = (stay for stay in self._here if not stay.is_hidden)
        counts["endless"] = sum(stay.standing == "running" and stay.end is None for stay in own)
        return counts

    @cached_property
    def next_up(self) -> list[StayRow]:
        """Those with room kept, then the first that are planned. Choosing one brings it into view."""
        waiting = [stay for stay in self._stays if stay.standing != "running" and stay.job]
        first = sorted(waiting, key=lambda stay: stay.standing != "kept")[:_MOST_NEXT]
        links = Links({name: self.query[name] for name in ("by", "job", "view")})
        return [StayRow(stay, links.job(stay.job), self.axis) for stay in first]

    @property
    def chosen(self) -> list[StayRow]:
        return [StayRow(stay, "", self.axis) for stay in self._chosen]

    @cached_property
    def spans(self) -> list[Span]:
        return spans(actor=self._actor, nodes={name for stay in self._chosen for name in stay.nodes})

    def rows(self, stays: Sequence[SeenStay]) -> list[StayRow]:
        return [StayRow(stay, stay.job and self.links.job(stay.job), self.axis) for stay in stays]
