"""The books that every state keeps."""

from scheduler.devices.book import DeviceBook
from scheduler.dra.book import ClaimBook
from scheduler.load.book import LoadBook
from scheduler.load.revocable import RevocableBook
from scheduler.numa.book import NumaBook
from scheduler.state.books import Book
from scheduler.state.node_groups import NodeGroupBook

BOOKS: tuple[type[Book], ...] = (
    ClaimBook,
    DeviceBook,
    LoadBook,
    NodeGroupBook,
    NumaBook,
    RevocableBook,
)
