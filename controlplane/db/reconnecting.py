"""For threads that write to the database outside any request."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import Error, connection


@contextmanager
def reconnecting_after_error() -> Iterator[None]:
    """Django reconnects by itself only between requests. The error is raised again."""
    try:
        yield
    except Error:
        connection.close()
        raise
