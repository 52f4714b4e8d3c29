import pytest

from controlplane.cluster.cache import Cache
from controlplane.controllers import hyper_nodes
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import EVENT, HYPER_NODE, NODE
from scheduler.manifests.volcano.topology import HyperNode
from tests.support.fabrics import hyper_node_document
from tests.support.waiting import eventually
from tests.support.workloads import add_node


@pytest.fixture
def status(sandbox, monkeypatch):
    monkeypatch.setattr(hyper_nodes, "DEBOUNCE_S", 0.01)
    cache = Cache(sandbox)
    controller = hyper_nodes.HyperNodeController(sandbox, cache)
    controller.start()

    def status(name):
        found = sandbox.get(HYPER_NODE, "", name).get("status", {})
        return found.get("nodeCount"), *(each["reason"] for each in found.get("conditions", ()))

    yield status
    controller.stop()
    cache.stop()


def test_the_count_is_of_existing_nodes_and_follows_them(sandbox, status):
    selectors = [{"regexMatch": {"pattern": "^a"}}, {"labelMatch": {"matchLabels": {"rack": "a"}}}]
    sandbox.create(HYPER_NODE, hyper_node_document("rack", nodes=["absent-node"], selectors=selectors))
    sandbox.create(HYPER_NODE, hyper_node_document("block", 2, children=["rack", "absent"]))
    eventually(lambda: status("block") == (0, "Ready"))

    add_node(sandbox, "a0", labels={"rack": "a"})
    add_node(sandbox, "b0", labels={"rack": "a"})
    eventually(lambda: status("block") == status("rack") == (2, "Ready"))

    sandbox.patch(NODE, "", "b0", {"metadata": {"labels": {"rack": None}}})
    eventually(lambda: status("block") == (1, "Ready"))
    sandbox.delete(NODE, "", "a0")
    eventually(lambda: status("block") == (0, "Ready"))


def test_one_that_is_set_aside_says_why_until_it_is_mended(sandbox, status):
    add_node(sandbox, "n")
    sandbox.create(HYPER_NODE, hyper_node_document("rack", nodes=["n"]))
    for name in ("east", "west"):
        sandbox.create(HYPER_NODE, hyper_node_document(name, 2, children=["rack"]))

    eventually(lambda: status("rack") == (0, "SeveralParents"))
    [condition] = sandbox.get(HYPER_NODE, "", "rack")["status"]["conditions"]
    assert condition["status"] == "False"
    assert "east and west" in condition["message"]
    eventually(lambda: len(sandbox.list(EVENT, fields={"reason": "SeveralParents"}).items) == 1)

    sandbox.delete(HYPER_NODE, "", "west")
    eventually(lambda: status("rack") == status("east") == (1, "Ready"))


def test_a_right_status_is_not_rewritten_and_others_conditions_stay():
    theirs = {"type": "Cabled", "status": "True", "reason": "Checked", "message": ""}
    first = convert({"metadata": {"generation": 4}, "status": {"conditions": [theirs]}}, HyperNode)

    written = hyper_nodes.status_changes(first, 3, None, "2030-01-01T00:00:00Z")

    assert written["conditions"][0] == theirs
    stored = convert({"metadata": {"generation": 4}, "status": written}, HyperNode)
    assert hyper_nodes.status_changes(stored, 3, None, "2031-01-01T00:00:00Z") == {}
