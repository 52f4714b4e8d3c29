"""A hero's drain record. The annotations of its PodGroup are the only place where it is kept."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from scheduler.manifests.annotations import count_in
from scheduler.manifests.names import DRAIN_COMMAND, DRAIN_PREFIX

_DOMAIN, _STARTED, _ATTEMPTS, _COOL_OFF, _CANCELLED, _VICTIMS = (
    DRAIN_PREFIX + name for name in ("domain", "started", "attempts", "cool-off-until", "cancelled", "victims")
)


class DrainRecord(NamedTuple):
    """Times are whole Unix seconds, or 0."""

    #: Set while a drain is under way.
    domain: str = ""
    started: int = 0
    #: How many have failed: timed out, or lost their quota or their domain.
    attempts: int = 0
    cool_off_until: int = 0
    #: Whether an admin has stopped it, so that only an admin starts it again.
    cancelled: bool = False
    #: What an admin has asked for, until it is done.
    command: str = ""
    #: Whom the admin who started it agreed to evict, as `victims_text`. "" leaves that to the scheduler.
    victims: str = ""

    @classmethod
    def read(cls, annotations: Mapping[str, str]) -> "DrainRecord":
        """A garbled value counts as absent, so a drain without a start has timed out."""
        return cls(
            annotations.get(_DOMAIN, ""),
            _seconds(annotations.get(_STARTED, "")),
            count_in(annotations.get(_ATTEMPTS, "")) or 0,
            _seconds(annotations.get(_COOL_OFF, "")),
            annotations.get(_CANCELLED) == "true",
            annotations.get(DRAIN_COMMAND, ""),
            annotations.get(_VICTIMS, ""),
        )

    def patch(self, old: "DrainRecord") -> tuple[tuple[str, str | None], ...]:
        """Leaves alone a command that may have come since `old` was read."""
        values = {
            _DOMAIN: self.domain,
            _STARTED: self.started and moment(self.started),
            _ATTEMPTS: self.attempts and str(self.attempts),
            _COOL_OFF: self.cool_off_until and moment(self.cool_off_until),
            _CANCELLED: self.cancelled and "true",
            _VICTIMS: self.victims,
        }
        written = tuple((key, str(value) if value else None) for key, value in values.items())
        return (*written, (DRAIN_COMMAND, None)) if old.command else written


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _seconds(text: str) -> int:
    try:
        parsed = datetime.fromisoformat(text) if text else None
    except ValueError:
        return 0
    return int(parsed.timestamp()) if parsed and parsed.tzinfo and 1970 < parsed.year < 9000 else 0
