import gzip
import io
import json
import sqlite3
import stat
from contextlib import closing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from django.apps import apps
from django.db import connection

from controlplane.cli import main
from controlplane.db import boot
from controlplane.db.accounts.models import User
from controlplane.db.audit.models import AuditEntry
from controlplane.db.backup import archive, saving
from controlplane.db.backup.restoring import restore
from controlplane.db.backup.saving import back_up
from controlplane.db.backup.tables import REBUILT, lasting_models
from controlplane.db.mirror.models import Mirrored
from controlplane.db.usage.models import Coverage, DayUsage
from controlplane.inputs.documents import InputError
from tests.stored.folders import RELEASES, unpack
from tests.support.databases import lasting_rows, use_database  # noqa: F401

#: Few migrations, so that a restore that is to fail gets there soon.
HEADER = {
    "type": "pumice-backup",
    "version": 1,
    "release": "0.0.1",
    "taken_at": "2020-01-01T00:00:00Z",
    "migrations": [["usage", "0001_initial"]],
}
COVERAGE = {"type": "table", "model": "usage.coverage", "columns": ["id", "since", "until"]}


@pytest.fixture
def swap(use_database, tmp_path):  # noqa: F811
    return lambda name: use_database(tmp_path / name)


@pytest.fixture
def stored(swap, tmp_path):
    unpack(RELEASES[-1], tmp_path, ["pumice.sql"])
    swap("pumice.sqlite3")
    boot.migrate()


def packed(*lines, **header):
    end = {"type": "end", "rows": sum(isinstance(line, list) for line in lines)}
    return gzip.compress(
        "".join(json.dumps(each, separators=",:") + "\n" for each in (HEADER | header, *lines, end)).encode()
    )


def dump():
    connection.ensure_connection()
    return list(connection.connection.iterdump())


def test_only_what_is_rebuilt_is_left_out():
    lasting, models = lasting_models(apps).values(), {each._meta.label_lower: each for each in apps.get_models()}

    assert {label for label, model in models.items() if issubclass(model, Mirrored)} <= REBUILT <= models.keys()
    assert {field.related_model for model in lasting for field in model._meta.fields} - {None} <= set(lasting)


def test_a_round_trip_keeps_every_value(stored, swap, tmp_path):
    odd = {"big": 2**70, "text": "a\n\"'%s\\ \U0001f600", "none": None, "list": [1.5, True]}
    AuditEntry.objects.create(actor="", at=datetime(2020, 1, 1, 1, 1, 1, 123456, UTC), before=odd, after="2020-01-01")
    rows, file = lasting_rows(), tmp_path / "backup.gz"

    with archive.replacing(file) as output:
        count = back_up(output)
    swap("new.sqlite3")
    boot.migrate()
    with file.open("rb") as source:
        assert restore(source)[1] == count == sum(map(len, rows.values()))

    assert lasting_rows() == rows
    assert boot.database_ready()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_backup_is_one_view_and_holds_up_no_writer(stored, tmp_path, monkeypatch):
    def table_after_a_write(model):
        with closing(sqlite3.connect(tmp_path / "pumice.sqlite3", timeout=0)) as other, other:
            other.execute("UPDATE usage_coverage SET since = 7")
        return table(model)

    table, since, file = saving._table, Coverage.objects.get().since, io.BytesIO()
    monkeypatch.setattr(saving, "_table", table_after_a_write)

    back_up(file)

    assert Coverage.objects.get().since == 7
    assert f"[1,{since}," in gzip.decompress(file.getvalue()).decode()


def test_an_older_backup_goes_through_the_later_migrations(swap):
    swap("new.sqlite3")

    restore(io.BytesIO(packed(COVERAGE, [1, 5, 9])))

    assert list(Coverage.objects.values_list("since", "until", "summed_until")) == [(5, 9, 0)]
    assert boot.database_ready() and not DayUsage.objects.exists()


WHOLE = packed(COVERAGE, [1, 5, 9])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b"", "not a file that", id="empty"),
        pytest.param(gzip.compress(b"{}"), "not a file that", id="foreign"),
        pytest.param(WHOLE[:-20], "damaged", id="cut short"),
        pytest.param(WHOLE[:-8] + b"\0\0\0\0" + WHOLE[-4:], "CRC", id="a changed byte"),
        pytest.param(WHOLE + WHOLE, "last line", id="two in one"),
        pytest.param(packed(version=archive.VERSION + 1), "newer Pumice", id="newer format"),
        pytest.param(packed(migrations=[["usage", "9999_later"]]), "newer Pumice", id="newer tables"),
        pytest.param(packed([1]), "before its table", id="no table"),
        pytest.param(packed(COVERAGE | {"model": "usage.other"}), "no table 'usage.other'", id="unknown table"),
        pytest.param(packed(COVERAGE | {"columns": ["id"]}), "columns of usage.coverage", id="other columns"),
        pytest.param(packed(COVERAGE, [1, "x", 9]), "row of usage.coverage", id="wrong type"),
        pytest.param(packed(COVERAGE, [1, 5, 9], [1, 5, 9]), "row of usage.coverage", id="doubled key"),
    ],
)
@pytest.mark.django_db(transaction=True)
def test_a_bad_file_changes_nothing(data, cause):
    before = dump()

    with pytest.raises(InputError, match=cause):
        restore(io.BytesIO(data))

    assert dump() == before


@pytest.mark.django_db(transaction=True)
def test_a_database_in_use_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PUMICE_DATA_DIR", str(tmp_path))
    User.objects.create_user("admin")
    before = dump()

    result = CliRunner().invoke(main, ["restore", "-"], input=WHOLE)

    assert (result.exit_code, dump()) == (1, before)
    assert "in use: it holds users" in result.output


def test_a_failed_backup_keeps_the_earlier_one(swap, tmp_path):
    swap("empty.sqlite3")
    (folder := tmp_path / "backups").mkdir()
    (file := folder / "backup.gz").write_bytes(WHOLE)

    with pytest.raises(InputError, match="no tables of Pumice"), archive.replacing(file) as output:
        back_up(output)

    assert (list(folder.iterdir()), file.read_bytes()) == ([file], WHOLE)


def test_only_a_backup_is_overwritten(tmp_path):
    (file := tmp_path / "pumice.sqlite3").write_text("precious")

    with pytest.raises(InputError, match="is not a backup"), archive.replacing(file):
        pass

    assert file.read_text() == "precious"
