import numpy as np
import pytest

from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state.network.fabric import WHOLE_CLUSTER, fabric_of
from scheduler.state.network.tree import Tree
from tests.support.fabrics import hyper_node_document

NODES = [Node(ObjectMeta(name=name, labels={"rack": name[0]})) for name in ("a0", "a1", "b0", "c0")]


def domain(name, tier=1, **members):
    return convert(hyper_node_document(name, tier, **members), HyperNode)


@pytest.mark.parametrize(
    ("added", "faults"),
    [
        pytest.param([domain("p", 2, children=["a", "absent"])], {}, id="a missing child adds nothing"),
        pytest.param([domain("p", 2, children=["p"])], {"p": "Cycle"}, id="its own child"),
        pytest.param(
            [domain("p", 2, children=["q", "a"]), domain("q", 3, children=["p"]), domain("top", 4, children=["q"])],
            {"p": "Cycle", "q": "Cycle"},
            id="a cycle, and not what is above or below it",
        ),
        pytest.param([domain(name, 2, children=["a"]) for name in "pq"], {"a": "SeveralParents"}, id="two parents"),
        pytest.param([domain("p", 1, children=["a"])], {"p": "TierNotAboveChild"}, id="level with its child"),
        pytest.param([domain("p", 2), domain("q", 2, children=["a"])], {"p": "InvalidMember"}, id="no members"),
    ],
)
def test_only_what_is_at_fault_is_set_aside(added, faults):
    given = {each.key: each for each in [domain("a", nodes=["a0"]), *added]}

    tree = Tree(given)

    assert {name: fault.reason for name, fault in tree.faults.items()} == faults
    assert tree.sound.keys() == given.keys() - faults.keys()


def test_a_long_cycle_needs_no_recursion():
    ring = [domain(f"d{i}", children=[f"d{(i + 1) % 3000}"]) for i in range(3000)]

    assert len(Tree({each.key: each for each in ring}).faults) == 3000


@pytest.mark.parametrize(
    ("selector", "nodes"),
    [
        ({"exactMatch": {"name": "b0"}}, ["b0"]),
        ({"exactMatch": {"name": "absent"}}, []),
        ({"regexMatch": {"pattern": "0"}}, ["a0", "b0", "c0"]),
        ({"labelMatch": {"matchLabels": {"rack": "a"}}}, ["a0", "a1"]),
        ({"labelMatch": {}}, []),
    ],
)
def test_a_selector_picks_nodes(selector, nodes):
    assert fabric_of([domain("rack", selectors=[selector])], NODES).nodes_in("rack") == nodes


def test_tiers_hold_their_descendants_nodes_and_the_last_holds_all():
    racks = [domain("a", nodes=["a0", "a1"]), domain("b", nodes=["b0", "a1"])]

    fabric = fabric_of([*racks, domain("block", 3, children=["a", "b"])], NODES)

    ones = np.ones(len(NODES))
    sizes = [(each.number, dict(zip(each.domains, each.sums(ones), strict=True))) for each in fabric.tiers]
    assert sizes == [(1, {"a": 2, "b": 2}), (3, {"block": 3}), (4, {WHOLE_CLUSTER: 4})]
