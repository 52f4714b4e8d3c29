"""The backup file: JSON lines in gzip, whose checksum covers them all. Every later release must read this format.

The first line is an `ArchiveHeader`. Each `TableHeader` is followed by its rows, as arrays in the order of its
columns. The last line is an `End`.
"""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import msgspec

from controlplane.inputs.documents import InputError

VERSION = 2
MOST_LINE_BYTES = 256 * 2**20
_START = b'{"type":"pumice-backup",'
_DAMAGE = (gzip.BadGzipFile, EOFError, zlib.error)

Row = list[Any]


class ArchiveHeader(msgspec.Struct, tag="pumice-backup"):
    version: int
    release: str
    taken_at: datetime
    #: The app and name of those that had been applied. They say what the tables looked like.
    migrations: list[tuple[str, str]]
    #: By key, the manifests of tenants' queues and of those above them. Format 1 has none.
    queues: dict[str, dict[str, Any]] = {}


class TableHeader(msgspec.Struct, tag="table"):
    #: Such as `tenants.quota`.
    model: str
    columns: list[str]


class End(msgspec.Struct, tag="end"):
    rows: int


class _Versioned(msgspec.Struct):
    version: int


_LINE = msgspec.json.Decoder(TableHeader | Row | End)


def damaged(cause: object) -> InputError:
    return InputError(f"The backup is damaged: {cause}.")


def write(file: IO[bytes], header: ArchiveHeader, tables: Iterable[tuple[TableHeader, Iterable[Sequence[Any]]]]) -> int:
    """Returns the number of rows. Raises InputError."""
    count = 0
    with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
        packed.write(msgspec.json.encode(header) + b"\n")
        for table, rows in tables:
            packed.write(msgspec.json.encode(table) + b"\n")
            for row in rows:
                if len(line := msgspec.json.encode(row)) >= MOST_LINE_BYTES:
                    raise InputError(f"A row of {table.model} is larger than {MOST_LINE_BYTES // 2**20} MiB.")
                packed.write(line + b"\n")
                count += 1
        packed.write(msgspec.json.encode(End(count)) + b"\n")
    return count


class Reader:
    """Raises InputError. The file is known to be whole only once `lines` has ended."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = gzip.GzipFile("", "rb", fileobj=file)
        if not _starts_as_backup(self._file):
            raise InputError("This is not a file that `pumice backup` wrote, or its start is damaged.")
        with _reading():
            line = _START + self._file.readline(MOST_LINE_BYTES)
            if (version := msgspec.json.decode(line, type=_Versioned).version) > VERSION:
                raise InputError(f"The backup has format {version}, from a newer Pumice. Restore it with that one.")
            self.header = msgspec.json.decode(line, type=ArchiveHeader)

    def lines(self) -> Iterator[TableHeader | Row]:
        count = 0
        with _reading():
            while not isinstance(line := _LINE.decode(self._file.readline(MOST_LINE_BYTES)), End):
                count += isinstance(line, list)
                yield line
            # Reading past the end is what checks the checksum.
            if self._file.read(1) or line.rows != count:
                raise damaged("its last line does not match the rest")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, which appears at `path` whole or not at all. Raises InputError."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    if path.exists() and not _is_replaceable(path):
        raise InputError(f"{path} exists and is not a backup. Choose another name.")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".pumice-backup-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with gzip.GzipFile(path) as file:
        return not path.stat().st_size or _starts_as_backup(file)


def _starts_as_backup(file: gzip.GzipFile) -> bool:
    try:
        return file.read(len(_START)) == _START
    except _DAMAGE:
        return False


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(error) from None
