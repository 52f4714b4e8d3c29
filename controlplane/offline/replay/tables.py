"""Tables in CSV files, as programs and spreadsheets save them."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from controlplane.inputs.documents import InputError, decode_text, read_at_most
from scheduler.manifests.duration import parse_duration

MAX_BYTES = 64 * 2**20
#: A title and notes may stand above the header.
HEADER_WITHIN = 20
#: In seconds: about 300 years, so that Unix times pass.
MAX_TIME = 10**10
_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(r"(?:(\d{1,5})-)?(\d{1,6}):([0-5]\d):([0-5]\d)", re.ASCII)


@dataclass(frozen=True, slots=True)
class TraceRow:
    """Its methods raise InputError, which names the file, the line and the column."""

    where: str
    cells: Mapping[str, str]
    delimiter: str

    def error(self, column: str, problem: str) -> InputError:
        given = self.cells.get(column)
        return InputError(f"{self.where}: {column} is {f'{given[:40]!r}' if given else 'empty'}; {problem}")

    def text(self, column: str, default: str | None = None) -> str:
        text = self.cells.get(column) or default
        if text is None or len(text) > 253:
            raise self.error(column, "write from 1 to 253 characters")
        return text

    def number(self, column: str, most: float, default: int | None = None, least: int = 0) -> Decimal:
        if not self.cells.get(column) and default is not None:
            return Decimal(default)
        if (value := self._parsed(column)) is None or not least <= value <= most:
            raise self.error(column, f"write a number from {least:,} to {most:,}")
        return value

    def count(self, column: str, most: int, default: int | None = None, least: int = 0) -> int:
        if (value := self.number(column, most, default, least)) % 1:
            raise self.error(column, "write a whole number")
        return int(value)

    def is_number(self, column: str) -> bool:
        return self._parsed(column) is not None

    def moment(self, column: str) -> float:
        """Seconds, or a date and time in ISO 8601 as Unix seconds. It is in UTC unless it says otherwise."""
        if self.is_number(column):
            return float(self.number(column, MAX_TIME))
        with suppress(ValueError):
            parsed = datetime.fromisoformat(self.cells.get(column, "").replace("/", "-").removesuffix(" UTC"))
            if 0 <= (seconds := parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()) <= MAX_TIME:
                return seconds
        raise self.error(column, "write seconds, or a time since 1970 like 2026-03-01 14:30:00")

    def duration(self, column: str) -> float:
        if self.is_number(column):
            return float(self.number(column, MAX_TIME))
        text = self.cells.get(column, "")
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes, seconds = (int(each or 0) for each in clock.groups())
            return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        with suppress(ValueError):
            if 0 <= (length := parse_duration(text[:40])) <= MAX_TIME:
                return length
        raise self.error(column, "write seconds, or a length of time like 1h30m or 1:30:00")

    def _parsed(self, column: str) -> Decimal | None:
        text = self.cells.get(column, "").replace("−", "-")
        if len(text) > 40:
            return None
        # Where commas part the cells, a point is a decimal point. Elsewhere, either mark may part thousands.
        if _AMBIGUOUS.fullmatch(text):
            if "," in text or self.delimiter == ";":
                whole, part = re.split("[.,]", text)
                raise self.error(column, f"that can be read two ways, so write {whole}{part}, or else {text}0")
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        text = text.replace(",", ".")
        return Decimal(text) if _NUMBER.fullmatch(text) else None


class TraceTable:
    """The header is the first row that has two of the known columns. Raises InputError."""

    def __init__(self, path: Path, known: Collection[str], aliases: Mapping[str, str], text: str | None = None) -> None:
        self.path, self._known, self._aliases = path, known, aliases
        self._text = text_of(path) if text is None else text
        for delimiter in _DELIMITERS:
            with suppress(InputError):
                for line, cells in islice(self._records(delimiter), HEADER_WITHIN):
                    if len(set(columns := list(map(self._column, cells))).intersection(known)) > 1:
                        self._delimiter, self._header_line, self.columns = delimiter, line, columns
                        return
        raise InputError(f"{path}: no header was found; a row must name the columns, such as {', '.join(known)}")

    def require(self, *columns: str, why: str = "") -> None:
        for column in self.columns:
            if column in self._known and self.columns.count(column) > 1:
                raise InputError(f"{self.path}: line {self._header_line}: two columns are named {column}")
        if missing := [each for each in columns if each not in self.columns]:
            raise InputError(f"{self.path}: line {self._header_line}: no column is named {', '.join(missing)}{why}")

    def rows(self, most: int) -> Iterator[TraceRow]:
        """Empty rows, comments and repeats of the header are passed over."""
        count, width = 0, max(i for i, column in enumerate(self.columns) if column) + 1
        for line, cells in self._records(self._delimiter):
            if line <= self._header_line or (cells[0].startswith("#") and not any(cells[1:])):
                continue
            if self._column(cells[0]) == self.columns[0] and list(map(self._column, cells)) == self.columns:
                continue
            where, count = f"{self.path}: line {line}", count + 1
            if any(cells[width:]):
                raise InputError(f"{where}: it has more cells than the header; quote those with a {self._delimiter!r}")
            if count > most:
                raise InputError(f"{where}: there are more than {most:,} rows, which is the limit")
            yield TraceRow(where, dict(zip(self.columns, cells, strict=False)), self._delimiter)
        if not count:
            raise InputError(f"{self.path}: there is no row below the header")

    def _column(self, cell: str) -> str:
        name = "_".join(re.findall(r"[^\W_]+", cell.lower()))
        return self._aliases.get(name, name)

    def _records(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        # Only a quote that is left open draws the added blank line into a record.
        lines = [*io.StringIO(self._text, newline=None), "\n"]
        reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        try:
            for record in reader:
                if record and reader.line_num == len(lines):
                    raise InputError(f"{self.path}: line {line}: a quote is left open")
                if any(cells := [cell.strip() for cell in record]):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}: line {line}: {error}; is a quote left open?") from None


def text_of(path: Path) -> str:
    """Raises InputError."""
    try:
        with path.open("rb") as file:
            data = read_at_most(file, MAX_BYTES)
        if data.startswith(b"\x1f\x8b"):
            data = read_at_most(cast("BinaryIO", gzip.GzipFile(fileobj=io.BytesIO(data))), MAX_BYTES)
        if data.startswith(b"PK\x03\x04"):
            raise InputError("this is a workbook or an archive; save the sheet as CSV")
        # macOS saves an accent apart from its letter, and other systems as one character with it.
        return unicodedata.normalize("NFC", decode_text(data).removesuffix("\x1a"))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
