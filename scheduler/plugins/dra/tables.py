"""For one set of demands, what each node could give. Only the nodes whose devices have changed are searched again."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

import numpy as np

from scheduler.manifests.kubernetes.pod import NodeSelector
from scheduler.plugins.dra.allocations import Pick
from scheduler.plugins.dra.demands import MAX_ENTRIES, Ask, ClaimDemand
from scheduler.plugins.dra.devices import Device, Draw
from scheduler.plugins.dra.inventory import ANYWHERE, Inventory
from scheduler.plugins.dra.search import Budget, DeviceSearch, GaveUp, InUse
from scheduler.state.arrays import Ints, Mask
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.nodes.selection import selected
from scheduler.state.nodes.table import NodeTable

#: Every node's search gets this many steps. All nodes together get beyond that what `HARD_NODES` searches could take.
PLAIN_STEPS, HARD_NODES = 256, 10


class Outcome(IntEnum):
    FITS = 0
    UNFIT = 1
    GAVE_UP = 2


class FitTable:
    def __init__(
        self,
        inventory: Inventory,
        nodes: NodeTable,
        demands: Sequence[ClaimDemand],
        in_use: InUse,
        steps: int,
        budget: Budget | None,
    ) -> None:
        """It holds until a node comes, goes or is relabelled, or a class changes."""
        self._inventory, self._nodes, self._demands = inventory, nodes, demands
        self._in_use, self._steps, self._budget = in_use, steps, budget
        self._asks = list(dict.fromkeys(ask for demand in demands for ask in demand.asks))
        self.outcomes: Ints = np.full(nodes.size, Outcome.UNFIT)
        #: No more sets of these demands than this can be met on a node.
        self.slots: Ints = np.zeros(nodes.size, np.int64)
        #: As in kube-scheduler: the earlier the entries of `firstAvailable` that a node gives, the more.
        self.points: Ints = np.zeros(nodes.size, np.int64)
        #: By column, what went wrong with a selector on a node that is unfit.
        self.faults: dict[int, str] = {}
        self._seen: int | None = None
        self._spare_steps = 0
        #: The columns of the nodes that have such devices of their own, and where other such devices reach.
        self._local: set[int] = set()
        self._reach: dict[NodeSelector | None, Mask] = {}

    @property
    def fits(self) -> Mask:
        return np.equal(self.outcomes, Outcome.FITS)

    def refreshed(self) -> "FitTable":
        inventory, is_new = self._inventory, self._seen is None
        if self._seen == inventory.clock:
            return self
        places = [ANYWHERE, *inventory.places] if self._seen is None else inventory.changed_since(self._seen)
        self._seen, self._spare_steps = inventory.clock, HARD_NODES * self._steps
        columns = {self._nodes.records[each].index for each in places if each in self._nodes.records}
        for column in columns:
            offers = (inventory.offer(self._nodes.names[column], ask) for ask in self._asks)
            (self._local.add if any(any(each) for each in offers) else self._local.discard)(column)
        everywhere = ANYWHERE in places and self._renew_reach()
        for column in self._local if everywhere else columns & self._local:
            self._judge(column, [column])
        if everywhere or is_new:
            self._judge_alike(np.flatnonzero(self._nodes.exists & ~self._nodes.mask_of(self._local)))
        elif others := columns - self._local:
            self._judge_alike(np.array(sorted(others)))
        return self

    def picks(self, column: int, in_use: InUse | None = None) -> list[list[Pick]] | None:
        """The devices of each demand on that node."""
        try:
            return self._search(column, in_use or self._in_use, self._steps).run()
        except GaveUp:
            return None

    def _renew_reach(self) -> bool:
        """Returns whether devices that reach several nodes matter, or have until now."""
        mattered, nodes = bool(self._reach), self._nodes
        selectors = {each.selector for ask in self._asks for each in self._inventory.offer(ANYWHERE, ask).devices}
        known = self._reach
        self._reach = {
            each: known[each] if each in known else selected(nodes, each) if each else nodes.exists
            for each in selectors
        }
        return mattered or bool(self._reach)

    def _judge_alike(self, columns: Ints) -> None:
        """Nodes without devices of their own differ only in which others reach them."""
        groups = np.zeros(len(columns), np.int64)
        if self._reach and len(columns):
            reached = np.array([mask[columns] for mask in self._reach.values()])
            groups = np.unique(reached, axis=1, return_inverse=True)[1].ravel()
        for group in np.unique(groups).tolist():
            alike = columns[groups == group]
            self._judge(int(alike[0]), alike)

    def _judge(self, column: int, alike: Sequence[int] | Ints) -> None:
        steps = min(self._steps, PLAIN_STEPS + max(0, self._spare_steps))
        search = self._search(column, self._in_use, steps)
        try:
            picks = search.run()
            outcome = Outcome.UNFIT if picks is None else Outcome.FITS
        except GaveUp:
            picks, outcome = None, Outcome.GAVE_UP
        self._spare_steps -= max(0, steps - search.steps_left - PLAIN_STEPS)
        self.outcomes[alike] = outcome
        self.slots[alike] = 0 if outcome is Outcome.UNFIT else search.most_sets(MAX_SLOTS)
        self.points[alike] = self._points({pick.ask for own in picks or () for pick in own})
        self.faults.pop(column, None)
        if picks is None:
            offers = (self._inventory.offer(place, ask) for ask in self._asks for place in self._places(column))
            if fault := next((each.fault for each in offers if each.fault), ""):
                self.faults[column] = fault

    def _points(self, chosen: set[Ask]) -> int:
        choices = (ways for demand in self._demands for ways in demand.requests if "/" in ways[0].name)
        return sum(next((MAX_ENTRIES - i for i, ask in enumerate(ways) if ask in chosen), 0) for ways in choices)

    def _places(self, column: int) -> Iterable[str]:
        return self._nodes.names[column], ANYWHERE

    def _search(self, column: int, in_use: InUse, steps: int) -> DeviceSearch:
        offers = {ask: self._offered(column, ask) for ask in self._asks}
        return DeviceSearch(self._demands, offers, self._inventory.pools, in_use, steps, self._budget)

    def _offered(self, column: int, ask: Ask) -> dict[Device, Draw]:
        own, others = (self._inventory.offer(place, ask) for place in self._places(column))
        is_whole = self._inventory.is_whole
        if ask.devices is None and (own.fault or others.fault or not all(map(is_whole, self._places(column)))):
            return {}  # there is no telling what "all" means
        if not others.devices:
            return own.devices
        return own.devices | {each: draw for each, draw in others.devices.items() if self._reach[each.selector][column]}
