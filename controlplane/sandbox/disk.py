"""The sandbox's objects in a SQLite file."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path

from controlplane.cluster.port import ClusterError, Unavailable

# In WAL mode a commit is one append with no fsync: it survives a kill, and a power cut loses only the latest writes.
_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS objects (kind TEXT, key TEXT, body BLOB, PRIMARY KEY (kind, key));
CREATE TABLE IF NOT EXISTS clock (id INTEGER PRIMARY KEY, version INTEGER);
INSERT OR IGNORE INTO clock VALUES (0, 0);
"""
_LOCK_WAIT_S = 1.0


class Disk:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "cluster.sqlite3"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._file.touch(mode=0o600)
            self._db = sqlite3.connect(self._file, timeout=_LOCK_WAIT_S, check_same_thread=False)
            self._db.executescript(_SETUP)
        except (OSError, sqlite3.Error) as error:
            cause = "another process is using it" if "locked" in str(error) else error
            raise ClusterError(0, f"Cannot open the sandbox in {self._file}: {cause}") from None

    def load(self) -> tuple[int, list[bytes]]:
        """The last version given out, and every object in the order of its last write."""
        try:
            (version,) = self._db.execute("SELECT version FROM clock").fetchone()
            return version, [body for (body,) in self._db.execute("SELECT body FROM objects ORDER BY rowid")]
        except sqlite3.Error as error:
            raise ClusterError(0, f"Cannot read the sandbox in {self._file}: {error}") from None

    def save(self, version: int, rows: Iterable[tuple[str, str, bytes | None]]) -> None:
        """Writes all the rows or none. A row is kind, key and body; no body deletes it."""
        try:
            with self._db:
                for kind, key, body in rows:
                    if body is None:
                        self._db.execute("DELETE FROM objects WHERE kind = ? AND key = ?", (kind, key))
                    else:
                        self._db.execute("INSERT OR REPLACE INTO objects VALUES (?, ?, ?)", (kind, key, body))
                self._db.execute("UPDATE clock SET version = ?", (version,))
        except sqlite3.Error as error:
            raise Unavailable(500, f"Cannot write the sandbox in {self._file}: {error}") from None

    def close(self) -> None:
        self._db.close()
