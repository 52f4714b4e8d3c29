from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.db.mirror import tables
from controlplane.db.mirror.models import Queue, Revision


def test_a_write_locks_the_revision_before_any_row_and_raises_it_only_for_a_change(db):
    with CaptureQueriesContext(connection) as queries:
        tables.write(Queue, [], gone=["absent"])

    writes = [each["sql"] for each in queries if "mirror_" in each["sql"]]
    assert writes[0].startswith("INSERT INTO mirror_revision") and "mirror_queue" in writes[-1]
    assert Revision.objects.get().number == 0
