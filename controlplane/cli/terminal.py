"""Text for a terminal."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence

WIDTH = 100

#: Colours, moves of the cursor and window titles.
_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Keeps a manifest's control characters from the terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


def harmless(output: str) -> str:
    """A program's output with its lines and tabs, and nothing else that a terminal would obey."""
    return _CONTROL.sub("?", re.sub(r"\r\n?", "\n", _SEQUENCE.sub("", output)))


def text_width() -> int:
    return max(40, min(WIDTH, shutil.get_terminal_size((WIDTH, 0)).columns))


def paragraph(text: str, lead: str = "", width: int = WIDTH) -> str:
    """`lead` starts the first line, and the others are indented as far. Names are never split."""
    return textwrap.fill(
        printable(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[str]], width: int | None = None) -> Iterator[str]:
    """Only the last column is cut to fit `width`, so that names can be copied."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
    room = max(24, width - sum(widths) - 2 * len(widths)) if width else None
    for *others, last in cells:
        shown = last[: room - 3] + "..." if room and len(last) > room else last
        yield "  ".join([*map(str.ljust, others, widths), shown]).rstrip()


def span(seconds: float) -> str:
    whole = max(0, round(seconds))
    if whole < 90:
        return f"{whole} s"
    if (minutes := round(whole / 60)) < 90:
        return f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60} min" if minutes < 48 * 60 else f"{round(minutes / 1440)} days"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
