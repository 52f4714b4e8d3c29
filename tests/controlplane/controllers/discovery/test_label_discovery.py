import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Refused
from controlplane.controllers.controller import Retry
from controlplane.controllers.discovery.config import LabelSource
from controlplane.controllers.discovery.discoverer import APPLY
from controlplane.controllers.discovery.labels import LabelDiscoverer
from scheduler.manifests.kinds import DEPLOYMENT, HYPER_NODE, NODE
from scheduler.manifests.names import HOSTNAME, TOPOLOGY_SOURCE
from tests.support.fabrics import hyper_node_document, stored_tree
from tests.support.waiting import eventually
from tests.support.workloads import add_node

A, B, EAST = "hypernode-ib-tier1-a", "hypernode-ib-tier1-b", "hypernode-ib-tier2-east"
TREE = {A: ["a0", "a1"], B: ["b0"], EAST: [A, B]}


def source(*labels, enabled=True):
    levels = [{"nodeLabel": each} for each in (*(labels or ("block", "rack")), HOSTNAME)]
    return {"source": "label", "enabled": enabled, "config": {"networkTopologyTypes": {"ib": levels}}}


def relabel(cluster, node, **labels):
    cluster.patch(NODE, "", node, {"metadata": {"labels": labels}})


@pytest.fixture(autouse=True)
def nodes(sandbox):
    for name in ("a0", "a1", "b0"):
        add_node(sandbox, name, labels={"block": "east", "rack": name[0]})
    add_node(sandbox, "no-rack", labels={"block": "west"})


@pytest.fixture
def frozen(sandbox):
    """A discoverer that the test turns by hand, and whose caches hear nothing more."""
    cache = Cache(sandbox)
    discoverer = LabelDiscoverer(sandbox, cache, LabelSource({"ib": ("rack", "block")}))
    assert cache.wait_synced(10)
    for store in cache.stores():
        store.put = store.remove = lambda obj: None
    cache.stop()
    return discoverer


def test_the_tree_follows_the_labels(sandbox, role):
    role.configure(source())
    eventually(lambda: stored_tree(sandbox) == TREE)
    rack = sandbox.get(HYPER_NODE, "", A)
    assert rack["metadata"]["labels"] == {TOPOLOGY_SOURCE: "label", "rack": "a"}
    assert (rack["spec"]["tier"], rack["spec"]["tierName"]) == (1, "rack")

    relabel(sandbox, "b0", rack="a")
    relabel(sandbox, "a1", rack=None)
    eventually(lambda: stored_tree(sandbox) == {A: ["a0", "b0"], EAST: [A]})


def test_edits_are_undone_but_users_labels_and_annotations_stay(sandbox, role):
    role.configure(source())
    eventually(lambda: stored_tree(sandbox) == TREE)

    mine = {"labels": {"team": "net"}, "annotations": {"note": "x"}}
    sandbox.patch(HYPER_NODE, "", A, hyper_node_document(A, 7, nodes=["b0"], **mine))
    sandbox.delete(HYPER_NODE, "", B)

    eventually(lambda: stored_tree(sandbox) == TREE)
    rack = sandbox.get(HYPER_NODE, "", A)
    assert (rack["metadata"]["labels"]["team"], rack["metadata"]["annotations"]) == ("net", {"note": "x"})
    assert rack["spec"]["tier"] == 1


def test_a_reload_takes_effect_and_a_bad_one_does_not(sandbox, role):
    role.configure(source())
    eventually(lambda: stored_tree(sandbox) == TREE)

    role.configure(source("rack", "rack"))
    eventually(lambda: "listed twice" in role.problems())
    sandbox.delete(NODE, "", "a1")
    eventually(lambda: stored_tree(sandbox) == TREE | {A: ["a0"]})

    role.configure(source("rack"))
    eventually(lambda: stored_tree(sandbox) == {A: ["a0"], B: ["b0"]} and not role.problems())


def test_the_role_alone_works_beside_volcanos_scheduler(sandbox, role):
    labels = {"app": "volcano-scheduler"}
    sandbox.create(DEPLOYMENT, {"metadata": {"namespace": "default", "name": "volcano", "labels": labels}})
    role.configure(source())

    eventually(lambda: stored_tree(sandbox) == TREE)


def test_a_stale_cache_does_not_double_a_domain(sandbox, frozen):
    labels = {TOPOLOGY_SOURCE: "label", "rack": "a"}
    sandbox.create(HYPER_NODE, hyper_node_document("hypernode-ib-tier1-x7k2p", nodes=["a0"], labels=labels))

    frozen.reconcile(APPLY)

    assert stored_tree(sandbox).keys() == {"hypernode-ib-tier1-x7k2p", B, EAST}


def test_a_stale_cache_does_not_delete_a_domain(sandbox, frozen):
    add_node(sandbox, "c0", labels={"rack": "c"})
    sandbox.create(HYPER_NODE, hyper_node_document("c", nodes=["c0"], labels={TOPOLOGY_SOURCE: "label", "rack": "c"}))

    with pytest.raises(Retry):
        frozen.reconcile(APPLY)

    assert stored_tree(sandbox) == {"c": ["c0"]}


def test_after_a_refusal_the_rest_is_written_and_nothing_is_deleted(sandbox, frozen):
    sandbox.create(HYPER_NODE, hyper_node_document("old", nodes=["a0"], labels={TOPOLOGY_SOURCE: "label"}))

    def admission(kind, operation, new, old):
        if new and new["metadata"]["name"] == A:
            raise Refused(403, "a policy says no")
        return new

    sandbox.admission = admission
    with pytest.raises(Retry):
        frozen.reconcile(APPLY)

    assert stored_tree(sandbox).keys() == {"old", B, EAST}
    assert "a policy says no" in frozen.problem


def test_only_a_change_of_place_costs_a_pass(sandbox):
    cache, passes = Cache(sandbox), []
    discoverer = LabelDiscoverer(sandbox, cache, LabelSource({"ib": ("rack",)}))
    discoverer.reconcile = lambda key: None
    discoverer.schedule_apply = lambda: passes.append(APPLY)
    assert cache.wait_synced(10)
    discoverer.start()
    passes.clear()

    relabel(sandbox, "a0", other="x")
    sandbox.patch(NODE, "", "a1", {"spec": {"unschedulable": True}})
    relabel(sandbox, "b0", rack="c")
    eventually(lambda: cache.store(NODE).get("b0").metadata.labels["rack"] == "c")
    discoverer.stop()
    cache.stop()

    assert passes == [APPLY]
