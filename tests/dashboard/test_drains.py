import time

import pytest

from controlplane.services import commands
from scheduler.manifests.kinds import POD_GROUP
from scheduler.manifests.names import DRAIN_COMMAND
from tests.support.drains import choice, columns, hero_row, past_row, report, victim
from tests.support.mirror import job_row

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
    assert "3 drains for big timed out" in page and "for unlucky timed out" not in page


def test_history_outlives_the_hero(viewer):
    past_row("big", victim("small"), outcome="timed-out")

    page = viewer.get("/drains/").text
    assert "Timed out" in page and "speech/small" in page


def test_a_drain_is_previewed_and_then_confirmed(admin, cluster):
    hero, start = hero_row(cluster, "big", RESTING), "/drains/default/big/start/"

    preview = admin.get(f"{start}?domain=rack-a").text
    assert "Drain rack-a for big?" in preview and "&lt;b&gt;" in preview and "small" not in preview.split("<main")[1]
    assert "annotations" not in cluster.get(POD_GROUP, "default", "big")["metadata"]

    assert "has yet to act" in admin.post(start, {"domain": "rack-a", "uid": hero.uid}, follow=True).text
    assert cluster.get(POD_GROUP, "default", "big")["metadata"]["annotations"] == {DRAIN_COMMAND: "start:rack-a"}


@pytest.mark.parametrize(
    ("address", "says"),
    [("big/start/?domain=gone", "no candidate now"), ("big/cancel/", "nothing to cancel"), ("x/retry/", "No hero x")],
)
def test_a_link_that_has_gone_stale_says_so(admin, cluster, address, says):
    hero_row(cluster, "big", RESTING)
    assert says in admin.get(f"/drains/default/{address}", follow=True).text
