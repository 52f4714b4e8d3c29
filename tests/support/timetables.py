"""Timetables that tests write themselves, in place of the engine's."""

import re
import time
from html import unescape

from controlplane.answers.desk import desk
from controlplane.answers.questions import TimetableQuestion
from scheduler.plan.timetable import Stay, Timetable
from tests.support.builders import gang, node, queue
from tests.support.explained import create, publish
from tests.support.mirrored_racks import two_racks

HOUR = 3600
#: A whole hour, which is the left edge of a view of 6 hours.
NOW = time.time() // HOUR * HOUR


def stay(job, nodes, start=-1, end=None, *, standing="running", basis=None, deadline=None):
    """Times are in hours from now, and `nodes` has whole GPUs."""
    basis = basis or ("none" if end is None else "limit")
    hours = start, end, end if basis == "limit" else deadline
    start, end, deadline = (None if each is None else NOW + each * HOUR for each in hours)
    taken = {name: round(gpus * 1000) for name, gpus in nodes.items()}
    return Stay(job, job, job.partition("/")[0], standing, start, end, basis, deadline, taken)


def answer_with(monkeypatch, *stays):
    def ask(question):
        assert isinstance(question, TimetableQuestion)
        return Timetable(NOW, stays), NOW

    monkeypatch.setattr(desk, "elsewhere", ask)


def two_racks_over_time(monkeypatch):
    """`train` ends at its limit, which frees the rack that is kept for `big`. `listen` has no known end."""
    two_racks()
    answer_with(
        monkeypatch,
        stay("vision/train", {"a1": 8, "b1": 2}, end=2),
        stay("speech/listen", {"b1": 4, "stray": 1}),
        stay("vision/big", {"a1": 8, "a2": 8}, 2, 5, standing="kept", basis="declared", deadline=8),
    )


def two_tenants_at_work(cast, cluster):
    """In the cluster itself: vision's `train` fills n-1, and speech's `listen` n-2. Neither has a limit."""
    create(cluster, node("n-1"), node("n-2"), queue("root"), queue("default"))
    cast.onboard()
    for name, tenant, host in (("train", "vision", "n-1"), ("listen", "speech", "n-2")):
        create(cluster, gang(name, gpus=8, on=[host], namespace=tenant, queue=tenant))
    publish(cluster)


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", "", html)).split())
