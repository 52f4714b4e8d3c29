"""A node's shared devices, for whatever shows them."""

from collections.abc import Iterator

from scheduler.plan.reports import DeviceReport
from scheduler.plugins.deviceshare.book import DeviceBook, shares_of
from scheduler.plugins.deviceshare.cards import ALL_CORES, SOFT
from scheduler.plugins.deviceshare.fitting import Use
from scheduler.state.nodes.table import Room


def device_reports(book: DeviceBook, node: str) -> Iterator[DeviceReport]:
    tasks = book.present(node, Room.IDLE)
    for family, cards in book.stocks[node].items():
        shares = [share for task in tasks for share in shares_of(task.grants, family)]
        for card in cards:
            own = [Use().plus(card, share) for share in shares if share.card == card.id]
            yield DeviceReport(
                *(card.id, card.type, card.mode, card.healthy, card.slots, card.memory),
                cores=ALL_CORES if card.mode == SOFT else card.cores,
                shares=tuple(sorted((each.memory for each in own), reverse=True)),
                cores_used=sum(each.cores for each in own),
            )


def unreadable_lists(book: DeviceBook, node: str) -> tuple[str, ...]:
    return tuple(family for family, cards in book.stocks[node].items() if not cards)
