import pytest

from controlplane.admission.registration import CONFIGURATION_NAME, register
from scheduler.manifests.kinds import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS

KINDS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)


def enforce_as_aks(cluster):
    for kind in KINDS:
        stored = cluster.get(kind, "", CONFIGURATION_NAME)
        if stored["metadata"].get("annotations", {}).get("admissions.enforcer/disabled") != "true":
            selector = {"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]}
            webhooks = [each | {"namespaceSelector": selector} for each in stored["webhooks"]]
            cluster.patch(kind, "", CONFIGURATION_NAME, {"webhooks": webhooks})


@pytest.mark.parametrize("made_by_chart", [True, False])
def test_aks_is_given_no_cause_to_rewrite_the_webhooks(sandbox, made_by_chart):
    for kind in KINDS if made_by_chart else ():
        sandbox.create(kind, {"metadata": {"name": CONFIGURATION_NAME}})
    assert register(sandbox, "https://127.0.0.1:1", b"ca", "secret")

    enforce_as_aks(sandbox)

    assert not register(sandbox, "https://127.0.0.1:1", b"ca", "secret")


def test_no_url_that_a_refusal_could_quote_has_the_secret(sandbox):
    register(sandbox, "https://127.0.0.1:1", b"ca", "hush")

    hooks = [each for kind in KINDS for each in sandbox.get(kind, "", CONFIGURATION_NAME)["webhooks"]]

    found = {(each["failurePolicy"], "hush" in each["clientConfig"]["url"]) for each in hooks}
    assert found == {("Ignore", True), ("Fail", False)}
