"""How the scheduler is doing, as the Overview page shows it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Health:
    """A snapshot of one worker. Each of `problems` is a whole sentence for an admin."""

    identity: str
    leading: bool
    sandbox: bool
    last_session_at: float | None
    last_session_seconds: float
    sessions: int
    binds_waiting: int
    problems: tuple[str, ...]
