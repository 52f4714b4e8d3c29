"""The queues without which tenants would have no quotas. The cluster owns them, so they are read from the mirror."""

from collections.abc import Collection

from django.db.migrations.loader import MigrationLoader

from controlplane.db.backup.tables import Migration
from controlplane.db.mirror.queues import new_queue
from scheduler.manifests.meta import Json
from scheduler.manifests.names import ROOT_QUEUE


def saved_queues(migrations: Collection[Migration]) -> dict[str, Json]:
    """By key. It reads the tables as those migrations left them."""
    apps = MigrationLoader(None).graph.make_state(list(migrations)).apps
    tables = {model._meta.label_lower: model._base_manager for model in apps.get_models()}

    def rows(label: str) -> list[Json]:
        return list(tables[label].values()) if label in tables else []

    mirrored = {row["key"]: row for row in rows("mirror.queue")}
    saved: dict[str, Json] = {}
    for key in [key for key, row in mirrored.items() if row.get("tenant")] + [
        row["name"] for row in rows("tenants.quota")
    ]:
        while key in mirrored and key not in saved and key != ROOT_QUEUE:
            row = mirrored[key]
            manifest = new_queue(row.get("namespace", ""), row["name"])
            saved[key] = manifest | {"metadata": manifest["metadata"] | row.get("marks", {}), "spec": row["spec"]}
            key = row["parent"]
    return {row["key"]: row["manifest"] for row in rows("tenants.restoredqueue")} | saved
