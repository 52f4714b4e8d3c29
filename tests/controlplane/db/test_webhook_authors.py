import sqlite3
from contextlib import closing

import pytest

from controlplane.db import boot
from controlplane.db.notices.models import Webhook
from tests.stored.folders import STORED, unpack
from tests.support.databases import use_database  # noqa: F401


@pytest.mark.parametrize(
    ("entry", "author"), [("Webhook 1 to https://x", "lab-owner"), ("Webhook 11 to https://x", "")]
)
def test_an_upgrade_finds_who_added_a_webhook_in_the_audit_log(tmp_path, use_database, entry, author):  # noqa: F811
    unpack(STORED / "0.1.0", tmp_path, ["pumice.sql"])
    with closing(sqlite3.connect(tmp_path / "pumice.sqlite3")) as old, old:
        old.execute(
            "INSERT INTO audit_auditentry (at, actor, action, kind, name, tenant_name, tenant_id) "
            "VALUES ('2100-01-01 00:00:00', 'lab-owner', 'create', 'Webhook', ?, 'lab', 1)",
            [entry],
        )
    use_database(tmp_path / "pumice.sqlite3")

    boot.migrate()

    webhook = Webhook.objects.get()
    assert (webhook.added_by_name, bool(webhook.stopped)) == (author, not author)
    assert webhook.signing_secret == "not-a-secret"
