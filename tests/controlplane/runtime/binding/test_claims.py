import pytest

from controlplane.runtime.binding.binder import Binder
from scheduler.engine.schedule import schedule
from scheduler.manifests import kinds, names
from scheduler.plan.plan import Binding, ClaimBinding
from tests.support.builders import NOW, cluster, config, gang, node, pod
from tests.support.storage import claim, mounts, storage_class, volume
from tests.support.waiting import eventually

CLAIM, VOLUME = kinds.PERSISTENT_VOLUME_CLAIM, kinds.PERSISTENT_VOLUME


@pytest.fixture
def submit(sandbox):
    """Hands the binder a gang of two pods, of which the first has an unbound claim. Returns each pod's outcome."""
    outcomes = {}
    binder = Binder(sandbox, lambda move, error: outcomes.update({move.name: error}))
    binder.start()

    def submit(volume_name, **more):
        sandbox.create(CLAIM, claim("data"))
        uids = {name: sandbox.create(kinds.POD, pod(name))["metadata"]["uid"] for name in "ab"}
        claims = {"a": (ClaimBinding("default/data", volume_name, "n", **more),), "b": ()}
        binder.submit([Binding("default", name, uid, "n", "default/j", claims[name]) for name, uid in uids.items()])
        return outcomes

    yield submit
    binder.stop(0)


def annotations(sandbox):
    return sandbox.get(CLAIM, "default", "data")["metadata"].get("annotations", {})


def test_no_pod_of_a_gang_is_bound_before_its_claim(sandbox, submit):
    sandbox.create(VOLUME, volume("v"))
    outcomes = submit("v")
    assert eventually(lambda: sandbox.get(VOLUME, "", "v")["spec"].get("claimRef"))["name"] == "data"
    assert outcomes == {}

    sandbox.patch(CLAIM, "default", "data", claim("data", bound_to="v"))

    eventually(lambda: outcomes == {"a": None, "b": None})


def test_a_provisioner_that_gives_up_fails_the_whole_gang(sandbox, submit):
    outcomes = submit("")
    eventually(lambda: annotations(sandbox).get(names.SELECTED_NODE) == "n")

    sandbox.patch(CLAIM, "default", "data", {"metadata": {"annotations": {names.SELECTED_NODE: None}}})

    eventually(lambda: len(outcomes) == 2)
    assert "no volume could be provisioned for claim data on n" in str(outcomes["b"])
    assert not sandbox.get(kinds.POD, "default", "b")["spec"].get("nodeName")


def test_a_volume_that_went_to_another_claim_is_not_taken(sandbox, submit):
    sandbox.create(VOLUME, volume("v", claimRef={"namespace": "default", "name": "theirs"}))

    outcomes = submit("v")

    assert "went to another claim" in str(eventually(lambda: outcomes.get("a")))


def test_a_gang_fails_once_the_configured_time_for_its_claims_is_up(submit):
    plugins = ["gang", {"name": "predicates", "arguments": {"volumebinding.bindTimeoutSeconds": 0.01}}]
    state = cluster(node("n"), storage_class(), volume("v"), claim("data"), gang("j", volumes=mounts("data")))
    [planned] = schedule(state, config(plugins=plugins), NOW).bindings[0].claims

    outcomes = submit("", timeout=planned.timeout)

    eventually(lambda: len(outcomes) == 2)
    assert "claim default/data was not bound within" in str(outcomes["b"])
