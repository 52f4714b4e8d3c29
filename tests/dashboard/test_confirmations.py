"""Closing nodes, by a Reservation or by hand, evicts or strands only what an admin has seen and accepted."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from controlplane.db.mirror.models import Reservation
from controlplane.services import commands
from scheduler.manifests.kinds import NODE
from tests.support.builders import gang, node, queue
from tests.support.explained import create, publish
from tests.support.rest import Rest

START = datetime.now(UTC) + timedelta(days=1)
TIMES = {"start": f"{START:%Y-%m-%dT%H:%M}", "end": f"{START + timedelta(hours=2):%Y-%m-%dT%H:%M}"}


@pytest.fixture
def busy(cluster, monkeypatch):
    """`train` has half of the only node, and `next` waits for all of it."""
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    create(cluster, node("n"), queue("root"), queue("default"), gang("train", gpus=4, on=["n"]), gang("next", gpus=8))
    publish(cluster)


def confirmation(page):
    return {"confirm": re.search(r'name="confirm"[^>]* value="(\w+)"', page)[1]}


def test_an_evicting_reservation_is_confirmed_by_rest_and_again_if_more_would_go(cast, cluster, busy):
    api, body = Rest(cast.api("admin")), TIMES | {"name": "fix", "nodes": ["n"], "evict": True}

    shown = api.post("reservations/", body, 409)["preview"]
    assert [each["name"] for each in shown["effects"]["evicts"]] == ["train"]
    create(cluster, gang("late", gpus=1, on=["n"]))
    publish(cluster)
    again = api.post(f"reservations/?confirm={shown['confirm']}", body, 409)

    assert "no longer the one" in again["detail"] and not Reservation.objects.exists()
    api.post(f"reservations/?confirm={again['preview']['confirm']}", body, 201)


def test_a_gang_is_shown_with_all_that_it_would_lose(cast, cluster, busy):
    create(cluster, node("a"), node("b"), gang("wide", 2, gpus=8, on=["a", "b"]))
    publish(cluster)

    shown = Rest(cast.api("admin")).post("reservations/", TIMES | {"name": "fix", "nodes": ["a"], "evict": True}, 409)

    assert [(each["pods"], each["gpus"]) for each in shown["preview"]["effects"]["evicts"]] == [(2, 16)]


def test_an_edit_that_makes_a_reservation_evict_is_confirmed(cast, busy):
    api = Rest(cast.api("admin"))
    api.post("reservations/", TIMES | {"name": "fix", "nodes": ["n"]}, 201)

    shown = api.patch("reservations/fix/", {"evict": True}, 409)["preview"]

    assert api.patch(f"reservations/fix/?confirm={shown['confirm']}", {"evict": True})["evict"]


@pytest.mark.parametrize("address", ["/timetable/reserve/", "/admin/mirror/reservation/add/"])
def test_an_evicting_reservation_is_confirmed_by_form(admin, busy, address):
    form = TIMES | {"name": "fix", "nodes": "n", "way": "nodes", "evict": "on"}

    page = admin.post(address, form).text
    assert "would evict pods of 1 job" in page and "train" in page and not Reservation.objects.exists()

    admin.post(address, form | confirmation(page))
    assert Reservation.objects.get().evict


@pytest.mark.parametrize("verb", ["cordon", "quarantine"])
def test_closing_the_last_node_that_a_job_fits_is_confirmed(cast, admin, cluster, busy, verb):
    before = cluster.get(NODE, "", "n")

    assert Rest(cast.api("admin")).post(f"nodes/n/{verb}/", status=409)["code"] == "unconfirmed"
    page = admin.post(f"/nodes/n/{verb}/").text
    assert "could never run" in page and "next" in page and cluster.get(NODE, "", "n") == before

    admin.post(f"/nodes/n/{verb}/", confirmation(page))
    assert cluster.get(NODE, "", "n")["spec"] != before["spec"]


def test_closing_a_node_that_can_be_spared_asks_nothing(admin, cluster, busy):
    create(cluster, node("spare"))
    publish(cluster)

    assert admin.post("/nodes/n/cordon/").status_code == 302
    assert cluster.get(NODE, "", "n")["spec"]["unschedulable"]
