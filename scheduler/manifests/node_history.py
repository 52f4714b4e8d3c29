"""What has gone wrong on a node. It is kept in an annotation of the node, oldest first."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

import msgspec

from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import NODE_HISTORY

MOST_ENTRIES, MOST_TEXT = 20, 300
#: How many different jobs in a row a node may fail before it is quarantined.
STRIKES = 3
#: The value of the taint where Pumice has set it by itself.
AUTOMATIC = "automatic"


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    #: In Unix seconds.
    at: int
    #: "recovered" is a pod that started after failures.
    what: Literal["failed", "recovered", "quarantined", "released"]
    #: `namespace/name`, for a failure.
    job: str = ""
    detail: str = ""


def history_of(meta: ObjectMeta) -> list[Entry]:
    """One that cannot be read counts as empty."""
    try:
        return msgspec.json.decode(meta.annotations.get(NODE_HISTORY, "[]"), type=list[Entry])
    except msgspec.DecodeError:
        return []


def history_text(history: Sequence[Entry]) -> str:
    return msgspec.json.encode(history[-MOST_ENTRIES:]).decode()


def strikes(history: Sequence[Entry]) -> list[Entry]:
    """The failures since anything else happened, the latest first. A job has at most one."""
    return list(takewhile(lambda each: each.what == "failed", reversed(history)))
