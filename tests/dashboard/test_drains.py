import re
import time

import pytest

from controlplane.db.mirror.models import Job
from controlplane.services import commands
from scheduler.manifests.kinds import POD_GROUP
from scheduler.manifests.names import DRAIN_COMMAND
from scheduler.plan.drains import victims_text
from scheduler.reasons.topology import HeroDrain
from tests.support.drains import choice, columns, hero_row, past_row, report, victim
from tests.support.mirror import health_row, job_row

RESTING = report("exhausted", attempts=3, choices=(choice("rack-b", victim("small")), choice("rack-a", victim("<b>"))))


@pytest.fixture(autouse=True)
def _no_scheduler(monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)


def evicting():
    return report("evicting", domain="rack-b", started_at=time.time(), deadline=time.time() + 1800, leaving=2)


def test_an_empty_page_says_what_a_hero_is(viewer):
    assert "pumice.dev/hero-enabled" in viewer.get("/drains/").text


@pytest.mark.parametrize("address", ["/drains/", "/jobs/default/big/"])
def test_progress_is_shown_and_only_an_admin_is_offered_to_cancel(admin, viewer, cluster, address):
    hero_row(cluster, "big", evicting())

    assert "2 pods leaving" in (page := viewer.get(address).text) and "Cancel drain" not in page
    assert "Cancel drain" in admin.get(address).text


def test_a_drain_under_way_names_its_victims_but_not_to_another_tenant(cast, viewer):
    ours = {"namespace": "vision", "tenant": "vision"}
    job_row("big", kind="PodGroup", group="big", **ours, **columns(evicting()))
    past_row("big", victim("small"), outcome="under-way", ended_at=None, **ours)

    assert 'Evicts 1 pod with 2 GPUs: <span class="muted">speech/small<' in viewer.get("/drains/").text
    assert 'Evicts 1 pod with 2 GPUs: <span class="muted">(in use)<' in cast.browser("member").get("/drains/").text


@pytest.mark.parametrize("address", ["/drains/", "/"])
def test_repeated_timeouts_are_flagged(viewer, cluster, address):
    hero_row(cluster, "big", RESTING)
    hero_row(cluster, "unlucky", report("cooling-off", attempts=1))

    page = viewer.get(address).text
    assert "3 drains for big failed" in page and "for unlucky failed" not in page


def test_where_only_kueues_worker_reports_pages_say_so_and_raise_no_alarm(viewer):
    assert "No scheduler has reported yet" in viewer.get("/drains/").text

    health_row("beside-kueue", for_kueue=True)
    page = viewer.get("/drains/").text
    assert "drains for Kueue" in page and "-silent" not in page

    health_row(age=120)
    page = viewer.get("/drains/").text
    assert "The scheduler has not reported for" in page and "drains for Kueue" not in page


@pytest.mark.parametrize(
    ("health", "words"),
    [({"age": 120}, "drains for Kueue has not reported for"), ({"problems": ["No Kueue."]}, "</strong> No Kueue.")],
)
def test_trouble_with_kueues_worker_is_shown_beside_a_healthy_scheduler(viewer, health, words):
    health_row()
    health_row("beside-kueue", for_kueue=True, **health)

    page = viewer.get("/drains/").text
    assert words in page and "scheduler-silent" not in page


def test_history_outlives_the_hero(viewer):
    past_row("big", victim("small"), outcome="timed-out")

    page = viewer.get("/drains/").text
    assert "Timed out" in page and "speech/small" in page


def test_a_drain_is_previewed_and_then_confirmed(admin, cluster):
    hero_row(cluster, "big", RESTING)
    start = "/drains/default/big/start/"

    preview = admin.get(f"{start}?domain=rack-a").text
    assert "Drain rack-a for big?" in preview and "&lt;b&gt;" in preview and "small" not in preview.split("<main")[1]
    assert "annotations" not in cluster.get(POD_GROUP, "default", "big")["metadata"]

    assert "has yet to act" in admin.post(start, hidden(preview), follow=True).text
    written = cluster.get(POD_GROUP, "default", "big")["metadata"]["annotations"]
    assert written == {DRAIN_COMMAND: f"start:rack-a:{victims_text(RESTING.choices[1])}"}


def hidden(page):
    return dict(re.findall(r'<input type="hidden" name="(uid|confirm|domain)" value="([^"]*)"', page))


@pytest.mark.parametrize(
    ("verb", "shown", "then", "asks"),
    [
        ("retry", report("cancelled", choices=(choice("rack-b"),)), RESTING, "evict 1 pod of speech/small"),
        ("retry", report("cancelled", choices=RESTING.choices[1:]), RESTING, "rack-b is drained now"),
        ("retry", report("cancelled"), RESTING, "rack-b is drained now"),
        ("start", report("planned", choices=(choice("rack-b", victim("gone")),)), RESTING, "speech/small"),
        ("cancel", report("evicting", domain="rack-a", started_at=5), evicting(), "Cancel the drain of rack-b?"),
        ("cancel", report("evicting", domain="rack-b", started_at=5), evicting(), "That drain has ended"),
    ],
)
def test_a_plan_that_has_changed_is_asked_about_again(admin, cluster, verb, shown, then, asks):
    hero_row(cluster, "big", shown)
    address = f"/drains/default/big/{verb}/"
    first = admin.get(address).text
    Job.objects.update(**columns(then))

    again = admin.post(address, hidden(first)).text

    assert asks in again and "Nothing was done" in again
    assert "annotations" not in cluster.get(POD_GROUP, "default", "big")["metadata"]
    assert admin.post(address, hidden(again)).status_code == 302
    assert cluster.get(POD_GROUP, "default", "big")["metadata"]["annotations"][DRAIN_COMMAND].startswith(
        f"{verb}:rack-b"
    )


def test_every_victim_can_be_reached(viewer, cluster):
    hero_row(cluster, "big", report("planned", choices=(choice("rack", *(victim(f"now{i}") for i in range(6))),)))
    past_row("big", *(victim(f"then{i}") for i in range(9)))

    page = viewer.get("/drains/").text
    assert "and 2 more</summary>speech/now4, speech/now5" in page and "speech/then8" in page


def test_a_pod_that_does_not_stop_is_named_but_not_to_another_tenant(cast, viewer):
    reason = HeroDrain("exhausted", "", RESTING.note, "speech/slow-0", 1)
    job_row("big", namespace="vision", tenant="vision", reasons=[reason], **columns(RESTING))

    assert "Pod speech/slow-0 has been told to stop" in viewer.get("/drains/").text
    assert "Pod (in use) has been told to stop" in cast.browser("member").get("/drains/").text


@pytest.mark.parametrize(
    ("address", "says"),
    [("big/start/?domain=gone", "no candidate now"), ("big/cancel/", "nothing to cancel"), ("x/retry/", "No hero x")],
)
def test_a_link_that_has_gone_stale_says_so(admin, cluster, address, says):
    hero_row(cluster, "big", RESTING)
    assert says in admin.get(f"/drains/default/{address}", follow=True).text
