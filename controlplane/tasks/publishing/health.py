"""The row in which a worker says that it is alive, and how it is doing."""

import time
from dataclasses import asdict
from datetime import UTC, datetime

from django.utils import timezone

from controlplane.db.mirror.models import SchedulerHealth
from controlplane.db.mirror.tables import storable_text
from controlplane.runtime.health import Health

INTERVAL_S = 3.0


class HealthWriter:
    def __init__(self, *, for_kueue: bool = False) -> None:
        self._for_kueue = for_kueue
        self._written_at: float | None = None

    def write(self, health: Health) -> bool:
        """Returns whether the row had gone, as when the database was emptied or replaced."""
        before = self._written_at
        if before is not None and time.monotonic() - before < INTERVAL_S:
            return False
        columns = asdict(health) | {"reported_at": timezone.now(), "for_kueue": self._for_kueue}
        del columns["plugins"]
        if health.last_session_at is not None:
            columns["last_session_at"] = datetime.fromtimestamp(health.last_session_at, UTC)
        columns["problems"] = [storable_text(problem) for problem in health.problems]
        _, created = SchedulerHealth.objects.update_or_create(identity=health.identity, defaults=columns)
        self._written_at = time.monotonic()
        return created and before is not None
