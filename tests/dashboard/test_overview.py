import html
import json
import re
from datetime import UTC, datetime, timedelta

from controlplane.db.mirror.models import TrendSample
from dashboard.panels.trend import trend_chart
from scheduler.reasons.queue import QueueMissing
from tests.support.mirror import health_row, job_row, node_row


def test_each_total_links_to_its_rows(viewer):
    node_row("busy", allocated=8)
    node_row("idle", gpus=4)
    node_row("down", gpus=2, state="not-ready")
    job_row("waits", gpus=16)
    job_row("runs", state="running")

    tiles = re.findall(r'class="tile" href="(.*?)"><span>(.*?)</span><strong>(\d+)', viewer.get("/").text)

    assert {
        label: (int(total), [row.name for row in viewer.get(html.unescape(link)).context["page"]])
        for link, label, total in tiles
    } == {
        "GPUs allocated": (8, ["busy"]),
        "GPUs free": (4, ["idle"]),
        "GPUs unavailable": (2, ["down"]),
        "GPUs pending": (16, ["waits"]),
        "Jobs running": (1, ["runs"]),
        "Jobs waiting": (1, ["waits"]),
    }


def test_problems_come_first(viewer):
    health_row(problems=["The config was refused."])
    node_row("down", state="not-ready")
    job_row("lost", reasons=[QueueMissing("nowhere")])

    before_totals = viewer.get("/").text.partition("GPUs allocated")[0]

    for problem in ("The config was refused.", "1 node is not ready", "1 job can never run as written"):
        assert problem in before_totals


def test_a_missing_minute_is_a_gap_and_an_idle_one_is_zero():
    now = datetime(2030, 1, 1, tzinfo=UTC)
    samples = [TrendSample(at=now - timedelta(minutes=ago), gpus_allocated=gpus) for ago, gpus in [(7, 8), (5, 0)]]

    allocated = json.loads(trend_chart(samples, now))["series"][0]["values"]

    assert allocated[-6:] == [8, None, 0, None, None, None]


def test_an_empty_sandbox_offers_the_demo_rather_than_kubectl(admin):
    health_row(sandbox=True)
    page = admin.get("/").text
    assert "pumice up --demo" in page
    assert "kubectl" not in page


def test_rows_without_a_reason_or_a_model_link_to_just_their_own(viewer):
    job_row("fresh"), job_row("judged", reasons=[QueueMissing("lost")])
    node_row("bare", gpu_model=""), node_row("labelled", gpus_tainted=8), node_row("cpu-only", gpus=0, gpu_model="")

    page = viewer.get("/").text

    assert 'reason=-">Not judged yet' in page and 'model=-">Unlabelled' in page and "8 on tainted nodes" in page
    for path, name in {
        "/jobs/?reason=-": "fresh",
        "/nodes/?model=-": "bare",
        "/nodes/?gpus=tainted": "labelled",
    }.items():
        assert [row.name for row in viewer.get(path).context["page"]] == [name]


def test_idle_kept_room_says_for_whom_and_until_when(viewer, cast):
    node_row("half", allocated=4)
    node_row("full", allocated=8)
    start = datetime(2040, 3, 1, 14, 5, tzinfo=UTC)
    job_row("large", gpus=16, expected_start=start, forecast={"kept": {"half": 8000, "full": 8000}})
    job_row("behind", gpus=8, forecast={"kept": {"full": 8000}})

    notice = re.search(r'id="kept-room".*?</div>', viewer.get("/").text, re.S)[0]

    assert "4 free GPUs are kept for a waiting job" in notice
    assert re.search(r"4 for <a[^>]*>large</a>, until about Mar 1, 14:05 UTC", notice)
    outsiders = cast.browser("member").get("/").text
    assert "4 for another team" in outsiders and ">large<" not in outsiders


def test_the_waiting_jobs_can_be_listed_by_their_expected_starts(viewer):
    job_row("a-unknown")
    job_row("b-later", expected_start=datetime.now(UTC) + timedelta(days=3))
    job_row("c-sooner", expected_start=datetime.now(UTC) + timedelta(hours=5))

    page = viewer.get("/jobs/?state=waiting&sort=expected_start").text

    assert re.findall(r"In about \w+ \w+|Unknown", page) == ["In about 5 hours", "In about 3 days", "Unknown"]


def test_a_job_that_waits_again_is_as_old_as_its_present_wait(viewer):
    again = datetime.now(UTC) - timedelta(seconds=5)
    job_row("evicted", age=3600, waiting_since=again)

    assert [each.oldest for each, _ in viewer.get("/").context["demand"]] == [again]
