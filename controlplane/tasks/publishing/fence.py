"""A database that can be used only while this worker leads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection
from psycopg.pq import TransactionStatus

from controlplane.cluster.lease import TRUSTED_S

Term = Callable[[], int | None]


@contextmanager
def within_term(term: Term) -> Iterator[None]:
    """Each of this thread's statements raises OperationalError unless the term that holds now still does."""
    began = term()

    def fence(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
        _limit_idling()
        if (began is None or term() != began) and not sql.startswith(("ROLLBACK", "RELEASE")):
            raise OperationalError("this worker no longer holds the Lease")
        return execute(sql, *rest)

    with connection.execute_wrapper(fence):
        yield


def _limit_idling() -> None:
    """A leader that is paused in a transaction must neither keep its locks from the next one, nor commit later."""
    driver = connection.connection
    if connection.vendor == "postgresql" and connection.in_atomic_block:
        with connection.wrap_database_errors:
            if driver.info.transaction_status == TransactionStatus.IDLE:
                driver.execute(f"SET LOCAL idle_in_transaction_session_timeout = {TRUSTED_S * 1000:.0f}")
