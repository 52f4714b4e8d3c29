import subprocess
import sys

import pytest
from django.db import OperationalError, transaction

from controlplane.db.audit.models import AuditEntry
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.publishers import Publishers, Sink
from tests.support.processes import environment
from tests.support.services import Postgres
from tests.support.tools import free_port


class Sleeper:
    """A publisher that writes a row, finds itself in another term, and writes on."""

    def __init__(self, before, after):
        self.term, self._after = before, after

    def flush(self, health, keep_going):
        with transaction.atomic():
            AuditEntry.objects.create()
            self.term = self._after
            AuditEntry.objects.create()


def flush(before, after, *, leading):
    sleeper = Sleeper(before, after)
    health = Health("a", leading, False, None, 0.0, 0, 0, ())
    Publishers([Sink(sleeper.flush)], lambda: sleeper.term).flush(health, lambda: True)


@pytest.mark.parametrize(("before", "after"), [(1, None), (1, 2), (None, None)])
def test_a_flush_that_outlasts_its_term_writes_nothing(transactional_db, before, after):
    with pytest.raises(OperationalError, match="no longer holds the Lease"):
        flush(before, after, leading=True)

    assert not AuditEntry.objects.exists()


@pytest.mark.parametrize("term", [1, None])
def test_a_leader_and_a_standby_may_write(db, term):
    flush(term, term, leading=bool(term))

    assert AuditEntry.objects.count() == 2


PAUSED_BEFORE_COMMIT = """
import os, django, psycopg
django.setup()
from django.db import connection, transaction
from controlplane.tasks.publishing import fence
fence.TRUSTED_S = 0.2
with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as successor:
    successor.execute("CREATE TABLE notes (writer text PRIMARY KEY)")
    with fence.within_term(lambda: 1), transaction.atomic():
        connection.cursor().execute("INSERT INTO notes VALUES ('leader')")
        successor.execute("INSERT INTO notes VALUES ('leader')")
        print("the successor wrote")
"""


@pytest.mark.real
def test_a_leader_that_stalls_in_a_transaction_loses_it_and_its_locks(tmp_path):
    with Postgres(free_port()) as postgres, postgres.running():
        env = environment(
            DATABASE_URL=postgres.url, DJANGO_SETTINGS_MODULE="controlplane.settings", PUMICE_DATA_DIR=str(tmp_path)
        )
        command = [sys.executable, "-c", PAUSED_BEFORE_COMMIT]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    assert "the successor wrote" in done.stdout, done.stderr
    assert "idle-in-transaction timeout" in done.stderr
