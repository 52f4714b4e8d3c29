"""Warnings about misspelt fields in manifests that come from files."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from controlplane.admission.unknown_fields import unknown_by_model, unknown_by_schema, unknown_fields
from controlplane.cluster.crds.schema import schema_of
from scheduler.manifests import kinds
from scheduler.manifests.meta import Json, ManifestError

log = logging.getLogger(__name__)

MAX_WARNINGS = 10
#: Beyond this many objects of a kind a program wrote them, and they are spelt alike.
MAX_PROOFREAD = 1000


class Proofreader:
    """Warns of the fields that a cluster would drop, and that the simulation therefore ignores."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        self._left = MAX_WARNINGS

    def check(self, kind: kinds.Kind, document: Json, where: str) -> None:
        metadata = document.get("metadata")
        # An API server has checked what it stored, and may know fields that the client's models do not.
        if not self._left or (isinstance(metadata, dict) and metadata.get("resourceVersion")):
            return
        self._seen[kind.name] += 1
        if self._seen[kind.name] > MAX_PROOFREAD:
            return
        # A key that is not text is refused when the object is read, and the client has no model of some kinds.
        with suppress(TypeError, AttributeError):
            for problem in islice(_unknown_fields(kind, document), self._left):
                self._left -= 1
                text = f"{where}: {problem}"
                log.warning("Warning: %s", "".join(each if each.isprintable() else "?" for each in text))


def _unknown_fields(kind: kinds.Kind, document: Json) -> Iterator[ManifestError]:
    if kind is kinds.JOB:
        return unknown_fields(document)
    if kind.group.endswith("volcano.sh"):
        return unknown_by_schema(document, schema_of(kind.struct), "")
    return unknown_by_model(document, f"V1{kind.name}", "")
