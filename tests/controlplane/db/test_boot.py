import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from django.core.management import call_command

from controlplane.db.boot import MIGRATION_LOCK
from tests.support.services import Postgres
from tests.support.tools import free_port


def python(code, folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PUMICE_", "DJANGO_"))}
    environment = inherited | {"PUMICE_DATA_DIR": str(folder), "DATABASE_URL": ""} | environment
    return subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return json.loads(text)


def test_two_first_starts_at_once_share_one_database_key_and_admin(tmp_path):
    code = """
import json
from controlplane.db import boot
boot.migrate()
from django.conf import settings
from controlplane.services.credentials import check_token, issue_admin_token
print(json.dumps([boot.database_ready(), settings.SECRET_KEY, check_token(issue_admin_token()).user.username]))
"""
    folder = tmp_path / "data"

    first, second = map(output, [python(code, folder), python(code, folder)])

    assert first == second == [True, (folder / "secret-key").read_text(), "admin"]
    assert (folder / "secret-key").stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(folder / "pumice.sqlite3")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_defaults_are_secure_and_the_start_imports_little(tmp_path):
    code = """
import json, logging, sys
from controlplane.db import boot
light = "django" not in sys.modules
import controlplane.wsgi
from django.conf import settings as s
heavy = sorted({"rest_framework", "drf_spectacular", "controlplane.web.admin.mirror"} & sys.modules.keys())
secure = s.SECURE_SSL_REDIRECT and s.SESSION_COOKIE_SECURE and s.CSRF_COOKIE_SECURE and not s.DEBUG
print(json.dumps([light, heavy, secure, len(logging.getLogger("django").handlers), boot.database_ready()]))
"""
    assert output(python(code, tmp_path)) == [True, [], True, 0, False]


@pytest.mark.django_db
def test_migrations_match_the_models():
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)


def test_a_new_sqlite_database_is_what_the_migrations_would_make(tmp_path):
    describe = """
from django.apps import apps
from django.db import connection
look, tables = connection.introspection, {}
with connection.cursor() as cursor:
    for table in look.table_names():
        columns = sorted((c.name, c.type_code, c.null_ok, c.default) for c in look.get_table_description(cursor, table))
        rules = sorted(json.dumps(rule, sort_keys=True) for rule in look.get_constraints(cursor, table).values())
        tables[table] = columns, rules, cursor.execute(f"SELECT count(*) FROM {table}").fetchone()
    indexes = sorted(cursor.execute("SELECT type, name, sql FROM sqlite_master WHERE type != 'table' AND sql != ''"))
print(json.dumps([boot.database_ready(), tables, indexes]))
"""
    start = "import json\nfrom controlplane.db import boot\nboot.setup_django()\n"
    replay = "from django.core.management import call_command\ncall_command('migrate', verbosity=0, skip_checks=True)"
    made = python(start + "boot.migrate()" + describe, tmp_path / "made")
    migrated = python(start + replay + describe, tmp_path / "migrated")

    assert output(made) == output(migrated)


def test_a_secret_key_may_start_with_a_dollar(tmp_path):
    code = "import json\nfrom controlplane import settings\nprint(json.dumps(settings.SECRET_KEY))"

    assert output(python(code, tmp_path, PUMICE_SECRET_KEY="$ecret")) == "$ecret"


@pytest.mark.real
def test_the_migration_lock_is_a_transactions_as_a_pooler_needs(tmp_path):
    code = f"""
import json
from controlplane.db import boot
boot.setup_django()
from django.db import connection
with boot.migration_lock(), connection.cursor() as cursor:
    cursor.execute("SELECT state FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory'")
    holders = cursor.fetchall()
    cursor.execute("SELECT pg_try_advisory_xact_lock({MIGRATION_LOCK})")
    print(json.dumps([holders, cursor.fetchone()]))
"""
    with Postgres(free_port()) as postgres, postgres.running():
        assert output(python(code, tmp_path, DATABASE_URL=postgres.url)) == [[["idle in transaction"]], [False]]
