"""What each release has stored, in a folder of its name."""

import sqlite3
from contextlib import closing
from pathlib import Path

STORED = Path(__file__).parent
RELEASES = sorted(each.parent for each in STORED.glob("*/backup.gz"))
#: Each dump, and where its database lies in a data folder.
DATABASES = {"pumice.sql": "pumice.sqlite3", "sandbox.sql": "sandbox/cluster.sqlite3"}
#: A read-only admin token in the stored databases, and nowhere else.
TOKEN = "pumice_stored_for_tests"


def unpack(release, folder, dumps=tuple(DATABASES)):
    for name in dumps:
        (folder / DATABASES[name]).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / DATABASES[name])) as connection:
            connection.executescript((release / name).read_text(encoding="utf-8"))
            connection.execute("PRAGMA journal_mode=WAL")
