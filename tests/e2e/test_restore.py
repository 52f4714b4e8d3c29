"""A backup goes from SQLite to PostgreSQL and back, and the restored Pumice carries on with its cluster."""

import gzip
import json
import subprocess

import psycopg
import pytest

from tests.stored.folders import RELEASES, TOKEN, unpack
from tests.support.processes import PUMICE, Process, environment, fetch
from tests.support.services import Postgres
from tests.support.tools import free_port

pytestmark = pytest.mark.real


def pumice(*arguments, env, status=0):
    result = subprocess.run([*PUMICE, *map(str, arguments)], env=env, capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result.stderr
    return result.stderr


def contents(backup):
    """By table. Rows are sorted here, since databases order text differently."""
    tables, rows = {}, []
    for line in map(json.loads, gzip.decompress(backup.read_bytes()).splitlines()):
        if isinstance(line, list):
            rows.append(json.dumps(line, sort_keys=True))
        elif line["type"] == "table":
            rows = tables[line["model"]] = []
    return {model: sorted(rows) for model, rows in tables.items()}


def test_from_sqlite_to_postgres_and_back(tmp_path):
    unpack(RELEASES[-1], tmp_path / "data")
    first, second, third, live = (tmp_path / f"{name}.gz" for name in ("first", "second", "third", "live"))
    # The stored rows only get older.
    on_sqlite = environment(PUMICE_DATA_DIR=str(tmp_path / "data"), PUMICE_HISTORY_DAYS="0")
    pumice("migrate", env=on_sqlite)
    pumice("backup", first, env=on_sqlite)
    with Postgres(free_port()) as postgres, postgres.running():
        on_postgres, port = on_sqlite | {"DATABASE_URL": postgres.url}, free_port()
        (cut := tmp_path / "cut.gz").write_bytes(first.read_bytes()[:-10])
        assert "damaged" in pumice("restore", cut, env=on_postgres, status=1)
        with psycopg.connect(postgres.url) as other:
            assert not other.execute("SELECT * FROM pg_tables WHERE schemaname = 'public'").fetchall()
            assert "others are connected" in pumice("restore", first, env=on_postgres, status=1)
        pumice("migrate", env=on_postgres)
        pumice("restore", first, env=on_postgres)
        pumice("backup", second, env=on_postgres)
        assert contents(second) == contents(first)

        with psycopg.connect(postgres.url, autocommit=True) as database:

            def ask(query):
                return database.execute(query).fetchall()

            usage = (
                "SELECT uid, thousandths, started, ended, estimated FROM usage_podrun ORDER BY uid",
                "SELECT * FROM usage_jobwait ORDER BY uid",
                "SELECT day, gpu_ms / 1000 FROM usage_dayusage WHERE day < (SELECT since / 86400 FROM usage_coverage)",
            )
            booked, sighted = [*map(ask, usage)], ask("SELECT until FROM usage_coverage")
            # It adds a sign-in link as it starts, which fails unless the sequences have gone on from the restored keys.
            with Process([*PUMICE, "up", "--port", port], tmp_path / "up.log", env=on_postgres) as up:
                up.wait_ready(port)
                up.until(lambda: ask("SELECT until FROM usage_coverage") > sighted)
                up.until(lambda: '"name":"running"' in fetch(port, "/api/v1/jobs/?state=running", TOKEN)[1])
                pumice("backup", live, env=on_postgres)

                assert [*map(ask, usage)] == booked
                assert up.stop() == 0
                assert "Traceback" not in up.output

    elsewhere = environment(PUMICE_DATA_DIR=str(tmp_path / "elsewhere"))
    pumice("restore", live, env=elsewhere)
    pumice("backup", third, env=elsewhere)
    assert contents(third) == contents(live)
