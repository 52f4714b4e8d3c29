"""Each node's shared devices, and the pods that have shares of them."""

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from scheduler.manifests import kinds
from scheduler.manifests.amounts import Amounts, excess
from scheduler.manifests.gpus import ONE, part_key, whole_key
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod, PodSpec, PodStatus
from scheduler.manifests.meta import Manifest, ObjectMeta
from scheduler.manifests.names import GPU
from scheduler.manifests.volcano.devices import DeviceConfig
from scheduler.plan.plan import Grant
from scheduler.plugins.deviceshare.cards import ALL_CORES, NVIDIA, Card, Stock, register_key, stock_of
from scheduler.plugins.deviceshare.fitting import Use
from scheduler.plugins.deviceshare.shares import DeviceShares, Share, read_shares
from scheduler.plugins.deviceshare.wants import DeviceWants, families_of, wants_of
from scheduler.state.arrays import Ints
from scheduler.state.books import Book
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import DELETED, Status, Task

if TYPE_CHECKING:
    from scheduler.state.cluster import State


class DeviceBook(Book):
    """It keeps no sums: a device's use is added up from the node's pods, so nothing can drift."""

    KINDS = (kinds.DEVICE_CONFIG,)
    HOLDS_GPUS = True

    def __init__(self, state: "State") -> None:
        super().__init__(state)
        self.stocks: dict[str, Stock] = {}
        #: By device id, the nodes that list it.
        self.hosts: dict[str, set[str]] = {}
        #: By node, the pods on it that want devices, and what each one's job is charged beside its request.
        self.holders: dict[str, dict[Task, Amounts]] = {}
        self._versions: Ints = np.zeros(0, np.int64)
        self._configure(DeviceConfig())

    @property
    def versions(self) -> Ints:
        """By column. It rises when the node's devices, or the pods that want them, change."""
        if lacking := self.state.nodes.size - len(self._versions):
            self._versions = np.pad(self._versions, (0, lacking))
        return self._versions

    def identity(self, meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> object:
        if self._pod_keys.isdisjoint(meta.annotations):
            return None
        return bool(spec.node_name), {key: value for key, value in meta.annotations.items() if key in self._pod_keys}

    def wants(self, meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> DeviceWants | None:
        return wants_of(self.families, meta, spec)

    @staticmethod
    def request(wants: Hashable, request: Amounts) -> Amounts:
        assert isinstance(wants, DeviceWants)
        return request | dict(wants.charged)

    def put(self, obj: Manifest) -> None:
        assert isinstance(obj, DeviceConfig)
        if obj == self.config:
            return
        families = self.families
        self._configure(obj)
        self.epoch += 1
        for record in self.state.nodes.records.values():
            if record.manifest and self.put_node(record.manifest):
                self.state.touched.nodes.add(record.name)
        if families != self.families:
            self.state.reshape()

    def drop(self, obj: Manifest) -> None:
        self.put(DeviceConfig())

    def put_node(self, node: Node) -> bool:
        if self._node_keys.isdisjoint(node.metadata.annotations):
            return bool(self.stocks) and self._restock(node.key, {})
        return self._restock(node.key, stock_of(node, self.config))

    def drop_node(self, name: str) -> None:
        self._restock(name, {})

    def held(self, pod: Pod, shape: Shape, before: Sequence[Grant]) -> Iterator[Grant]:
        for wish in shape.wants[DeviceBook].wishes:
            if shares := read_shares(wish.family, pod.spec.node_name, pod.metadata.annotations):
                yield shares
            else:
                yield from (each for each in before if isinstance(each, DeviceShares) and each.family == wish.family)

    def count(self, task: Task, column: int, sign: int) -> None:
        self.versions[column] += 1
        if sign > 0:
            beside = self.holders.setdefault(task.node, {})[task] = self._charge_beside(task)
        else:
            beside = self.holders[task.node].pop(task)
            if not self.holders[task.node]:
                del self.holders[task.node]
        if beside:
            self.state.charge_claims(task.job, beside, sign)

    def gpus_of(self, task: Task) -> Amounts:
        """The larger of each share's parts of its card's memory and cores."""
        grants = task.grants or tuple(self.held(task.pod, task.shape, ()))
        parts = self.gpus_likely(task.shape, task.node)
        for wish in task.shape.wants[DeviceBook].wishes:
            cards = {card.id: card for card in self.cards(task.node, wish.family) or ()}
            if (shares := shares_of(grants, wish.family)) and all(each.card in cards for each in shares):
                held = (_part(cards[each.card], each.memory, 0, each.cores) for each in shares)
                parts[self._part_key(wish.family)] = sum(held)
        return parts

    def gpus_likely(self, shape: Shape, node: str) -> Amounts:
        """On the node's smallest card. Where it has none, a share counts as a whole card."""
        parts = {}
        for wish in shape.wants[DeviceBook].wishes:
            card = min(self.cards(node, wish.family) or (), key=attrgetter("memory"), default=None)
            each = (ask.devices * (_part(card, *ask[1:]) if card else ONE) for ask in wish.asks)
            parts[self._part_key(wish.family)] = sum(each)
        return parts

    def gpus_offered(self) -> Iterator[tuple[str, str, int]]:
        for node, stock in self.stocks.items():
            for family, cards in stock.items():
                yield node, whole_key(self._part_key(family)), ONE * len(cards)

    def _part_key(self, name: str) -> str:
        family = next(each for each in self.families if each.name == name)
        return part_key(GPU if name == NVIDIA else family.number, *family.resources)

    def cards(self, node: str, family: str) -> tuple[Card, ...] | None:
        """None if the node has no list of them."""
        return self.stocks.get(node, {}).get(family)

    def present(self, node: str, room: Room, gone: Container[Task] = ()) -> list[Task]:
        """The pods whose shares count. A share is idle only if neither a leaving nor a pipelined pod has it."""
        tasks = () if room is Room.EMPTY else self.holders.get(node, ())
        return [each for each in tasks if each not in gone and (room is Room.IDLE or each.status is not Status.LEAVING)]

    def uses(self, node: str, family: str, tasks: Iterable[Task], more: Iterable[Share] = ()) -> tuple[Use, ...]:
        """Of each of the node's devices, by those pods and by `more`."""
        shares, kept = list(more), False
        for task in tasks:
            own = shares_of(task.grants, family)
            shares += own
            # A job that is gathering room is pipelined before any device is free for it.
            if not own and task.status is Status.PIPELINED:
                kept |= any(wish.family == family for wish in task.shape.wants[DeviceBook].wishes)
        cards = {card.id: card for card in self.cards(node, family) or ()}
        uses = dict.fromkeys(cards, Use(kept=kept))
        for share in shares:
            if card := cards.get(share.card):
                uses[card.id] = uses[card.id].plus(card, share)
        return tuple(uses.values())

    def _charge_beside(self, task: Task) -> Amounts:
        """The memory of a whole card, or of a percentage, is in a pod's request only once the watch shows it bound."""
        if not task.job or task.status in DELETED:
            return {}
        granted = sum(share.memory for share in shares_of(task.grants, NVIDIA))
        return excess({self.config.nvidia.resource_memory_name: granted}, task.shape.request)

    def _configure(self, config: DeviceConfig) -> None:
        self.config, self.families = config, families_of(config)
        self._node_keys = {register_key(family.name): None for family in self.families}.keys()
        self._pod_keys = frozenset(key for family in self.families for key in family.annotations)

    def _restock(self, name: str, stock: Stock) -> bool:
        if stock == self.stocks.get(name, {}):
            return False
        for old in _ids(self.stocks.pop(name, {})):
            self.hosts[old].remove(name)
            if not self.hosts[old]:
                del self.hosts[old]
        if stock:
            self.stocks[name] = stock
        for new in _ids(stock):
            self.hosts.setdefault(new, set()).add(name)
        self.versions[self.state.nodes.records[name].index] += 1
        self.epoch += 1
        self.state.remeasure(self.holders.get(name, ()))
        return True


def shares_of(grants: Iterable[Grant], family: str) -> list[Share]:
    return [
        share for each in grants if isinstance(each, DeviceShares) and each.family == family for share in each.shares
    ]


def _part(card: Card, memory: int, percent: int, cores: int) -> int:
    of_memory = ONE * percent // 100 if percent else ONE * memory // max(1, card.memory)
    return min(ONE, max(1, of_memory, ONE * cores // (card.cores or ALL_CORES)))


def _ids(stock: Stock) -> set[str]:
    return {card.id for cards in stock.values() for card in cards}
