"""Every release's data folder and backup must open. Mend a failure with a migration, never by changing the files."""

import json
from contextlib import closing

import pytest
from django.apps import apps
from django.contrib import admin
from django.test import Client
from django.urls import reverse

from controlplane.cluster.connection import use_cluster
from controlplane.db import boot
from controlplane.db.accounts.models import User
from controlplane.db.backup.restoring import restore
from controlplane.db.backup.tables import lasting_models
from controlplane.db.mirror.models import Node
from controlplane.sandbox import Sandbox
from controlplane.selectors.audit import list_audit
from controlplane.selectors.hardware.nodes import gpu_totals
from controlplane.selectors.tenants import get_tenant, list_quota_requests
from scheduler.manifests.kinds import JOB
from tests.stored.folders import RELEASES, TOKEN, unpack
from tests.support.databases import lasting_rows, use_database  # noqa: F401
from tests.support.rest import Rest

#: Each page, and something stored that it shows.
PAGES = {
    "/": "Overview",
    "/tenants/": "Lab “α”",
    "/tenants/lab/": "Lab “α”",
    "/tenants/lab/edit/": "trainer",
    "/tenants/lab/members/": "lab-owner",
    "/tenants/lab/webhooks/": "hooks.example",
    "/quota-requests/1/": "side by side",
    "/audit/": "lab-owner",
    "/tokens/": "stored",
    "/drains/": "rack-1",
    "/differences/": "Differences",
    "/fairshare/": "lab",
    "/usage/": "Usage",
    "/usage/prices/": "2.495",
}
MIRRORED_PAGES = {"/queues/": "night", "/jobs/": "waiting", "/jobs/lab/running/": "gpu-", "/nodes/": "gpu-2"}


def read_whole(release, pages):
    counts, rows = json.loads((release / "rows.json").read_text()), lasting_rows()
    assert {label: len(rows[label]) for label in counts} == counts

    actor = User.objects.get(username="lab-owner")
    assert get_tenant(actor=actor, name="lab").groups == ["lab-team"]
    assert list_quota_requests(actor=actor).get().capability == {"nvidia.com/gpu": "16"}
    assert all(entry.differences for entry in list_audit(actor=actor))

    api = Rest(Client(headers={"Authorization": f"Bearer {TOKEN}"}))
    assert api.column("tenants/", "name") == ["lab"]
    assert api.column("prices/", "per_hour") == ["2.4950"]

    browser = Client()
    browser.force_login(User.objects.get(username="admin"))
    for path, shown in pages.items():
        assert shown in (page := browser.get(path)).text and page.status_code == 200, path
    for model in filter(admin.site.is_registered, lasting_models(apps).values()):
        assert (
            browser.get(reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")).status_code
            == 200
        )
    return rows


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_a_stored_folder_and_its_backup_open_to_the_same_rows(release, tmp_path, use_database):  # noqa: F811
    unpack(release, tmp_path)
    with closing(Sandbox(tmp_path / "sandbox")) as cluster:
        use_cluster(cluster)
        try:
            use_database(tmp_path / "pumice.sqlite3")
            boot.migrate()
            migrated = read_whole(release, PAGES | MIRRORED_PAGES)
            assert (
                gpu_totals(actor=User.objects.get(username="admin")).allocated
                == sum(Node.objects.values_list("gpus_allocated", flat=True))
                > 0
            )
            use_database(tmp_path / "restored.sqlite3")
            with (release / "backup.gz").open("rb") as file:
                restore(file)

            # Where a release kept no history of run times, that is seeded from the mirror, which no backup has.
            if "usage.jobrun" not in json.loads((release / "rows.json").read_text()):
                assert migrated["usage.jobrun"]
                migrated["usage.jobrun"] = []
            assert read_whole(release, PAGES) == migrated
            assert len(cluster.list(JOB).items) == 3
        finally:
            use_cluster(None)


def test_a_release_is_stored():
    assert RELEASES
