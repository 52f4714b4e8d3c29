"""Restores a backup: makes the tables as they were then, fills them, and migrates them. It is one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from django.apps import apps
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Field, JSONField, Model

from controlplane.db import boot
from controlplane.db.backup import archive
from controlplane.db.backup.tables import Migration, lasting_models, models_after, unknown_migrations
from controlplane.db.tenants.models import RestoredQueue
from controlplane.inputs.documents import InputError

BATCH_ROWS = 1000
_ELSEWHERE = "Restore into a new database or data folder."


def restore(file: IO[bytes]) -> tuple[archive.ArchiveHeader, int]:
    """Returns the number of rows too. Raises InputError, and then nothing has changed."""
    reader = archive.Reader(file)
    header = reader.header
    if unknown := unknown_migrations(header.migrations):
        raise InputError(
            f"The backup is from a newer Pumice, {header.release[:40]!r}, with the migration {unknown[0][:100]!r}. "
            "Restore it with that release or a later one."
        )
    if not header.migrations:
        raise archive.damaged("it names no migration")
    with boot.migration_lock(), _one_transaction():
        _refuse_if_in_use()
        _drop_tables()
        _migrate_to(header.migrations)
        count = _load(reader, models_after(header.migrations))
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
        with _storing("the queues"):
            RestoredQueue.objects.bulk_create(
                RestoredQueue(key=key, manifest=each) for key, each in header.queues.items()
            )
    return header, count


@contextmanager
def _one_transaction() -> Iterator[None]:
    # SQLite alters tables inside a transaction only if its foreign keys were turned off outside.
    with connection.constraint_checks_disabled(), transaction.atomic():
        yield


def _refuse_if_in_use() -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user "
                "AND backend_type = 'client backend' AND pid <> pg_backend_pid() "
                "AND pid NOT IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted "
                "AND (classid::bigint << 32 | objid::bigint) = %s)",
                [boot.MIGRATION_LOCK],
            )
            if cursor.fetchone()[0]:
                raise InputError("The database is in use: others are connected to it. Stop Pumice first.")
    if unknown := unknown_migrations(MigrationRecorder(connection).applied_migrations()):
        raise InputError(f"The database is in use: it has the unknown migration {unknown[0]}. {_ELSEWHERE}")
    tables = connection.introspection.table_names()
    for model in lasting_models(apps).values():
        if model._meta.db_table in tables and model._base_manager.exists():
            raise InputError(f"The database is in use: it holds {model._meta.verbose_name_plural}. {_ELSEWHERE}")


def _drop_tables() -> None:
    """Those that `pumice migrate` has made may be newer than the backup's."""
    ours = {model._meta.db_table for model in apps.get_models(include_auto_created=True)} | {"django_migrations"}
    with connection.schema_editor() as editor:
        for table in sorted(ours.intersection(connection.introspection.table_names())):
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})


def _migrate_to(migrations: list[Migration]) -> None:
    executor = MigrationExecutor(connection)
    # An app's earlier migration, given after its later one, would be read as a wish to go back.
    steps = dict.fromkeys(step for each in migrations for step in executor.loader.graph.forwards_plan(each))
    executor.migrate(migrations, plan=[(executor.loader.graph.nodes[step], False) for step in steps])


def _load(reader: archive.Reader, models: dict[str, type[Model]]) -> int:
    count, filler = 0, None
    for line in reader.lines():
        if isinstance(line, archive.TableHeader):
            if line.model not in models:
                raise archive.damaged(f"its migrations make no table {line.model[:100]!r}")
            if filler:
                filler.flush()
            filler = _Filler(models[line.model], line.columns)
        elif filler:
            filler.add(line)
            count += 1
        else:
            raise archive.damaged("a row comes before its table")
    if filler:
        filler.flush()
    with _storing("the tables"):
        connection.check_constraints()
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models.values())):
            cursor.execute(statement)
    return count


class _Filler:
    """Inserts by SQL, since the ORM would stamp `auto_now` fields anew."""

    def __init__(self, model: type[Model], columns: list[str]) -> None:
        fields = {field.attname: field for field in model._meta.concrete_fields}
        self._label = model._meta.label_lower
        if sorted(columns) != sorted(fields):
            raise archive.damaged(f"the columns of {self._label} are not those that its migrations make")
        self._fields = [fields[name] for name in columns]
        quote = connection.ops.quote_name
        names, marks = ", ".join(quote(str(field.column)) for field in self._fields), ", ".join(["%s"] * len(columns))
        self._insert = f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES ({marks})"
        self._rows: list[archive.Row] = []

    def add(self, row: archive.Row) -> None:
        self._rows.append(row)
        if len(self._rows) >= BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        with _storing(self._label), connection.cursor() as cursor:
            stored = [[_stored(*pair) for pair in zip(self._fields, row, strict=True)] for row in self._rows]
            cursor.executemany(self._insert, stored)
        self._rows.clear()


def _stored(field: "Field[Any, Any]", value: Any) -> Any:
    if value is None:
        # Where SQL's NULL is not allowed, it was JSON's.
        return field.get_db_prep_value(None, connection) if isinstance(field, JSONField) and not field.null else None
    return field.get_db_prep_save(field.to_python(value), connection)


@contextmanager
def _storing(what: str) -> Iterator[None]:
    try:
        yield
    except (DataError, IntegrityError, ValidationError, ValueError, TypeError, OverflowError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The backup is damaged, or this database cannot hold a row of {what}: {cause}") from None
