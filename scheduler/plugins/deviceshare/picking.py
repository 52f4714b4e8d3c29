"""Which of a node's devices a pod gets."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from scheduler.framework.plugin import Stage, hook
from scheduler.plugins.deviceshare.cards import NVIDIA, Card
from scheduler.plugins.deviceshare.fitting import Refusal, Use, take, takes_at_most
from scheduler.plugins.deviceshare.shares import Share
from scheduler.plugins.deviceshare.wants import Wish
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape

BINPACK, SPREAD = "binpack", "spread"
#: The points for having all devices on one of an Ascend 910 node's networks.
ONE_NETWORK = 10
REFUSALS = list(Refusal)

#: The name of a policy, or the positions of the devices in the order in which to try them.
Policy = str | tuple[int, ...]


class Pick(NamedTuple):
    containers: tuple[tuple[Share, ...], ...]
    score: float


def pick(
    cards: Sequence[Card], uses: Sequence[Use], wish: Wish, policy: Policy, barred: Container[str] = ()
) -> Pick | Refusal:
    """Container by container. `barred` are the ids of devices that hold the pod's peers."""
    uses, containers, score = list(uses), [], 0.0
    taken: list[int] = []
    has_networks = all(card.network is not None for card in cards)
    for ask in wish.asks:
        # Containers may share a card, but not an NPU, which the runtime is told of by its id alone.
        left = [i for i in _in_order(uses, policy) if wish.family == NVIDIA or i not in taken]
        if ask.devices > len(left):
            return Refusal.FEW
        offers: dict[int, Share] = {}
        refusals = []
        for i in left:
            offer = take(cards[i], uses[i], ask, wish)
            if isinstance(offer, Refusal) or offer.card in barred:
                refusals.append(offer if isinstance(offer, Refusal) else Refusal.PEERS)
                continue
            offers[i] = offer
            if len(offers) == ask.devices and not has_networks:
                break
        if len(offers) < ask.devices:
            return max(refusals, key=REFUSALS.index)
        chosen = (_by_network(cards, list(offers)) if has_networks else list(offers))[: ask.devices]
        for i in chosen:
            before, uses[i] = uses[i], uses[i].plus(cards[i], offers[i])
            # As in Volcano, a GPU's fullness counts the new share, and an NPU's does not.
            score += _points(cards[i], uses[i] if (wish.family, policy) == (NVIDIA, BINPACK) else before, policy)
        taken += chosen
        containers.append(tuple(offers[i] for i in chosen))
    if has_networks and taken:
        score += ONE_NETWORK * max(Counter(cards[i].network for i in taken).values()) / len(taken)
    return Pick(tuple(containers), score)


def most_pods(cards: Sequence[Card], uses: Sequence[Use], wish: Wish) -> int:
    """An upper bound, which is exact for one container that asks for one device."""

    def times(room: list[int], devices: int) -> int:
        tries = range(1, sum(room) // devices + 1)
        return bisect_left(tries, True, key=lambda count: sum(min(each, count) for each in room) < count * devices)

    return min(
        (
            times([takes_at_most(card, use, ask, wish) for card, use in zip(cards, uses, strict=True)], ask.devices)
            // containers
            for ask, containers in Counter(wish.asks).items()
        ),
        default=0,
    )


def _in_order(uses: Sequence[Use], policy: Policy) -> Sequence[int]:
    if isinstance(policy, tuple):
        return [i for i in policy if i < len(uses)]
    if policy == BINPACK:
        return sorted(range(len(uses)), key=lambda i: -uses[i].memory)
    if policy == SPREAD:
        return sorted(range(len(uses)), key=lambda i: uses[i].slots)
    return range(len(uses))[::-1]


def _by_network(cards: Sequence[Card], offered: list[int]) -> list[int]:
    """Those of the network that offers the most come first."""
    networks = [network for network, _ in Counter(cards[i].network for i in offered).most_common()]
    return sorted(offered, key=lambda i: networks.index(cards[i].network))


def _points(card: Card, use: Use, policy: Policy) -> float:
    if policy == BINPACK:
        return 100 * use.memory / max(1, card.memory)
    return 100.0 * (policy == SPREAD and not use.slots)


class CardOrder(Stage):
    """A stage of its own, at which another plugin can choose among a node's cards."""

    @hook("enableNodeOrder")
    def order_cards(self, shape: Shape, node: int, room: Room) -> list[int] | None:
        """The positions of all the node's shared NVIDIA cards, the best for such a pod first."""
        return None
