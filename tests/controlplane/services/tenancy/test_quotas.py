from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.cluster.port import Unavailable
from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import Quota, QuotaRequest
from controlplane.services.errors import ClusterDown, StaleEdit, WrongState
from controlplane.services.tenancy import quotas
from controlplane.services.tenancy.quota_requests import (
    approve_request,
    ask_for_quota,
    decline_request,
    preview_approval,
    withdraw_request,
)
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.names import GPU, TENANT_DEFAULT_QUEUE
from tests.support.builders import gang, node
from tests.support.explained import create, publish
from tests.support.rest import Rest


def ask(teams, who="owner", **given):
    given = given or {"capability": {GPU: 16}}
    return ask_for_quota(actor=getattr(teams, who), **{"quota": "vision", "reason": "A deadline"} | given)


def spec(cluster, name="vision"):
    return cluster.get(QUEUE, "", name)["spec"]


def test_the_default_moves_between_quotas(teams, cluster):
    quotas.create_quota(actor=teams.admin, tenant="vision", name="burst", settings={}, is_default=True)

    marks = {name: cluster.get(QUEUE, "", name)["metadata"].get("annotations", {}) for name in ("burst", "vision")}
    assert marks == {"burst": {TENANT_DEFAULT_QUEUE: "true"}, "vision": {}}
    assert spec(cluster, "burst")["allowedNamespaces"] == ["vision"]
    with pytest.raises(WrongState, match="another the default"):
        quotas.delete_quota(actor=teams.admin, name="burst")
    quotas.delete_quota(actor=teams.admin, name="vision")
    assert [each.name for each in teams.tenant.quotas.all()] == ["burst"] and not Queue.objects.filter(key="vision")


def test_a_quota_is_edited_against_the_version_seen(teams, cluster):
    change = {
        "name": "vision",
        "settings": {"deserved": {GPU: 6}},
        "seen_version": Quota(name="vision").resource_version,
    }
    with pytest.raises(PermissionDenied):
        quotas.update_quota(actor=teams.owner, **change)

    assert quotas.update_quota(actor=teams.admin, **change).queue.deserved == {GPU: 6}

    assert AuditEntry.objects.get(tenant=teams.tenant).differences == [(f"deserved.{GPU}", "4", "6")]
    with pytest.raises(StaleEdit):
        quotas.update_quota(actor=teams.admin, **change)


def test_saving_a_quota_makes_its_deleted_queue_again(teams, cluster):
    cluster.delete(QUEUE, "", "vision")
    Queue.objects.filter(key="vision").delete()
    quota = quotas.update_quota(actor=teams.admin, name="vision", settings={"capability": {GPU: 2}}, seen_version="")
    assert (quota.queue.tenant, quota.queue.capability) == ("vision", {GPU: 2})


def test_an_approval_changes_only_what_was_asked(teams, cluster):
    request = ask(teams, capability={GPU: "16", "cpu": "64"})
    cluster.patch(QUEUE, "", "vision", {"spec": {"capability": {"cpu": "128"}}})

    decided = approve_request(actor=teams.admin, pk=request.pk, note="Until June")

    assert spec(cluster)["capability"] == {GPU: "16", "cpu": "128"}
    assert (decided.state, decided.decided_by, decided.decision_note) == ("approved", teams.admin, "Until June")
    log = AuditEntry.objects.filter(tenant=teams.tenant).values_list("action", "kind")
    assert list(log) == [("approve", "QuotaRequest"), ("update", "Queue"), ("create", "QuotaRequest")]


@pytest.mark.parametrize(
    ("given", "field", "advice"),
    [
        ({"capability": {GPU: "1,5"}}, "capability", "1.5"),
        ({"capability": {GPU: 8}}, "__all__", "has already"),
        ({"deserved": {GPU: 9}}, "capability", "ask for 9 or more"),
        ({"guarantee": {"cpu": 2}}, "deserved", "ask for 2 or more"),
        ({"capability": {GPU: 9}, "reason": " "}, "reason", "required"),
    ],
)
def test_a_request_that_could_not_be_granted_is_refused(teams, given, field, advice):
    with pytest.raises(ValidationError) as refusal:
        ask(teams, **given)
    assert advice in str(refusal.value.update_error_dict({})[field])


@pytest.mark.parametrize("close", [approve_request, decline_request, withdraw_request])
def test_a_request_is_decided_once_and_then_makes_room_for_another(teams, cluster, close):
    request = ask(teams)
    with pytest.raises(WrongState, match="pending already"):
        ask(teams)
    state = close(actor=teams.admin, pk=request.pk).state

    for again in (approve_request, decline_request, withdraw_request):
        with pytest.raises(WrongState, match=f"{state} already"):
            again(actor=teams.admin, pk=request.pk)
    assert spec(cluster)["capability"][GPU] == ("16" if close is approve_request else "8")
    assert ask(teams, capability={GPU: 32}).state == "pending"


def test_owners_ask_and_admins_decide(teams):
    for who, error in (("member", PermissionDenied), ("viewer", PermissionDenied), ("other_owner", Quota.DoesNotExist)):
        with pytest.raises(error):
            ask(teams, who)
    request = ask(teams)
    for decide in (approve_request, decline_request):
        with pytest.raises(PermissionDenied):
            decide(actor=teams.owner, pk=request.pk)
    with pytest.raises(QuotaRequest.DoesNotExist):
        withdraw_request(actor=teams.other_owner, pk=request.pk)
    with pytest.raises(PermissionDenied):
        preview_approval(actor=teams.member, pk=request.pk)


def test_nobody_else_decides_during_an_approval_and_a_failed_one_stays_pending(teams, cluster, monkeypatch):
    request = ask(teams)

    def down(*_):
        with pytest.raises(WrongState, match="being approved"):
            withdraw_request(actor=teams.owner, pk=request.pk)
        raise Unavailable(503, "down")

    monkeypatch.setattr(cluster, "patch", down)
    with pytest.raises(ClusterDown):
        approve_request(actor=teams.admin, pk=request.pk)
    assert withdraw_request(actor=teams.owner, pk=request.pk).state == "withdrawn"


def test_the_hold_of_a_dead_process_lapses(teams):
    request = ask(teams)
    QuotaRequest.objects.update(held_until=timezone.now() - timedelta(seconds=1))
    assert approve_request(actor=teams.admin, pk=request.pk).state == "approved"


def test_the_effect_shows_whose_real_limit_falls_and_whether_shares_are_covered(teams, cluster):
    create(cluster, node("n", gpus=10), gang("held", gpus=7, on=["n"], namespace="speech", queue="speech"))
    publish(cluster)
    request = ask(teams, capability={GPU: 9}, deserved={GPU: 7}, guarantee={GPU: 5})

    effect = Rest(teams.api("viewer")).get(f"quota-requests/{request.pk}/effect/")

    limits = {each["queue"]: (each["before"], each["after"], each["over_limit"]) for each in effect["others"]}
    assert limits == {"default": ("10", "5", False), "speech": ("8", "5", True)}
    assert [(each["queue"], each["before"], each["after"]) for each in effect["own"]] == [("vision", "8", "9")]
    [gpus] = effect["coverage"]
    assert (gpus["deserved_after"], gpus["covered"], gpus["guarantees_covered"]) == ("11", False, True)
    assert effect["problems"] == [] and QuotaRequest.objects.get().state == "pending"
    Rest(teams.api("owner")).get(f"quota-requests/{request.pk}/effect/", 403)


def test_the_effect_foretells_a_refusal(teams, cluster):
    parent = {"metadata": {"name": "lab"}, "spec": {"capability": {GPU: "10"}, "deserved": {GPU: "4"}}}
    quotas.queue_store.mirror(cluster.create(QUEUE, parent))
    quotas.queue_store.mirror(cluster.patch(QUEUE, "", "vision", {"spec": {"parent": "lab"}}))
    request = ask(teams)

    [problem] = Rest(teams.api("admin")).get(f"quota-requests/{request.pk}/effect/")["problems"]
    with pytest.raises(ValidationError, match="does not fit the queue above"):
        preview_approval(actor=teams.owner, pk=request.pk)

    with pytest.raises(ValidationError) as refusal:
        approve_request(actor=teams.admin, pk=request.pk)
    assert problem in refusal.value.messages[0]
