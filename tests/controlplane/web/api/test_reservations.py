import time

import pytest

from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror.models import Reservation
from controlplane.services.tenancy import deciding
from scheduler.manifests.kinds import RESERVATION
from scheduler.manifests.names import MAX_RUNTIME
from tests.support.builders import gang, node
from tests.support.explained import create, publish
from tests.support.reservations import moment
from tests.support.rest import Rest

BEGAN = time.time()


def hours(start, end, **settings):
    return {"start": moment(start, BEGAN), "end": moment(end, BEGAN), **settings}


@pytest.fixture
def api(cast, cluster):
    cast.onboard()
    create(cluster, node("a", labels={"rack": "1"}), node("b", labels={"rack": "1"}))
    publish(cluster)
    return Rest(cast.api("admin"))


def test_a_reservation_is_made_edited_and_deleted_with_an_audit_trail(api, cluster):
    made = api.post("reservations/", hours(2, 4, name="firmware", nodes=["a"]), 201)
    cluster.patch(RESERVATION, "", "firmware", {"status": {"phase": "Pending"}}, status=True)
    seen = {"resource_version": made["resource_version"]}

    edited = api.patch(
        "reservations/firmware/", {"node_selector": {"matchLabels": {"rack": "1"}}, "evict": True} | seen
    )

    assert cluster.get(RESERVATION, "", "firmware")["spec"].keys() == {
        "nodeSelector",
        "start",
        "end",
        "leadTime",
        "evict",
    }
    assert edited["evict"]
    assert api.patch("reservations/firmware/", {"evict": False} | seen, 409)["code"]
    api.delete("reservations/firmware/")
    assert api.column("reservations/", "name") == cluster.list(RESERVATION).items == []
    assert sorted(each.action for each in AuditEntry.objects.filter(kind="Reservation")) == [
        "create",
        "delete",
        "update",
    ]


@pytest.mark.parametrize(
    ("settings", "field", "words"),
    [
        (hours(3, 5, nodes=["a"]), "", "overlaps reservation first"),
        (hours(6, 5, nodes=["a"]), "end", "not after the start"),
        (hours(-6, -5, nodes=["a"]), "end", "has passed"),
        (hours(5, 6, nodes=["a"], lead_time="soon"), "lead_time", "soon"),
        (hours(5, 6, nodes=["z"]), "nodes", "no node named z"),
        (hours(5, 6, nodes=["a"], queues=["z"]), "queues", "no queue named z"),
        (hours(5, 6, nodes=["a"], hyper_node="z"), "", "exactly one of"),
        (hours(5, 6, node_selector={"matchLabels": {"rack": "9"}}), "node_selector", "matches no node"),
        (hours(5, 6, node_selector={"rack": "1"}), "node_selector", "Give matchLabels"),
        (hours(3, 6, node_selector={}, count=2), "count", "leaves 1 node"),
        (hours(5, 6, nodes=["a"], name="first"), "name", "exists already"),
    ],
)
def test_bad_input_is_refused_by_name_and_so_is_its_dry_run(api, cluster, settings, field, words):
    api.post("reservations/", hours(2, 4, name="first", nodes=["a"]), 201)
    publish(cluster)
    for dry_run in (True, False):
        refusal = api.post("reservations/", {"name": "new", "dry_run": dry_run} | settings, 400)
        assert words in (refusal["fields"][field][0] if field else refusal["detail"])
    assert len(cluster.list(RESERVATION).items) == 1


def test_a_dry_run_says_who_is_in_the_way_and_writes_nothing(api, cluster):
    short = gang("short", gpus=1, on=["a"], spec={"meta": {"annotations": {MAX_RUNTIME: "1h"}}})
    create(cluster, gang("endless", 2, gpus=2, on=["a", "b"]), short)
    publish(cluster)

    tried = api.post("reservations/", hours(2, 4, name="new", nodes=["a"], dry_run=True))

    assert tried["nodes"] == ["a"]
    assert [(each["name"], each["pods"], each["gpus"]) for each in tried["jobs_in_the_way"]] == [("endless", 1, 2)]
    assert not (cluster.list(RESERVATION).items or Reservation.objects.exists())


def test_a_tenant_sees_only_the_nodes_and_times_of_anothers(api, cast):
    theirs = cast.other_tenant.name
    api.post("reservations/", hours(2, 4, name="moonshot", nodes=["a"], queues=[theirs]), 201)
    api.post("reservations/", hours(5, 6, name="firmware", nodes=["a"]), 201)
    member = Rest(cast.api("member"))

    hidden, maintenance = member.get("reservations/")["results"]

    assert (hidden["name"], hidden["queues"], hidden["start"]) == ("(in use)", ["(in use)"], moment(2, BEGAN))
    assert theirs not in str(hidden)
    assert maintenance["name"] == "firmware"
    member.get("reservations/moonshot/", 404)


def test_an_owner_asks_and_an_admin_approves_once_the_nodes_are_free(api, cast, cluster, monkeypatch):
    owner, quota = Rest(cast.api("owner")), cast.tenant.name
    api.post("reservations/", hours(2, 4, name="first", nodes=["a"]), 201)
    asking = hours(3, 5, quota=quota, reason="A launch", node_selector={}, count=2)
    assert "only 2 nodes" in owner.post("reservation-requests/", asking | {"count": 3}, 400)["detail"]
    asked = owner.post("reservation-requests/", asking, 201)
    approval = f"reservation-requests/{asked['id']}/approve/"
    owner.post("reservation-requests/", asking, 409)
    assert "overlaps reservation first" in api.post(approval, None, 400)["detail"]
    api.delete("reservations/first/")
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):  # it dies once the cluster has it
        patched.setattr(deciding, "_close", lambda *_: 1 / 0)
        api.post(approval, {"evict": True})

    assert api.post(approval, {"evict": True})["state"] == "approved"

    booked = owner.get(f"reservations/{asked['reservation']}/")
    assert (booked["queues"], booked["evict"], booked["spec"]["count"]) == ([quota], True, 2)
    api.post(approval, None, 409)


def test_the_admin_site_makes_and_edits_one(api, cast, cluster):
    browser, form = cast.browser("admin"), {"nodes": "a", "start": "2099-01-01 09:00", "lead_time": "24h"}
    add = "/admin/mirror/reservation/add/"
    assert "not after the start" in browser.post(add, form | {"name": "new", "end": "2099-01-01 08:00"}).text
    assert browser.post(add, form | {"name": "new", "end": "2099-01-01 10:00"}).status_code == 302

    edit = form | {"end": "2099-01-01 12:00", "seen_version": Reservation.objects.get().resource_version}
    assert browser.post("/admin/mirror/reservation/new/change/", edit).status_code == 302

    spec = cluster.get(RESERVATION, "", "new")["spec"]
    assert (spec["nodes"], spec["end"]) == (["a"], "2099-01-01T12:00:00Z")
