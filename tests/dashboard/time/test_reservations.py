"""Reservations' pages, on a sandbox whose two nodes each run one tenant's job."""

import re
from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from controlplane.db.mirror.models import Reservation
from controlplane.db.tenants.models import ReservationRequest
from dashboard.forms.reservations import NodesField, SelectorField
from scheduler.manifests.kinds import RESERVATION
from tests.support.timetables import two_tenants_at_work, words


@pytest.fixture(autouse=True)
def work(cast, cluster):
    two_tenants_at_work(cast, cluster)


def hours(count):
    return f"{timezone.now() + timedelta(hours=count):%Y-%m-%dT%H:%M}"


def booking(**fields):
    return {"name": "upkeep", "way": "nodes", "nodes": "n-[1-2]", "start": hours(2), "end": hours(4)} | fields


def said(response):
    assert response.status_code == 200
    return words(response.content.decode())


def seen_by_the_scheduler(*jobs):
    in_the_way = [
        {"namespace": space, "name": name, "group": name, "queue": space, "pods": 1, "thousandths": 8000}
        for space, name in jobs
    ]
    Reservation.objects.update(nodes=["n-1", "n-2"], jobs_in_the_way=in_the_way)


@pytest.mark.parametrize(("query", "button"), [("?what-if", {}), ("", {"preview": ""})])
def test_a_preview_names_who_is_in_the_way_and_makes_nothing(admin, query, button):
    text = said(admin.post(f"/timetable/reserve/{query}", booking(name="", queues="vision", **button)))

    assert re.search(r"1 job is in its way\. .*listenspeech8", text)
    assert "2 nodes with 16 GPUs, for 2h 0m" in text
    assert not Reservation.objects.exists()


def accepting(response):
    return {"confirm": response.context["form"].unconfirmed.preview.confirmation}


def test_an_admin_makes_edits_and_deletes_one(admin, cluster):
    assert admin.post("/timetable/reserve/", booking(hyper_node="left-over")).url == "/reservations/upkeep/"
    spec = cluster.get(RESERVATION, "", "upkeep")["spec"]
    assert (spec["nodes"], spec.get("hyperNode")) == (["n-1", "n-2"], None)
    cluster.patch(RESERVATION, "", "upkeep", {"spec": {"end": spec["end"].replace(":00Z", ":30Z")}})

    form = admin.get("/reservations/upkeep/edit/").context["form"]
    edit = booking(way="all", count=1, evict="on", start=form["start"].value(), end=form["end"].value())
    stale = admin.post("/reservations/upkeep/edit/", edit | {"seen_version": form["seen_version"].value()})
    assert "Someone changed this reservation" in said(stale)
    edit["seen_version"] = stale.context["form"]["seen_version"].value()
    admin.post("/reservations/upkeep/edit/", edit | accepting(admin.post("/reservations/upkeep/edit/", edit)))
    spec = cluster.get(RESERVATION, "", "upkeep")["spec"]
    assert (spec["nodeSelector"], spec["count"], spec["evict"], spec["end"][-4:]) == ({}, 1, True, ":30Z")
    assert admin.get("/reservations/upkeep/edit/").context["form"]["way"].value() == "all"
    assert "1 node of all nodes" in said(admin.get("/reservations/upkeep/"))

    assert admin.post("/reservations/upkeep/delete/").url == "/reservations/"
    assert "No nodes are reserved" in said(admin.get("/reservations/"))


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        ({"end": hours(1)}, "end", "is not after the start"),
        ({"nodes": "n-9"}, "nodes", "no node named n-9"),
        ({"nodes": ""}, "nodes", "say which nodes"),
        ({"way": "node_selector", "node_selector": "a=b"}, "node_selector", "matches no node"),
        ({"lead_time": "soon"}, "lead_time", "soon"),
        ({"queues": "nobody"}, "queues", "no queue named nobody"),
    ],
)
def test_a_refusal_is_beside_its_field_and_in_the_preview(admin, fields, field, message):
    assert message in admin.post("/timetable/reserve/", booking(**fields)).context["form"].errors[field][0].lower()
    assert message in said(admin.post("/timetable/reserve/?what-if", booking(**fields))).lower()


def test_each_is_warned_of_the_jobs_in_a_near_windows_way_that_they_may_see(cast, admin):
    admin.post("/timetable/reserve/", booking())
    seen_by_the_scheduler(("vision", "train"), ("speech", "listen"))
    member = cast.browser("member")

    assert re.search(
        "2 jobs are in the way of maintenance upkeep, which starts in 1h.*train, listen", said(admin.get("/"))
    )
    for path in ("/", "/tenants/vision/"):
        assert "1 of your jobs is in the way of maintenance upkeep" in said(member.get(path))
    detail = said(member.get("/reservations/upkeep/"))
    assert "1 of other tenants is in its way" in detail
    assert not re.search("speech|listen", detail)
    Reservation.objects.update(start=timezone.now() + timedelta(days=2), end=timezone.now() + timedelta(days=3))
    assert "in the way" not in said(admin.get("/"))


def test_another_tenants_window_is_drawn_without_its_name(cast, admin):
    admin.post("/timetable/reserve/", booking(name="launch", queues="speech"))
    seen_by_the_scheduler()

    assert "Reserved: launch" in said(admin.get("/timetable/?span=6h"))
    for path in ("/timetable/?span=6h", "/timetable/?view=table", "/reservations/"):
        html = cast.browser("member").get(path).content.decode()
        assert re.search('<g class="window booked"|Another tenant', html)
        assert not re.search("launch|speech", html)


def test_an_owner_asks_and_an_admin_sees_who_is_in_the_way_and_approves(cast, admin, cluster):
    owner, asked = cast.browser("owner"), booking(quota="vision", reason="A launch")
    preview = said(owner.post("/timetable/ask/?what-if", asked))
    assert "2 nodes with 16 GPUs" in preview
    assert not re.search("speech|listen", preview)
    assert not ReservationRequest.objects.exists()

    path = owner.post("/timetable/ask/", asked).url
    assert "waits for an admin" in said(owner.get("/tenants/vision/"))
    assert "Reservations1 pending" in said(admin.get("/reservations/"))
    assert re.search(r"1 job is in its way\. .*listen", said(admin.get(path)))
    asking = admin.post(path, approval := {"decision": "approve", "evict": "on"})
    assert "would evict pods of 1 job" in said(asking) and not Reservation.objects.exists()
    admin.post(path, approval | accepting(asking))

    spec = cluster.get(RESERVATION, "", ReservationRequest.objects.get().reservation_name)["spec"]
    assert (spec["queues"], spec["evict"]) == (["vision"], True)
    assert "Go to the reservation" in said(owner.get(path))


def test_nodes_and_labels_are_read_as_admins_write_them():
    assert NodesField().clean("a, gpu-[08-10, 12].lab b a") == ["a", *(f"gpu-{i:02}.lab" for i in (8, 9, 10, 12)), "b"]
    assert SelectorField().clean("a=b, c/d == e") == {"matchLabels": {"a": "b", "c/d": "e"}}
    for field, texts in ((NodesField(), ["n[3-1]", "n[1-999999999]", "n[1", "n[a]"]), (SelectorField(), ["a!=b", "{"])):
        for text in texts:
            with pytest.raises(ValidationError):
                field.clean(text)
