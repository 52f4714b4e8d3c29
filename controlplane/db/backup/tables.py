"""Which tables last. It is every one that is not named here, so a new table is backed up without being listed."""

from collections.abc import Collection

from django.apps.registry import Apps
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model

#: Django's own. Pumice has roles for its permissions and the audit log for its admin log, and people sign in again.
UNUSED_APPS = frozenset({"admin", "auth", "contenttypes", "sessions"})
#: A worker fills these again from the cluster. A restore fills the last, from the backup's header.
REBUILT = frozenset(
    {
        "accounts.sentform",
        "explain.snapshot",
        "explain.snapshotpart",
        "load.gpuuse",
        "load.idleholding",
        "mirror.hypernode",
        "mirror.job",
        "mirror.jobqueue",
        "mirror.node",
        "mirror.pod",
        "mirror.queue",
        "mirror.reservation",
        "mirror.revision",
        "mirror.schedulerhealth",
        "tenants.restoredqueue",
    }
)

Migration = tuple[str, str]


def lasting_models(apps: Apps) -> dict[str, type[Model]]:
    """By label, such as `tenants.quota`."""
    models = {model._meta.label_lower: model for model in apps.get_models(include_auto_created=True)}
    return {
        label: model
        for label, model in sorted(models.items())
        if label not in REBUILT and model._meta.app_label not in UNUSED_APPS and not model._meta.proxy
    }


def unknown_migrations(migrations: Collection[Migration]) -> list[str]:
    """Those that this release lacks, as `app.name`."""
    return [".".join(each) for each in sorted(set(migrations) - MigrationLoader(None).graph.nodes.keys())]


def models_after(migrations: Collection[Migration]) -> dict[str, type[Model]]:
    """The lasting models as those migrations left them."""
    graph = MigrationLoader(None).graph
    return lasting_models(graph.make_state(list(migrations)).apps)
