"""CEL expressions over one job, which is `self`. Importing the library is slow, so import this only when needed."""

import celpy
from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.celparser import CELParseError

from scheduler.job_queueing.job_kinds import counted
from scheduler.manifests.meta import Json, ManifestError

MAX_LENGTH = 4096


class JobExpression:
    def __init__(self, text: str, field: str) -> None:
        """Raises ManifestError."""
        if len(text) > MAX_LENGTH:
            raise ManifestError(field, f"it is longer than {MAX_LENGTH} characters")
        environment = celpy.Environment()
        try:
            tree = environment.compile(text)
        except CELParseError as error:
            raise ManifestError(field, f"{text[:64]!r} is not CEL; see column {error.column}") from None
        # Such a name would fail on every job, and a test that fails is silently false.
        names = {str(node.children[0]) for node in tree.iter_subtrees() if node.data == "ident"}
        if names and "self" not in names:
            raise ManifestError(field, f"{text[:64]!r} does not read the job; start a field's path with `self.`")
        self._text, self._program = text, environment.program(tree)

    def test(self, job: Json) -> bool:
        value = self._value(job)
        return isinstance(value, bool | celtypes.BoolType) and bool(value)

    def count(self, job: Json) -> int:
        """Raises ManifestError."""
        value = self._value(job)
        if not isinstance(value, int) or isinstance(value, bool | celtypes.BoolType):
            raise ManifestError(self._text, "it gives no whole number of pods")
        return counted(int(value), self._text)

    def _value(self, job: Json) -> object:
        try:
            return self._program.evaluate({"self": json_to_cel(job)})
        except Exception:  # Beside its own errors, the library lets Python's through for values of the wrong type.
            return None
