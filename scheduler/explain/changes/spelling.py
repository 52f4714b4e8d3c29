"""The name that was probably meant."""

import difflib
from collections.abc import Iterable

MAX_COMPARED = 2000


def closest(written: str, known: Iterable[str]) -> list[str]:
    """Up to two, the likeliest first: by case and punctuation, then as part of a longer name, then by likeness."""
    options = sorted(known)[:MAX_COMPARED]
    bare = _bare(written)
    same = [each for each in options if _bare(each) == bare]
    longer = sorted((each for each in options if len(bare) > 1 and bare in _bare(each)), key=len)
    lowered = {each.lower(): each for each in options}
    alike = [lowered[each] for each in difflib.get_close_matches(written.lower()[:100], lowered, n=2, cutoff=0.6)]
    return list(dict.fromkeys(each for each in (*same, *longer, *alike) if each != written))[:2]


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
