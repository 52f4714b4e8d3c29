from functools import cached_property

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.load import Load
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Scoring
from scheduler.manifests.amounts import CPU, MEMORY, is_gpu
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.cards import NVIDIA
from scheduler.plugins.deviceshare.picking import CardOrder
from scheduler.plugins.deviceshare.settings import DeviceSettings
from scheduler.plugins.deviceshare.survey import census_of
from scheduler.plugins.deviceshare.wants import Ask
from scheduler.plugins.fragmentation.cards import FreeCards, part_of_card
from scheduler.plugins.fragmentation.mix import Mix, shared_ask
from scheduler.plugins.fragmentation.stranding import STEPS, Stranding
from scheduler.state.arrays import Floats, Selection
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape

#: For one stranded GPU, at weight 1.
POINTS = 1000
_ROUNDING = 1e-9


class Fragmentation(Plugin[float], Scoring, CardOrder):
    """Prefers the node, and the shared card, where the pod strands the fewest GPUs for the pods that are to come."""

    name = "fragmentation"
    reads = Reads()
    yields_to_bias = True

    @classmethod
    def read_settings(cls, arguments: Arguments) -> float:
        return arguments.number("fragmentation.weight", 10)

    def score_load(self, shape: Shape, load: Load) -> Floats | None:
        if not (self.settings and self.state.book(Mix).demands):
            return None
        stranding, cards = self._stranding, self._cards(load.room)

        def stranded(pods: Floats | int, of_cards: Floats | float = 0) -> Floats:
            gpus, empty, cpu, memory = self._left(load, pods, cards, of_cards)
            return stranding.starved(gpus, cpu, memory) + stranding.lost_to_large(gpus, empty, cpu, memory)

        before = stranded(load.added - 1)
        if not (cards and (ask := shared_ask(shape))):
            return (POINTS * self.settings) * (before - stranded(load.added))
        costs = self._card_costs(ask, load, cards)
        least = costs.min(axis=1) if ask.devices == 1 else np.sort(costs, axis=1)[:, : ask.devices].sum(axis=1)
        after = stranded(1, ask.devices * part_of_card(ask, cards.largest[load.at]))
        return (POINTS * self.settings) * (before - after - np.where(np.isfinite(least), least, 0))

    def order_cards(self, shape: Shape, node: int, room: Room) -> list[int] | None:
        if not (self.settings and (ask := shared_ask(shape)) and (cards := self._cards(room))):
            return None
        costs = self._card_costs(ask, Load(self.state.nodes, room, shape, slice(node, node + 1)), cards)[0]
        return list(np.lexsort((cards.free[node], costs.round(9))).tolist())

    def _card_costs(self, ask: Ask, load: Load, cards: FreeCards) -> Floats:
        """For each card of each node, what a share of it strands beyond the node's sums. Infinite if it is too full."""
        stranding, free, part = self._stranding, cards.free[load.at], part_of_card(ask, cards.memory[load.at])
        costs = self._gap_growth(cards, load.at, free, np.maximum(free - part, 0))
        gpus, empty, cpu, memory = self._left(load, 1, cards, 0)
        opened, kept = (stranding.lost_to_large(gpus, each, cpu, memory) for each in (empty - ask.devices, empty))
        costs += (free == 1) * np.reshape((opened - kept) / ask.devices, (-1, 1))
        return np.where(part <= free + _ROUNDING, costs, np.inf)

    def _gap_growth(self, cards: FreeCards, at: Selection, before: Floats, after: Floats) -> Floats:
        gaps = np.concatenate([self._stranding.gaps(size) for size in cards.sizes])
        starts = (STEPS + 1) * np.searchsorted(cards.sizes, cards.largest[at])[:, None]
        old, new = (gaps[starts + (each * STEPS + 0.5).astype(np.int64)] for each in (before, after))
        return np.asarray(new - old)

    def _left(
        self, load: Load, pods: Floats | int, cards: FreeCards | None, of_cards: Floats | float
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The free GPUs, those of them that are wholly free, the CPUs and the memory, with that many pods added."""
        cpu, memory = load.left(CPU, pods), load.left(MEMORY, pods)
        whole = sum((load.left(resource, pods) for resource in self._gpu_resources), np.zeros(1))
        if not cards:
            return whole, whole, cpu, memory
        return whole + cards.total[load.at] - of_cards, whole + cards.empty[load.at], cpu, memory

    @cached_property
    def _gpu_resources(self) -> list[str]:
        return sorted(filter(is_gpu, self.state.nodes.rows))

    @cached_property
    def _stranding(self) -> Stranding:
        mix, memo, epoch = self.state.book(Mix), self.session.memo, self.state.book(DeviceBook).epoch
        memory = memo.get("usual card", None, epoch, self._usual_card_memory)
        return memo.get("stranding", None, (mix.version, memory), lambda: Stranding(mix.demands, memory))

    def _usual_card_memory(self) -> float:
        stocks = self.state.book(DeviceBook).stocks.values()
        return float(np.median([card.memory for stock in stocks for card in stock.get(NVIDIA, ())] or [0]))

    @cached_property
    def _shares_cards(self) -> bool:
        setup = self.session.config.setup_of("deviceshare")
        is_on = setup is not None and isinstance(setup.settings, DeviceSettings) and setup.settings.vgpu
        return is_on and bool(self.state.book(DeviceBook).stocks)

    def _cards(self, room: Room) -> FreeCards | None:
        """None unless some node has cards that pods may share."""
        if not self._shares_cards:
            return None
        memo, size = self.session.memo, self.state.nodes.size
        cards = memo.get("free cards", room, size, lambda: FreeCards(size))
        cards.refresh(census_of(self.state.book(DeviceBook), memo, NVIDIA, room))
        return cards if cards.sizes else None
