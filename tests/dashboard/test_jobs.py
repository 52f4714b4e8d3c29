import re
from datetime import timedelta

import pytest
from django.utils.html import strip_tags

from dashboard.pages import PAGE_SIZE
from dashboard.panels.why import stage_track
from dashboard.templatetags.pumice import job_url, span
from scheduler.manifests.names import GPU
from scheduler.reasons.causes import Cause, CauseCode, NodeCount
from scheduler.reasons.gang import TooFewPods
from scheduler.reasons.nodes import NodesUnfit
from scheduler.reasons.queue import QueueLimit, Shortfall
from tests.support.mirror import job_row

FULL = QueueLimit((Shortfall(GPU, needs=16, limit=64, allocated=48, inqueue=8),), "research")
TOO_BIG = QueueLimit((Shortfall(GPU, needs=128, limit=64, allocated=0),), "research")
SCATTERED = NodesUnfit(4, 1, {GPU: 8}, 12, (NodeCount(Cause(CauseCode.INSUFFICIENT, "GPUs"), 11),))


def words(response):
    return " ".join(strip_tags(re.sub(r"<(dd|td|dt)", r" <\1", response.text)).split())


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("", ["runs", "huge", "full"]),
        ("sort=-gpus", ["huge", "full", "runs"]),
        ("state=waiting&sort=-wait", ["full", "huge"]),
        ("state=stuck", ["huge"]),
        ("reason=QueueLimit&q=FUL", ["full"]),
        ("namespace=other&queue=default", ["runs"]),
        ("state=nonsense", []),
    ],
)
def test_filters_and_sorting(viewer, query, names):
    job_row("full", age=90, gpus=16, reasons=[FULL])
    job_row("huge", age=60, gpus=128, reasons=[TOO_BIG])
    job_row("runs", age=30, state="running", namespace="other")

    assert [job.name for job in viewer.get(f"/jobs/?{query}").context["page"]] == names


def test_paging_keeps_the_filters(viewer):
    for number in range(PAGE_SIZE + 1):
        job_row(f"job-{number}")
    assert 'href="?q=job&amp;page=2"' in viewer.get("/jobs/?q=job").text
    assert len(viewer.get("/jobs/?q=job&page=2").context["page"]) == 1


@pytest.mark.parametrize(
    ("reason", "phrases"),
    [
        (FULL, ["Waits for room", "Limit 64 Allocated 48 Inqueue 8 Left 8 Job needs 16 Short by 8"]),
        (TOO_BIG, ["Can never run as written", "Left 64 Job needs 128 Short by 64"]),
        (SCATTERED, ["Waits for room", "Pods needed 4 Have room 1 Without a node 3", "11 with insufficient GPUs"]),
    ],
)
def test_why_pending_shows_the_arithmetic(viewer, reason, phrases):
    page = words(viewer.get(job_url(job_row("train", reasons=[reason]))))
    assert [phrase for phrase in phrases if phrase not in page] == []


def test_a_reason_of_an_unknown_type_shows_by_its_wording(viewer):
    job = job_row("train")
    wording = {"title": "No rack has room", "message": "It needs one rack.", "details": {"shortfalls": 3}}
    job.reasons = [FULL.as_data() | {"code": "New", "stage": "topology"} | wording]
    job.save()

    assert "TopologyWaiting No rack has room It needs one rack." in words(viewer.get(job_url(job)))


@pytest.mark.parametrize(
    ("reason", "admitted", "states"),
    [
        (FULL, False, ["Passed", "Waiting", "Not yet", "Not yet"]),
        (TOO_BIG, False, ["Passed", "Blocked", "Not yet", "Not yet"]),
        (TooFewPods(1, 2), False, ["Passed", "Not yet", "Waiting", "Not yet"]),
        (TooFewPods(1, 2), True, ["Passed", "Passed", "Waiting", "Not yet"]),
        (SCATTERED, False, ["Passed", "Passed", "Passed", "Waiting"]),
    ],
)
def test_the_track_marks_the_blocking_stage(reason, admitted, states):
    assert [step.state for step in stage_track([reason.as_data()], admitted=admitted)] == states


@pytest.mark.parametrize("name", ["train", "a/b?c\n"])
def test_every_pod_group_has_a_page_of_its_own(viewer, name):
    job_row("train")
    group = job_row(name, kind="PodGroup")
    assert viewer.get(job_url(group)).context["job"] == group


def test_a_job_that_is_gone_says_so_on_an_open_page_too(viewer):
    poll = viewer.get("/jobs/team/gone/", headers={"HX-Request": "true", "HX-Request-Type": "partial"})
    assert (viewer.get("/jobs/team/gone/").status_code, poll.status_code) == (404, 200)
    assert "No such job" in poll.text


@pytest.mark.parametrize(("seconds", "text"), [(-5, "0s"), (59, "59s"), (60, "1m 0s"), (3720, "1h 2m"), (9e4, "1d 1h")])
def test_durations(seconds, text):
    assert span(timedelta(seconds=seconds)) == text
