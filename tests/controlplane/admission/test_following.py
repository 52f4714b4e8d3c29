"""Where no webhook is served, the policies are all that guards a quota."""

from contextlib import contextmanager
from functools import partial

import pytest

from controlplane.admission.guards import following
from controlplane.admission.guards.following import TenantFollower
from controlplane.admission.registration import CONFIGURATION_NAME, follow_tenants, register, register_policies
from controlplane.admission.users.trust import Trust
from controlplane.cluster.cache import Cache
from controlplane.cluster.listing import objects
from controlplane.cluster.port import Conflict, NotFound, Refused
from scheduler.manifests.kinds import ADMISSION_POLICY_BINDING, VALIDATING_WEBHOOKS
from tests.controlplane.admission.test_guards import onboard
from tests.support.waiting import eventually

PODS = "pumice-unchecked-pods"


@contextmanager
def followed(cluster):
    cache = Cache(cluster)
    follower = TenantFollower(cluster, cache, partial(register_policies, trust=Trust(cluster)))
    follower.start()
    try:
        yield
    finally:
        follower.stop()
        cache.stop()


def guarded(cluster):
    bindings = {each["metadata"]["name"]: each["spec"] for each in objects(cluster, ADMISSION_POLICY_BINDING)}
    return PODS in bindings and bindings[PODS]["matchResources"]["namespaceSelector"]["matchExpressions"][0].get(
        "values"
    )


@pytest.mark.parametrize("error", [Refused(403, "no"), Conflict(409, "no"), NotFound(404, "no")])
def test_a_policy_that_is_refused_is_warned_of_and_tried_again(sandbox, monkeypatch, caplog, error):
    onboard(sandbox)
    create = sandbox.create

    def refusing(kind, document, **options):
        if document["metadata"].get("name") == PODS and "may not be guarded" not in caplog.text:
            raise error
        return create(kind, document, **options)

    monkeypatch.setattr(sandbox, "create", refusing)
    monkeypatch.setattr(following, "RETRY_S", 0.01)

    with followed(sandbox):
        eventually(lambda: guarded(sandbox) == ["lab"], 10)


def test_a_policy_that_is_deleted_is_made_again(sandbox, monkeypatch):
    onboard(sandbox)
    monkeypatch.setattr(following, "RECHECK_S", 0.05)

    with followed(sandbox):
        eventually(lambda: guarded(sandbox) == ["lab"], 10)
        sandbox.delete(ADMISSION_POLICY_BINDING, "", PODS)
        eventually(lambda: guarded(sandbox) == ["lab"], 10)


def test_webhooks_that_an_earlier_run_left_come_to_cover_a_new_tenant(sandbox):
    register(sandbox, "https://127.0.0.1:1", b"", "secret")
    onboard(sandbox)

    register_policies(sandbox, Trust(sandbox))

    webhooks = {each["name"]: each for each in sandbox.get(VALIDATING_WEBHOOKS, "", CONFIGURATION_NAME)["webhooks"]}
    assert webhooks["pods.pumice.dev"]["namespaceSelector"]["matchExpressions"][0].get("values") == ["lab"]
    assert not guarded(sandbox)


def test_a_stand_in_that_could_not_be_deleted_at_first_goes_later(sandbox, monkeypatch):
    def refusing(*_):
        raise Refused(403, "no")

    onboard(sandbox)
    register_policies(sandbox, Trust(sandbox))
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "delete", refusing)
        register(sandbox, "https://127.0.0.1:1", b"", "secret")
    assert guarded(sandbox)

    follow_tenants(sandbox, Trust(sandbox))

    assert not guarded(sandbox)
