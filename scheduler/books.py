"""The books that every state keeps."""

from scheduler.numa.book import NumaBook
from scheduler.state.books import Book
from scheduler.state.node_groups import NodeGroupBook

BOOKS: tuple[type[Book], ...] = (
    NodeGroupBook,
    NumaBook,
)
