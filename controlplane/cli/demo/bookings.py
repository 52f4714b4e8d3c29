"""The demo's two Reservations: a booking for one team, and a rack's maintenance."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from controlplane.cli.demo.estate import A100, BIOLOGY, H100
from scheduler.manifests import names
from scheduler.manifests.kinds import RESERVATION, Kind
from scheduler.manifests.meta import Json


def bookings(now: datetime) -> Iterator[tuple[Kind, Json]]:
    """Their lead times are short, since few of the demo's jobs have a limit."""
    hour = now.replace(minute=0, second=0, microsecond=0)

    def between(start: int, end: int) -> Json:
        times = {name: (hour + timedelta(hours=hours)).isoformat() for name, hours in (("start", start), ("end", end))}
        return times | {"leadTime": "15m"}

    screen = {"nodeSelector": {"matchLabels": {names.GPU_MODEL: H100.product}}, "count": 2, "queues": [BIOLOGY.name]}
    yield RESERVATION, {"metadata": {"name": "protein-screen"}, "spec": screen | between(2, 5)}
    firmware = {"hyperNode": A100.rack_of(A100.nodes - 1), "evict": True}
    yield RESERVATION, {"metadata": {"name": "firmware"}, "spec": firmware | between(3, 4)}
