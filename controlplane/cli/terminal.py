"""Text for a terminal."""

import textwrap

WIDTH = 100


def printable(text: str) -> str:
    """Keeps a manifest's control characters from the terminal."""
    return "".join(each if each.isprintable() else "?" for each in text)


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
