"""What every node's devices say to one kind of pod, as arrays.

Only the nodes that have changed are looked at again, and only one of those that are alike.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.framework.memo import Memo
from scheduler.plugins.deviceshare.book import DeviceBook, shares_of
from scheduler.plugins.deviceshare.fitting import Refusal, Use
from scheduler.plugins.deviceshare.picking import REFUSALS, Pick, Policy, most_pods, pick
from scheduler.plugins.deviceshare.wants import Wish
from scheduler.state.arrays import Floats, Ints
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Task

FITS = -1
#: How many answers a survey remembers.
MAX_KNOWN = 1024

Labels = frozenset[tuple[str, str]]


class Peers(NamedTuple):
    """The pods with which one may not share a device: those of that job, and those that have any set of labels."""

    job: str = ""
    rules: tuple[Labels, ...] = ()

    def cards(self, tasks: Iterable[Task], family: str) -> set[str]:
        return {share.card for task in tasks if self.includes(task) for share in shares_of(task.grants, family)}

    def includes(self, task: Task) -> bool:
        return "" != self.job == task.job or any(has_labels(task.pod.metadata.labels, rule) for rule in self.rules)


NOBODY = Peers()


def has_labels(labels: Mapping[str, str], rule: Labels) -> bool:
    return rule <= labels.items()


def answer(
    book: DeviceBook, node: str, tasks: list[Task], uses: Sequence[Use], wish: Wish, policy: Policy, peers: Peers
) -> Pick | Refusal:
    """With those pods on the node, whose use that is."""
    if not (cards := book.cards(node, wish.family)):
        return Refusal.NONE if cards is None else Refusal.UNREADABLE
    barred = peers.cards(tasks, wish.family) if peers != NOBODY else ()
    return pick(cards, uses, wish, policy, barred)


class DeviceCensus:
    """Numbers the nodes so that those whose devices differ only in their ids have one number."""

    def __init__(self, book: DeviceBook, family: str, room: Room) -> None:
        self.book, self.family, self.room = book, family, room
        self.kinds: Ints = np.zeros_like(book.versions)
        self.in_use = np.zeros(len(self.kinds), bool)
        #: By column, the pods that count and their use of each device.
        self.held: dict[int, tuple[list[Task], tuple[Use, ...]]] = {}
        self._seen = np.zeros_like(self.kinds)
        self._numbers: dict[Hashable, int] = {}
        self._last = 0

    def refresh(self) -> None:
        book = self.book
        for column in np.flatnonzero(self._seen != book.versions).tolist():
            node = book.state.nodes.names[column]
            cards, tasks = book.cards(node, self.family), book.present(node, self.room)
            uses = book.uses(node, self.family, tasks)
            self.held[column] = tasks, uses
            likeness = cards is None, tuple(card[1:] for card in cards or ()), uses
            if likeness not in self._numbers:
                if len(self._numbers) > 4 * len(self.kinds):
                    self._numbers.clear()
                self._last = self._numbers[likeness] = self._last + 1
            self.kinds[column], self.in_use[column] = self._numbers[likeness], bool(tasks)
        self._seen[:] = book.versions


def census_of(book: DeviceBook, memo: Memo, family: str, room: Room) -> DeviceCensus:
    return memo.get("device census", (family, room), book.state.nodes.size, lambda: DeviceCensus(book, family, room))


class DeviceSurvey:
    def __init__(self, book: DeviceBook, wish: Wish, policy: str, peers: Peers) -> None:
        self._book, self._wish, self._policy, self._peers = book, wish, policy, peers
        self._seen = np.zeros_like(book.versions)
        #: An index into `REFUSALS`, or `FITS`.
        self.refusals: Ints = np.full_like(self._seen, REFUSALS.index(Refusal.NONE))
        self.most: Ints = np.zeros_like(self._seen)
        #: The sum over the devices that the pod would get.
        self.memory: Ints = np.zeros_like(self._seen)
        self.scores: Floats = np.zeros(len(self._seen))
        #: By a census's number, what such nodes say.
        self._known: dict[int, tuple[int, int, int, float]] = {}

    def refresh(self, census: DeviceCensus) -> None:
        book, wish = self._book, self._wish
        if not len(changed := np.flatnonzero(self._seen != book.versions)):
            return
        census.refresh()
        nodes = book.state.nodes
        named = (nodes.records[node].index for card in wish.allow | wish.deny for node in book.hosts.get(card, ()))
        unlike = nodes.mask_of(named) | (census.in_use & (self._peers != NOBODY))
        kinds = np.where(unlike[changed], -1 - changed, census.kinds[changed])
        _, firsts, alike = np.unique(kinds, return_index=True, return_inverse=True)
        looks = zip(kinds[firsts].tolist(), changed[firsts].tolist(), strict=True)
        found = np.array([self._look_once(kind, nodes.names[column], *census.held[column]) for kind, column in looks])
        self.refusals[changed], self.most[changed], self.memory[changed], self.scores[changed] = found[alike].T
        self._seen[changed] = book.versions[changed]

    def refusals_given(self) -> list[int]:
        return list(np.flatnonzero(np.bincount(self.refusals - FITS)[1:]).tolist())

    def _look_once(self, kind: int, node: str, tasks: list[Task], uses: Sequence[Use]) -> tuple[int, int, int, float]:
        if kind < 0:
            return self._look(node, tasks, uses)
        if kind not in self._known:
            if len(self._known) >= MAX_KNOWN:
                self._known.clear()
            self._known[kind] = self._look(node, tasks, uses)
        return self._known[kind]

    def _look(self, node: str, tasks: list[Task], uses: Sequence[Use]) -> tuple[int, int, int, float]:
        book, wish = self._book, self._wish
        picked = answer(book, node, tasks, uses, wish, self._policy, self._peers)
        if isinstance(picked, Refusal):
            return REFUSALS.index(picked), 0, 0, 0
        most = most_pods(book.stocks[node][wish.family], uses, wish)
        return FITS, min(most, MAX_SLOTS), sum(each.memory for own in picked.containers for each in own), picked.score
