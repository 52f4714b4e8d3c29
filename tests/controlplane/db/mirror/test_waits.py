from datetime import UTC, datetime, timedelta

import pytest

from controlplane.db.mirror.models import JobState
from controlplane.db.mirror.timeline import TIMELINE_LENGTH, timeline
from controlplane.db.mirror.waits import UNEXPLAINED, seconds_waited, waits

CREATED = datetime(2026, 1, 1, tzinfo=UTC)
STATES = ("running", "suspended", "succeeded")


def at(seconds):
    return CREATED + timedelta(seconds=seconds)


def lived(*sightings, started=None):
    """The row after each `(second, state or the title of a reason)`."""
    past = {}
    for second, seen in sightings:
        state, title = (seen, "") if seen in STATES else ("waiting", seen)
        row = {"state": JobState(state), "reason_title": title, "reason_code": title, "reasons": [], "retries": 0}
        row |= {"created_at": CREATED, "ended_at": at(second) if state == "succeeded" else None}
        row["started_at"] = at(started) if started is not None and started <= second else None
        past = row | {"waits": waits(row, past, at(second)), "timeline": timeline(row, past, at(second))}
    return past


@pytest.mark.parametrize(
    ("sightings", "started", "seconds"),
    [
        pytest.param([(1, ""), (2, "Quota")], None, {"Quota": 100}, id="the first reason counts from creation"),
        pytest.param([(0, "Quota"), (30, "Room"), (52, "running")], 50, {"Quota": 30, "Room": 20}, id="starts"),
        pytest.param([(0, "Room"), (9, "running"), (80, "Room")], 9, {"Room": 29}, id="evicted"),
        pytest.param([(0, "Room"), (10, "suspended"), (70, "Room")], None, {"Suspended": 60, "Room": 40}, id="paused"),
        pytest.param([(60, "succeeded")], 5, {UNEXPLAINED: 5}, id="first seen after its end"),
        pytest.param([(60, "Room")], 5, {"Room": 40, UNEXPLAINED: 5}, id="first seen after an eviction"),
    ],
)
def test_each_reason_gets_its_time(sightings, started, seconds):
    assert seconds_waited(lived(*sightings, started=started)["waits"], at(100)) == seconds


def test_the_sums_outlast_the_timeline():
    flips = [(turn + offset, title) for turn in range(100) for offset, title in ((0, "Quota"), (0.25, "Room"))]
    row = lived((0, "running"), *flips, started=0)

    assert seconds_waited(row["waits"], at(100)) == {"Room": 75, "Quota": 25, UNEXPLAINED: 0}
    assert [entry["state"] for entry in row["timeline"]] == ["waiting"] * TIMELINE_LENGTH


@pytest.mark.parametrize(("seen", "started"), [("Room", None), ("running", 1), ("suspended", None), ("", None)])
def test_time_alone_changes_no_row(seen, started):
    assert lived((5, seen), started=started) == lived((5, seen), (50, seen), started=started)
