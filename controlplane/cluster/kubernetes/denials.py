"""Names each right that the cluster denies, once. Some callers drop a refusal, as they do an event's."""

import logging
import re
from functools import lru_cache

log = logging.getLogger(__name__)

_DENIED = re.compile(
    r'User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"'
    r'|user "[^"]*" .* is attempting to grant RBAC permissions not currently held'
)


def note_denial(message: str) -> None:
    """A 403 from a quota or from admission is no missing right, and is passed over."""
    if denied := _DENIED.search(message):
        _say(denied[0])


@lru_cache(maxsize=256)
def _say(denied: str) -> None:
    log.warning("A right is missing: %s", denied)
