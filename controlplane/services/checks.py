"""Checks on typed text and names. Services gather what they raise, so that one try shows all that is to mend."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError

MAX_NAMES = 100
LABEL_RULE = "Use at most 63 lower-case letters, digits and '-', starting and ending with a letter or digit."
NAME_RULE = "Use at most 253 lower-case letters, digits, '-' and '.', starting and ending with a letter or digit."

_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


class Problems:
    """Raises, as its block ends, one ValidationError with all that the blocks of its `field` raised."""

    def __init__(self) -> None:
        self._by_field: dict[str, list[str]] = {}

    def __enter__(self) -> "Problems":
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        if self._by_field and not raised:
            raise ValidationError(self._by_field)

    @contextmanager
    def field(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            self._by_field.setdefault(name, []).extend(error.messages)


def checked_text(text: str, most: int, *, required: bool = False) -> str:
    text = text.strip()
    if required and not text:
        raise ValidationError("This field is required.")
    if len(text) > most:
        raise ValidationError(f"Use at most {most} characters; this has {len(text)}.")
    if _UNSTORABLE.search(text):
        raise ValidationError("It holds a control character. Remove that.")
    return text


def checked_choice(value: str, choices: list[str]) -> str:
    if value not in choices:
        raise ValidationError(f"Choose {' or '.join(choices)}.")
    return value


def checked_names(names: Iterable[str], is_valid: Callable[[str], object], rule: str) -> list[str]:
    """Sorted, and each once."""
    found = sorted({name.strip() for name in names} - {""})
    if len(found) > MAX_NAMES:
        raise ValidationError(f"Give at most {MAX_NAMES} names.")
    if wrong := [f"{name[:80]!r} is not allowed. {rule}" for name in found if not is_valid(name)]:
        raise ValidationError(wrong)
    return found
