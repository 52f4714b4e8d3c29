from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from controlplane.db import boot
from controlplane.db.usage.models import DayUsage, PodRun
from tests.support.databases import use_database  # noqa: F401


def test_stored_runs_and_days_keep_their_amounts(tmp_path, use_database):  # noqa: F811
    use_database(tmp_path / "old.sqlite3")
    old = MigrationExecutor(connection).migrate([("usage", "0003_frozen_days")]).apps
    old.get_model("usage", "PodRun").objects.create(uid="u", gpus=8, started=0, ended=60)
    old.get_model("usage", "DayUsage").objects.create(day=0, gpu_seconds=480, estimated_seconds=60)

    boot.migrate()

    assert [(run.gpus, run.exact_gpus, run.user) for run in PodRun.objects.all()] == [(8, 8, "")]
    assert DayUsage.objects.values_list("gpu_ms", "estimated_ms").get() == (480_000, 60_000)
