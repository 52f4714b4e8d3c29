"""Tenants, quotas and requests for quota over REST. Who may call what is in tests/isolation."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controlplane.db.mirror.models import Queue
from scheduler.manifests.kinds import NAMESPACE, QUEUE
from scheduler.manifests.names import GPU
from tests.support.builders import node
from tests.support.explained import create, publish_snapshot
from tests.support.mirror import node_row, queue_row
from tests.support.rest import Rest


@pytest.fixture
def admin(cast, cluster):
    return Rest(cast.api("admin"))


@pytest.fixture
def owner(cast, admin):
    """Of "lab", which may use 8 of the cluster's 32 GPUs."""
    node_row("n1", gpus=32)
    admin.post("tenants/", {"name": "lab", "quota": {"capability": {GPU: 8}, "deserved": {GPU: 4}}}, 201)
    admin.post("tenants/lab/members/", {"username": "outsider", "role": "owner"}, 201)
    return Rest(cast.api("outsider"))


def test_a_tenants_life(admin, cluster):
    tenant = admin.post("tenants/", {"name": "lab", "namespaces": ["b", "a"], "quota": {"weight": 3}}, 201)
    assert (tenant["namespaces"], tenant["quotas"]) == (["a", "b"], ["lab"])
    assert cluster.get(QUEUE, "", "lab")["spec"]["weight"] == 3
    assert cluster.get(NAMESPACE, "", "a")

    assert admin.patch("tenants/lab/", tenant | {"display_name": "The lab"})["display_name"] == "The lab"
    assert admin.patch("tenants/lab/", tenant | {"groups": ["x"]}, 409)["code"] == "stale_edit"
    assert admin.delete(f"tenants/lab/?resource_version={tenant['resource_version']}", 409)["code"] == "stale_edit"
    assert admin.patch("tenants/lab/", tenant | {"name": "lab2"}, 400)["fields"].keys() == {"name"}
    assert admin.column("tenants/?search=the+lab", "name") == ["lab"]

    admin.delete("tenants/lab/")
    admin.get("quotas/lab/", 404)


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ({"name": "Lab"}, "name", "lower-case"),
        ({"name": "vision"}, "name", "exists already"),
        ({"namespace": "a"}, "namespace", "namespaces"),
        ({"namespaces": "a"}, "namespaces", "list"),
        ({"namespaces": ["a", {}]}, "namespaces[1]", "string"),
        ({"namespaces": ["speech"]}, "namespaces", "belongs to"),
        ({"quota": 8}, "quota", "dictionary"),
        ({"quota": {"capabilty": {}}}, "quota.capabilty", "capability"),
        ({"quota": {"capability": {"memory": "16GB"}}}, "quota.capability", "16G"),
        ({"quota": {"deserved": {"gpu": 1}}}, "quota.deserved", GPU),
        ({"quota": {"parent": "speech"}}, "quota.parent", "another tenant"),
        ({"quota": {"weight": 0}}, "quota.weight", "1"),
    ],
)
def test_a_bad_tenant_is_refused_by_field(admin, body, field, words):
    fields = admin.post("tenants/", {"name": "lab"} | body, 400)["fields"]
    assert fields.keys() == {field}
    assert words in fields[field][0]
    admin.get("tenants/lab/", 404)


def test_a_quotas_life(admin, owner):
    quota = admin.post("quotas/", {"tenant": "lab", "name": "night", "capability": {"memory": "1.5Ti"}}, 201)
    assert (quota["is_default"], quota["capability"]) == (False, {"memory": "1536Gi"})

    assert admin.patch("quotas/night/", quota | {"weight": 2})["weight"] == 2
    assert admin.patch("quotas/night/", quota | {"weight": 3}, 409)["code"] == "stale_edit"
    assert "make-default" in admin.patch("quotas/night/", quota | {"is_default": True}, 400)["detail"]
    assert admin.post("quotas/night/make-default/")["is_default"]
    assert admin.delete("quotas/night/", 409)["code"] == "wrong_state"

    admin.delete("quotas/lab/")
    assert owner.column("quotas/", "weight") == [2]


def test_a_quota_whose_queue_was_deleted_says_so_and_can_be_mended(admin, owner, cluster):
    cluster.delete(QUEUE, "", "lab")
    Queue.objects.filter(key="lab").delete()

    [quota] = admin.get("quotas/?tenant=lab")["results"]
    assert (quota["state"], quota["capability"], quota["resource_version"]) == (None, None, "")
    assert admin.patch("quotas/lab/", {"resource_version": "", "capability": {GPU: 2}})["capability"] == {GPU: "2"}


def test_more_quota_is_asked_for_weighed_and_approved(admin, owner, cluster):
    admin.post("tenants/", {"name": "rival", "quota": {"deserved": {GPU: 20}}}, 201)
    create(cluster, node("n1", gpus=32))
    publish_snapshot(cluster)
    wish = {"quota": "lab", "reason": "A deadline"} | {
        each: {GPU: 16} for each in ("capability", "deserved", "guarantee")
    }
    route = f"quota-requests/{owner.post('quota-requests/', wish, 201)['id']}/"
    assert owner.post("quota-requests/", wish, 409)["code"] == "wrong_state"

    owner.get(f"{route}effect/", 403)
    effect = admin.get(f"{route}effect/")
    [rival] = [each for each in effect["others"] if each["queue"] == "rival"]
    [gpus] = effect["coverage"]
    assert (rival["before"], rival["after"]) == ("32", "16")
    assert (gpus["total"], gpus["deserved_after"], gpus["covered"]) == ("32", "36", False)

    confirm = admin.post(f"{route}approve/", status=409)["preview"]["confirm"]
    assert confirm == effect["preview"]["confirm"]
    approved = admin.post(f"{route}approve/?confirm={confirm}", {"note": "Until May"})
    assert (approved["state"], approved["decided_by"], approved["decision_note"]) == ("approved", "admin", "Until May")
    assert owner.get("quotas/lab/")["capability"] == {GPU: "16"}
    assert admin.post(f"{route}decline/", status=409)["code"] == "wrong_state"


def test_requests_that_are_withdrawn_or_declined_leave_the_quota_alone(admin, owner):
    for client, verb in ((owner, "withdraw"), (admin, "decline")):
        asked = owner.post("quota-requests/", {"quota": "lab", "reason": verb, "capability": {GPU: 9}}, 201)
        client.post(f"quota-requests/{asked['id']}/{verb}/")

    assert owner.column("quota-requests/", "state") == ["declined", "withdrawn"]
    assert owner.column("quota-requests/?state=withdrawn&quota=lab", "reason") == ["withdraw"]
    assert owner.get("quotas/lab/")["capability"] == {GPU: "8"}


def test_the_audit_log_has_before_and_after(admin, owner):
    admin.patch("tenants/lab/", {"resource_version": "1", "display_name": "Lab"})

    [entry] = owner.get("audit/?kind=Tenant&action=update&actor=admin&tenant=lab")["results"]
    assert entry["differences"] == [{"field": "display_name", "before": None, "after": "Lab"}]
    assert owner.column(f"audit/?since={entry['at']}", "id") == [entry["id"]]
    assert entry["id"] not in owner.column(f"audit/?until={entry['at']}", "id")
    assert owner.column("audit/?actor=viewer", "id") == []
    assert "since" in owner.get("audit/?since=yesterday", 400)["fields"]


def test_queries_do_not_grow_with_rows(cast, admin, owner):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            for route in ("tenants/", "quotas/", "quota-requests/", "audit/", "tokens/", "tenants/lab/members/"):
                assert admin.get(route)["results"]
        return len(captured)

    def add(name):
        queue_row(name)
        cast.tenant.quotas.create(name=name).requests.create(requested_by=cast.owner, decided_by=cast.admin)
        admin.post("tenants/", {"name": name}, 201)
        admin.post("tenants/lab/members/", {"username": name}, 201)
        admin.post("tokens/", {"name": name}, 201)

    add("olga")
    few = queries()
    add("mateo")
    assert queries() == few
