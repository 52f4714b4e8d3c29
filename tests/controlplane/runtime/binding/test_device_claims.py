"""Claims from template to release, with the whole runtime on the sandbox."""

import pytest

from controlplane.cluster.port import NotFound, Refused
from controlplane.runtime.binding.device_claims import ClaimReserver
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from controlplane.sandbox import SandboxKubelet
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import state_of
from scheduler.manifests.kinds import POD, QUEUE, RESOURCE, RESOURCE_CLAIM
from scheduler.manifests.kubernetes.resource import FINALIZER
from tests.support.builders import NOW, config, flatten, gang, node, typed
from tests.support.device_claims import (
    DRIVER,
    claim,
    claim_grants,
    device,
    device_class,
    devices_on,
    own,
    template,
    using,
)
from tests.support.explained import create
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, node_of


@pytest.fixture
def start(sandbox):
    parts = SandboxKubelet(sandbox), Runtime(sandbox, identity="a", config_file=ConfigFile(None))
    create(sandbox, node("n"), device_class())
    yield lambda: [each.start() for each in parts]
    for each in parts:
        each.stop()


def stored(cluster, name):
    return cluster.get(RESOURCE_CLAIM, "default", name)


def test_a_claim_is_made_reserved_before_the_bind_and_passed_on(sandbox, start, monkeypatch):
    at_bind, bind = [], sandbox.bind

    def watched(namespace, name, *rest):
        made = sandbox.get(POD, namespace, name)["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
        at_bind.append(stored(sandbox, made))
        bind(namespace, name, *rest)

    monkeypatch.setattr(sandbox, "bind", watched)
    create(sandbox, devices_on("n", 1), template("t"), gang("a", **own("t")))
    start()

    eventually(
        lambda: (
            sandbox.get(QUEUE, "", "default").get("status", {}).get("allocated", {}).get("deviceclass/gpu") == "1"
            if at_bind
            else None
        )
    )
    assert at_bind[0]["metadata"]["finalizers"] == [FINALIZER]
    assert [each["name"] for each in at_bind[0]["status"]["reservedFor"]] == ["a-0"]

    create(sandbox, gang("b", **own("t")))
    sandbox.delete(POD, "default", "a-0")
    eventually(lambda: node_of(sandbox, "b-0"))
    eventually(lambda: len(sandbox.list(RESOURCE_CLAIM).items) == 1)


def test_the_claims_of_a_gang_that_fails_are_freed(sandbox, start, monkeypatch):
    patch, allocated = sandbox.patch, []

    def failing(kind, namespace, name, merge, **how):
        if kind is RESOURCE_CLAIM and name == "second":
            allocated.append("allocation" in stored(sandbox, "first").get("status", {}))
            sandbox.delete(RESOURCE_CLAIM, namespace, name)
        return patch(kind, namespace, name, merge, **how)

    group, *pods = gang("j", 2, **using("first"))
    pods[1]["spec"] |= using("second")
    create(sandbox, devices_on("n", 2), claim("first"), claim("second"), group, pods)
    monkeypatch.setattr(sandbox, "patch", failing)
    start()

    eventually(lambda: allocated and not stored(sandbox, "first").get("status"))
    assert allocated == [True]
    assert not node_of(sandbox, "j-0")


def test_a_claim_left_allocated_by_a_crash_is_freed_if_its_pod_cannot_follow(sandbox, start):
    create(sandbox, devices_on("n", 1), gang("j", **using("c")))
    left = claim("c", holds=["g0"], pool="gone", reserved=["j-0"])
    left["status"]["reservedFor"][0]["uid"] = sandbox.get(POD, "default", "j-0")["metadata"]["uid"]
    create(sandbox, left)
    start()

    assert eventually(lambda: node_of(sandbox, "j-0")) == "n"
    assert stored(sandbox, "c")["status"]["allocation"]["devices"]["results"][0]["pool"] == "n"


def test_a_cluster_without_the_api_is_scheduled_in_silence(sandbox, start, monkeypatch, caplog):
    listed = sandbox.list

    def older(kind, *rest, **how):
        if kind.api_version == RESOURCE:
            raise NotFound(404, "the server could not find the requested resource")
        return listed(kind, *rest, **how)

    monkeypatch.setattr(sandbox, "list", older)
    add_gang(sandbox, "j")
    start()

    eventually(lambda: node_of(sandbox, "j-0"))
    assert not [each for each in caplog.records if each.levelname != "INFO"]


def reserver(sandbox, card):
    create(sandbox, claim("c"))
    objects = node("n"), device_class(), devices_on("n", [card]), stored(sandbox, "c"), gang("j", **using("c"))
    (binding,) = schedule(state_of(map(typed, flatten(objects))), config(), NOW).bindings
    return ClaimReserver(sandbox, *claim_grants(binding))


def test_another_schedulers_allocation_is_never_overwritten(sandbox):
    ours, theirs = reserver(sandbox, device("g0")), claim("c", holds=["g9"], pool="n")["status"]
    sandbox.patch(RESOURCE_CLAIM, "default", "c", {"status": theirs}, status=True)

    with pytest.raises(Refused, match="other devices"):
        ours.advance()


def test_the_bind_waits_for_a_devices_binding_conditions(sandbox):
    ours = reserver(sandbox, device("g0", spec={"bindingConditions": ["Up"], "bindingFailureConditions": ["Down"]}))

    def report(type):
        status = {"driver": DRIVER, "pool": "n", "device": "g0", "conditions": [{"type": type, "status": "True"}]}
        sandbox.patch(RESOURCE_CLAIM, "default", "c", {"status": {"devices": [status]}}, status=True)

    assert not ours.advance()
    report("Up")
    assert ours.advance()
    report("Down")
    with pytest.raises(Refused, match="reports Down"):
        ours.advance()
