"""Writes a backup while Pumice runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import IO, Any

from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from django.utils import timezone

from controlplane.db.backup import archive
from controlplane.db.backup.queues import saved_queues
from controlplane.db.backup.tables import UNUSED_APPS, models_after, unknown_migrations
from controlplane.inputs.documents import InputError


def back_up(file: IO[bytes]) -> int:
    """Returns the number of rows. It only reads, so an older release's database stays so. Raises InputError."""
    with _one_view():
        recorded = MigrationRecorder(connection).applied_migrations()
        applied = sorted((app, name) for app, name in recorded if app not in UNUSED_APPS)
        if not applied:
            raise InputError("The database has no tables of Pumice. Check --data-dir and DATABASE_URL.")
        if unknown := unknown_migrations(applied):
            raise InputError(f"A newer Pumice has migrated the database ({unknown[0]}). Back it up with that one.")
        header = archive.ArchiveHeader(
            archive.VERSION, version("pumice"), timezone.now(), applied, saved_queues(applied)
        )
        return archive.write(file, header, map(_table, models_after(applied).values()))


def _table(model: type[Model]) -> tuple[archive.TableHeader, Iterator[tuple[Any, ...]]]:
    columns = [field.attname for field in model._meta.concrete_fields]
    rows = model._base_manager.order_by("pk").values_list(*columns).iterator()
    return archive.TableHeader(model._meta.label_lower, columns), rows


@contextmanager
def _one_view() -> Iterator[None]:
    """Every read sees the database as the first one did, and no writer waits."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                yield
            return
        # Not `atomic`, which is set up to take SQLite's write lock.
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
