"""Brings Django and its database up. Django is imported inside the functions, so importing this costs nothing."""

import fcntl
import os
import pkgutil
import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

#: Names Pumice's migrations among PostgreSQL's advisory locks.
MIGRATION_LOCK = int.from_bytes(b"pumice")

_setting_up = threading.Lock()


def setup_django() -> None:
    """Reads the settings from the environment and loads the models. Any thread may call it, any number of times."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "controlplane.settings")
    with _setting_up:
        import django
        from django.apps import apps

        if not apps.ready:
            django.setup()


def migrate() -> None:
    """Applies the migrations that are missing. Processes that call it together take turns."""
    if database_ready():
        return
    from django.core.management import call_command
    from django.db import connection

    with migration_lock():
        if connection.vendor == "sqlite" and not connection.introspection.table_names():
            _create_tables()
        elif not database_ready():
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def database_ready() -> bool:
    """Whether the database answers and has every migration."""
    setup_django()
    from django.db import Error, connection

    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT app, name FROM django_migrations")
            applied = set(cursor.fetchall())
    except Error:
        connection.close()
        return False
    return _known_migrations() <= applied


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "pumice"


def stored_secret(path: Path) -> str:
    """The secret in the file, which is made if it is missing. Only its owner can read it."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            with _file_lock(path.parent):
                if not path.exists():
                    os.link(draft.name, path)
    return path.read_text().strip()


def _create_tables() -> None:
    """Makes what the migrations would, in a tenth of the time. A test holds the two equal, rows included."""
    from django.apps import apps
    from django.core.management.sql import emit_post_migrate_signal
    from django.db import connection
    from django.db.migrations.recorder import MigrationRecorder

    record = MigrationRecorder.Migration
    with connection.schema_editor() as editor:
        editor.create_model(record)
        for model in apps.get_models():
            if model._meta.can_migrate(connection):
                editor.create_model(model)
        record.objects.bulk_create(record(app=app, name=name) for app, name in sorted(_known_migrations()))
        emit_post_migrate_signal(verbosity=0, interactive=False, db=connection.alias)


def _known_migrations() -> set[tuple[str, str]]:
    """Found by file name, since Django's loader imports every migration to list them."""
    from django.apps import apps

    packages = {app.label: f"{app.name}.migrations" for app in apps.get_app_configs()}
    return {
        (label, module.name)
        for label, package in packages.items()
        if find_spec(package)
        for module in pkgutil.iter_modules(import_module(package).__path__)
    }


@contextmanager
def migration_lock() -> Iterator[None]:
    from django.db import connection

    if connection.vendor == "sqlite":
        with _file_lock(Path(connection.settings_dict["NAME"]).parent):
            with connection.cursor() as cursor:
                # The mode is kept in the file. Setting it on every connection would race, as it ignores the timeout.
                cursor.execute("PRAGMA journal_mode=WAL")
            yield
        return
    # A pooler such as PgBouncer keeps a client on one server connection only for a transaction, so the lock is a
    # transaction's. Migrations commit as they go, so that transaction needs a connection of its own.
    with closing(connection.copy()) as holder:
        holder.set_autocommit(False)
        with holder.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])
        try:
            yield
        finally:
            connection.close()


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    with (folder / "setup.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
