"""The books that every state keeps."""

from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.dra.book import ClaimBook
from scheduler.plugins.fragmentation.mix import Mix
from scheduler.plugins.load.book import LoadBook
from scheduler.plugins.load.revocable import RevocableBook
from scheduler.plugins.nodegroup.book import NodeGroupBook
from scheduler.plugins.numa.book import NumaBook
from scheduler.state import cluster
from scheduler.state.books import Book
from scheduler.times.history import HistoryBook
from scheduler.times.limits import LimitBook
from scheduler.times.runs import RunBook
from scheduler.times.windows import WindowBook

BOOKS: tuple[type[Book], ...] = (
    ClaimBook,
    DeviceBook,
    HistoryBook,
    LimitBook,
    LoadBook,
    Mix,
    NodeGroupBook,
    NumaBook,
    RevocableBook,
    WindowBook,
    RunBook,
)
#: Every kind that the engine reads.
KINDS = (*(kind for book in BOOKS for kind in book.KINDS), *cluster.KINDS)
