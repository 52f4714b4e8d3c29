import io
from contextlib import closing

from controlplane.cluster.connection import use_cluster
from controlplane.db import boot
from controlplane.db.accounts.models import Role, User
from controlplane.db.backup.archive import Reader
from controlplane.db.backup.restoring import restore
from controlplane.db.backup.saving import back_up
from controlplane.sandbox import Sandbox
from controlplane.services.sharing import queue_store
from controlplane.services.tenancy.recovery import recover_queues
from controlplane.services.tenancy.tenants import create_tenant
from scheduler.manifests.kinds import NAMESPACE, NAMESPACE_QUEUE, QUEUE, ROLE_BINDING
from scheduler.manifests.names import GPU, HERO_ENABLED
from tests.stored.folders import STORED, unpack
from tests.support.databases import use_database  # noqa: F401


def backup():
    back_up(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def test_a_restore_onto_an_empty_cluster_brings_tenants_back_with_their_queues(cluster, tmp_path, use_database):  # noqa: F811
    amounts = {"capability": {GPU: "16"}, "deserved": {GPU: "8"}}
    queue_store.create(cluster, {"metadata": {"name": "org"}, "spec": amounts})
    admin = User.objects.create(username="admin", role=Role.ADMIN)
    create_tenant(actor=admin, name="lab", settings={"groups": ["team"]}, quota=amounts | {"parent": "org"})
    queue_store.mirror(cluster.patch(QUEUE, "", "lab", {"metadata": {"labels": {HERO_ENABLED: "true"}}}))
    queue_store.create(cluster, {"metadata": {"namespace": "lab", "name": "night"}, "spec": {"parent": "cluster/lab"}})
    saved = backup()
    use_database(tmp_path / "restored.sqlite3")

    restore(saved)

    assert sorted(Reader(backup()).header.queues) == ["lab", "lab/night", "org"]
    with closing(Sandbox(tmp_path / "empty")) as empty:
        use_cluster(empty)
        assert recover_queues(empty) == []
        for place in ((QUEUE, "", "org"), (QUEUE, "", "lab"), (NAMESPACE_QUEUE, "lab", "night")):
            was, now = cluster.get(*place), empty.get(*place)
            assert (now["spec"], now["metadata"].get("labels") or {}) == (
                was["spec"],
                was["metadata"].get("labels") or {},
            )
        assert empty.get(NAMESPACE, "", "lab") and empty.get(ROLE_BINDING, "lab", "pumice-tenant-lab")
        empty.delete(NAMESPACE_QUEUE, "lab", "night")
        assert (recover_queues(empty), empty.list(NAMESPACE_QUEUE).items) == ([], [])


def test_the_first_releases_database_is_backed_up_with_its_amounts(tmp_path, use_database):  # noqa: F811
    unpack(STORED / "0.1.0", tmp_path, ["pumice.sql"])
    use_database(tmp_path / "pumice.sqlite3")

    before = Reader(backup()).header.queues
    boot.migrate()

    assert GPU in before["lab"]["spec"]["capability"]
    assert Reader(backup()).header.queues == before
