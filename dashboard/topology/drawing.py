"""The boxes, rows and legend of one view, ready for the templates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from django.utils.safestring import SafeString

from controlplane.selectors.hardware.topology import UNATTACHED, MapDomain, MapNode
from dashboard.panels.gpu_models import short_model
from dashboard.topology import shapes
from dashboard.topology.layout import Detail, MapLayout
from dashboard.topology.tally import DomainSums, MapTally
from scheduler.explain.room import JobRoom
from scheduler.reasons.redaction import IN_USE

#: A box with more nodes than this takes a whole row.
_NARROW = {Detail.GPUS: 8, Detail.NODES: 32, Detail.DOMAINS: 32}
#: Of a column, in pixels.
_NODE_HEIGHT, _DOMAIN_HEIGHT = 32, 56


class Links:
    """Addresses that differ from the present one in one parameter."""

    def __init__(self, query: Mapping[str, str]) -> None:
        self._query = {name: value for name, value in query.items() if value}
        self._starts: dict[tuple[str, ...], str] = {}

    def to(self, name: str, value: str, *dropped: str) -> str:
        key = (name, *dropped)
        if key not in self._starts:
            self._starts[key] = urlencode({each: kept for each, kept in self._query.items() if each not in key})
        return "?" + "&".join(filter(None, (self._starts[key], value and f"{name}={quote(value)}")))

    def domain(self, key: str) -> str:
        return self.to("at", key, "node")

    def job(self, key: str) -> str:
        """Choosing the chosen one again clears the choice, here and for `node` and `owner`."""
        return self.to("job", self._unless_chosen("job", key), "owner")

    def node(self, name: str) -> str:
        return self.to("node", self._unless_chosen("node", name))

    def owner(self, name: str) -> str:
        return self.to("owner", self._unless_chosen("owner", name), "job")

    def _unless_chosen(self, name: str, value: str) -> str:
        return "" if self._query.get(name) == value else value


@dataclass(frozen=True, slots=True)
class NodeRow:
    node: MapNode
    sums: DomainSums
    href: str
    current: bool
    summary: str
    slots: SafeString


@dataclass(slots=True)
class Box:
    domain: MapDomain
    sums: DomainSums
    href: str
    bar: SafeString
    #: Whether the selected job could lie in it, and so whether its room is shown.
    candidate: bool
    #: Whether it has room for all the pods that the job needs.
    fits: bool
    broad: bool = False
    #: Its nodes' GPU model, if they are drawn and have only one.
    model: str = ""
    boxes: list["Box"] = field(default_factory=list)
    rows: list[NodeRow] = field(default_factory=list)
    cells: SafeString = field(default_factory=SafeString)

    @property
    def is_open(self) -> bool:
        return bool(self.boxes or self.rows or self.cells)

    @property
    def short_model(self) -> str:
        return short_model(self.model)

    @property
    def spare(self) -> str:
        tainted = self.sums.tainted
        if free := self.sums.untainted:
            return f"{free:,} free"
        return f"{tainted:,} tainted" if tainted else "full" if self.sums.allocated else ""

    @property
    def look(self) -> str:
        looks = {
            "open": self.is_open,
            "nest": self.boxes,
            "broad": self.broad,
            "badged": self.candidate or self.sums.draining_nodes,
            "loose": self.domain.key == UNATTACHED,
            "drained": self.sums.draining_nodes and not self.boxes,
            "fits": self.fits,
        }
        return " ".join(look for look, applies in looks.items() if applies)


@dataclass(frozen=True, slots=True)
class Drawing:
    tally: MapTally
    links: Links
    room: JobRoom | None
    #: The name of the selected node, or "".
    node: str
    #: By key, for the jobs that do not go by their own name.
    titles: Mapping[str, str]

    def box(self, domain: MapDomain, layout: MapLayout, level: int = 0) -> Box:
        tally, sums, candidate = self.tally, self.tally.of(domain), self._is_candidate(domain)
        fits = candidate and self.room is not None and sums.pods >= self.room.needed
        box = Box(domain, sums, self.links.domain(domain.key), shapes.bar(sums, tally), candidate, fits)
        if layout.dense and level == layout.depth - 1:
            cells, counted = (
                list(map(self._domain_cell, domain.children)),
                any(map(self._is_candidate, domain.children)),
            )
            box.cells = shapes.columns(cells, tally, height=_DOMAIN_HEIGHT, counted=counted)
        elif level < layout.depth:
            box.boxes = [self.box(child, layout, level + 1) for child in domain.children]
        if layout.detail == Detail.GPUS:
            box.rows = [self.row(index) for index in domain.own]
        elif layout.detail == Detail.NODES or not level:
            box.cells = shapes.columns(list(map(self._node_cell, domain.own)), tally, height=_NODE_HEIGHT)
        if layout.detail != Detail.DOMAINS and not domain.children:
            models = {tally.nodes[index].gpu_model for index in domain.own if tally.nodes[index].gpus}
            box.model = models.pop() if len(models) == 1 else ""
        box.broad = bool(box.rows or box.cells) and len(domain.own) > _NARROW[layout.detail]
        return box

    def row(self, index: int) -> NodeRow:
        node, sums = self.tally.nodes[index], self.tally.of_node(index)
        slots = shapes.slots(node, sums, self.tally, title_of=self.title, href_of=self.links.job)
        return NodeRow(node, sums, self.links.node(node.name), node.name == self.node, shapes.node_summary(node), slots)

    def title(self, job: str) -> str:
        if job in ("", IN_USE):
            return "In use" if job else "Pods of no job"
        return self.titles.get(job) or job.split("/", 2)[-1]

    def _is_candidate(self, domain: MapDomain) -> bool:
        limit = self.room.tier if self.room else None
        return limit is not None and domain.tier is not None and domain.tier <= limit

    def _node_cell(self, index: int) -> shapes.Cell:
        node = self.tally.nodes[index]
        name, sums = node.name, self.tally.of_node(index)
        title = f"{name}: {shapes.node_summary(node)}"
        return shapes.Cell(f"node-{name}", self.links.node(name), title, sums, current=name == self.node)

    def _domain_cell(self, domain: MapDomain) -> shapes.Cell:
        sums = self.tally.of(domain)
        title, pods = f"{domain.name}: {sums.free:,} of {sums.gpus:,} GPUs free", 0
        if self.room and self._is_candidate(domain):
            title, pods = f"{title}, fits {sums.pods:,} of {self.room.needed:,}", sums.pods
        return shapes.Cell(f"domain-{domain.key}", self.links.domain(domain.key), title, sums, number=pods)
