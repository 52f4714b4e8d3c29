"""Everything that one view of the map shows, from its address."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from controlplane.db.accounts.models import User
from controlplane.offline.answer import NoAnswer
from controlplane.selectors.hardware.room import room_for
from controlplane.selectors.hardware.topology import MapDomain, Span, natural, network, spans, tier_label
from controlplane.selectors.workloads.jobs import find_job, names_known_by, waiting_for_room
from dashboard.topology.drawing import Box, Drawing, Links, NodeRow
from dashboard.topology.hues import assign_hues
from dashboard.topology.layout import Detail, MapLayout, choose_layout, cut_into_ranges
from dashboard.topology.search import search
from dashboard.topology.tally import COLOURINGS, DomainSums, Highlight, MapTally, gpus_by_owner
from scheduler.reasons.redaction import IN_USE

#: At first, and when all are asked for.
_FEW_WAITING, _MOST_WAITING = 6, 100
_MOST_NEAREST = 4
_OWNERS_IN_A_ROW = 3
_NOBODY = {"tenant": "No tenant", "queue": "No queue", "job": "Pods of no job"}


class LegendEntry(NamedTuple):
    """Something to choose. `href` is "" if it cannot be chosen."""

    label: str
    gpus: float
    href: str = ""
    look: str = ""
    current: bool = False
    note: str = ""


@dataclass(frozen=True, slots=True)
class TableRow:
    name: str
    kind: str
    href: str
    nodes: int
    sums: DomainSums
    owners: list[LegendEntry]
    more_owners: int


class Scene:
    """`query` has `at`, `by`, `job`, `owner`, `node`, `view` and `waiting`. The best match of `text` overrides it."""

    def __init__(self, actor: User, query: dict[str, str], text: str, remembered_hues: str) -> None:
        self._actor = actor
        self.network = network(actor=actor)
        nodes, root = self.network.nodes, self.network.root
        #: Whether there is no sound HyperNode.
        self.flat = not root.children
        cut_into_ranges(root, nodes)
        found = search(actor, self.network, text) if text else []
        self.matches = [(match, Links(query | match.query).to("q", "")) for match in found]
        self.query = query = query | (found[0].query if found else {})
        self.links, self.by = Links(query), query["by"] or "tenant"
        self.focus = next((each for each in root.walk() if each.key == query["at"]), root)
        self.job = find_job(actor=actor, key=query["job"]) if query["job"] else None
        #: Why the selected job's room is not shown, or "".
        self.room, self.uncounted = None, ""
        try:
            self.room = room_for(job=self.job) if self.job else None
        except NoAnswer as error:
            self.uncounted = str(error)
        self._place = place = COLOURINGS[self.by]
        self._held = gpus_by_owner(nodes, self.focus, place)
        named = {owner: gpus for owner, gpus in self._held.items() if owner not in ("", IN_USE)}
        self._hues, self.remembered_hues = assign_hues(named, remembered_hues)
        choice = (
            Highlight(0, self.job.key) if self.job else Highlight(place, query["owner"]) if query["owner"] else None
        )
        self.tally = MapTally(nodes, place, self._hues, choice, self.room)
        self.layout = choose_layout(self.focus, self.tally)
        self._node = next((index for index, node in enumerate(nodes) if node.name == query["node"]), None)
        self._drawing = Drawing(self.tally, self.links, self.room, query["node"], self._titles())

    @property
    def gone(self) -> list[str]:
        """What the address names, but is not there."""
        there = {"at": self.focus.key, "job": self.job, "node": self._node is not None}
        words = {"at": "domain", "job": "job", "node": "node"}
        return [words[name] for name, found in there.items() if self.query[name] and not found]

    @property
    def mood(self) -> str:
        return "selecting" if self.tally.dims else ""

    @cached_property
    def box(self) -> Box:
        return self._drawing.box(self.focus, MapLayout(Detail.DOMAINS, 0) if self.query["view"] else self.layout)

    @property
    def crumbs(self) -> list[tuple[str, str]]:
        return [(each.name, self.links.domain(each.key)) for each in self.focus.path[:-1]]

    @property
    def views(self) -> dict[str, str]:
        return {"map": self.links.to("view", ""), "table": self.links.to("view", "table")}

    @property
    def colourings(self) -> list[tuple[str, str]]:
        return [(by, self.links.to("by", by, "owner")) for by in COLOURINGS]

    @property
    def cleared(self) -> dict[str, str]:
        return {"job": self.links.to("job", "", "owner"), "node": self.links.to("node", "")}

    @property
    def legend(self) -> list[LegendEntry]:
        held, hues = self._held, self._hues
        entries = [
            self._entry(owner, held[owner], f"hue-{hues[owner]}") for owner in sorted(hues, key=hues.__getitem__)
        ]
        if rest := held.keys() - hues.keys() - {IN_USE}:
            label = self._label(*rest) if len(rest) == 1 else f"{len(rest):,} others"
            entries.append(LegendEntry(label, sum(held[owner] for owner in rest), look="other"))
        return [*entries, LegendEntry("In use", held[IN_USE], look="in-use")] if IN_USE in held else entries

    @cached_property
    def waiting(self) -> list[LegendEntry]:
        return [
            LegendEntry(
                job.title, job.gpus_pending, self.links.job(job.key), current=job == self.job, note=job.reason_summary
            )
            for job in waiting_for_room(actor=self._actor)[: _MOST_WAITING if self.query["waiting"] else _FEW_WAITING]
        ]

    @cached_property
    def more_waiting(self) -> int:
        return max(0, waiting_for_room(actor=self._actor).count() - len(self.waiting))

    @property
    def other_waiting(self) -> str:
        """The address with all the waiting jobs, or with the first few again."""
        return self.links.to("waiting", "" if self.query["waiting"] else "all")

    @property
    def room_kind(self) -> str:
        """What the selected job must lie in, as in "one rack"."""
        if not self.room or (tier := self.room.tier) is None:
            return ""
        return tier_label(tier, self.room.tier_name or f"tier {tier} domain")

    @cached_property
    def spans(self) -> list[Span]:
        return spans(actor=self._actor, nodes=[self.network.nodes[each].name for each in self.tally.chosen_nodes])

    @property
    def whole(self) -> DomainSums:
        return self.tally.of(self.network.root)

    @property
    def scattered(self) -> bool:
        """Whether the selected job would fit but for its limit."""
        return self.room is not None and self.whole.pods >= self.room.needed

    @cached_property
    def nearest(self) -> list[Box]:
        """The domains with the most room for the selected job, but none that lies in another which it may use."""
        if not self.room or (limit := self.room.tier) is None:
            return []
        widest: list[MapDomain] = []
        pending = [self.network.root]
        for domain in pending:
            if domain.tier is not None and domain.tier <= limit:
                widest.append(domain)
            else:
                pending += domain.children
        widest = [each for each in widest if self.tally.of(each).pods]
        widest.sort(key=lambda each: (-self.tally.of(each).pods, natural(each.name)))
        return [self._drawing.box(each, MapLayout(Detail.DOMAINS, 0), 1) for each in widest[:_MOST_NEAREST]]

    @cached_property
    def node(self) -> NodeRow | None:
        return None if self._node is None else self._drawing.row(self._node)

    @property
    def node_holders(self) -> list[LegendEntry]:
        return [
            LegendEntry(self._drawing.title(job), gpus, self.links.job(job), note=queue)
            if job not in ("", IN_USE)
            else LegendEntry(self._drawing.title(job), gpus)
            for job, queue, _, gpus in (self.node.node.holders if self.node else ())
        ]

    @property
    def table(self) -> list[TableRow]:
        rows = [self._table_row(each, each.kind, self.links.domain(each.key)) for each in self.focus.children]
        for index in self.focus.own:
            node = self.network.nodes[index]
            state = "draining" if node.draining else node.state.replace("-", " ")
            alone = MapDomain(node.name, node.name, [index])
            rows.append(self._table_row(alone, f"node, {state}", self.links.node(node.name)))
        return rows

    def _table_row(self, domain: MapDomain, kind: str, href: str) -> TableRow:
        held = gpus_by_owner(self.network.nodes, domain, self._place)
        largest = sorted(held, key=held.__getitem__, reverse=True)[:_OWNERS_IN_A_ROW]
        owners = [self._entry(owner, held[owner]) for owner in largest]
        sums = self.tally.of(domain)
        return TableRow(domain.name, kind, href, len(domain.nodes), sums, owners, len(held) - len(owners))

    def _entry(self, owner: str, gpus: float, look: str = "") -> LegendEntry:
        link, parameter = (self.links.job, "job") if self.by == "job" else (self.links.owner, "owner")
        href = "" if owner in ("", IN_USE) else link(owner)
        return LegendEntry(self._label(owner), gpus, href, look, bool(href) and self.query[parameter] == owner)

    def _label(self, owner: str) -> str:
        if owner in ("", IN_USE):
            return "In use" if owner else _NOBODY[self.by]
        return self._drawing.title(owner) if self.by == "job" else owner

    def _titles(self) -> dict[str, str]:
        shown = list(self.focus.nodes) if self.layout.detail == Detail.GPUS else []
        shown += [] if self._node is None else [self._node]
        keys = {holder[0] for index in shown for holder in self.network.nodes[index].holders}.union(self._hues)
        return names_known_by(actor=self._actor, keys=keys)
