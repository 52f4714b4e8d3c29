"""A container's output as a page can show it."""

import re

#: Colours and cursor moves, and what a progress bar has written over.
_FOR_TERMINALS = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]|^.*\r(?=.)|[\x00-\x08\x0b-\x1f\x7f]", re.MULTILINE)


def readable(text: str) -> str:
    return _FOR_TERMINALS.sub("", text)
