"""Warning events that a retry does not repeat."""

from controlplane.controllers.writer import Writer
from scheduler.manifests.meta import Manifest


class Complaints:
    """Remembers the last warning for each key being reconciled."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._last: dict[str, tuple[str, str]] = {}

    def make(self, key: str, about: Manifest, reason: str, message: str) -> None:
        if self._last.get(key) != (about.metadata.uid, message):
            self._last[key] = about.metadata.uid, message
            self._writer.event(about, "Warning", reason, message)

    def forget(self, key: str) -> None:
        self._last.pop(key, None)
