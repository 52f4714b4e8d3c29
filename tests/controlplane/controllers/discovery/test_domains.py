import msgspec
from hypothesis import given
from hypothesis import strategies as st

from controlplane.controllers.discovery.config import LabelSource
from controlplane.controllers.discovery.domains import writes_for
from controlplane.controllers.discovery.labels import label_domains
from controlplane.controllers.discovery.ufm import ufm_domains
from controlplane.controllers.discovery.ufm_client import Port
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import TOPOLOGY_SOURCE
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state.network.tree import Tree
from tests.support.fabrics import hyper_node_document, ports

CABLING = st.dictionaries(st.sampled_from(["a", "A", "b", "c d", "é"]), st.sets(st.sampled_from("uvwxyz"), min_size=1))


def found(**switches):
    return ufm_domains(msgspec.convert(ports(**switches), list[Port]))


def stored(name, tier=1, source=None, **members):
    labels = {TOPOLOGY_SOURCE: source} if source else {}
    return convert(hyper_node_document(name, tier, labels=labels, **members), HyperNode)


def after(before, writes):
    kept = {each.key: each for each in before if each not in writes.deletions}
    return kept | {wanted.key: wanted for wanted, _ in writes.puts}


def test_ports_without_a_peer_or_a_usable_host_name_join_nothing():
    loose = [Port("Computer IB Port", host, peer) for host in ("a", "b") for peer in (None, "", "N/A")]
    unnamed = [Port("Computer IB Port", "ConnectX6 HCA", switch) for switch in ("s1", "s2")]
    linked = [Port("Computer IB Port", "A", "s1"), Port("Computer IB Port", "b", "s2"), Port()]

    domains = ufm_domains(loose + unnamed + linked)

    assert [each.members for each in domains.values() if each.tier == 1] == [{"a"}, {"b"}]


def test_volcanos_leaves_keep_their_names():
    before = [
        stored("leaf-hn-0", source="ufm", nodes=["c", "b"]),
        stored("spine-hn", 2, source="ufm", children=["leaf-hn-0"]),
    ]

    writes = writes_for("ufm", found(s0=["a"], s1=["b", "c"]), before)

    assert after(before, writes).keys() == {"leaf-hn-0", "leaf-hn-s0", "spine-hn"}


def test_others_hyper_nodes_are_never_written_even_if_they_hold_the_name():
    before = [stored("spine-hn", 2, children=["mine"]), stored("leaf-hn-s1", source="label", nodes=["a"])]

    writes = writes_for("ufm", found(s1=["a"]), before)

    assert [current for _, current in writes.puts] == [None, None]
    assert len(after(before, writes)) == 4


def test_a_child_leaves_its_parent_before_it_joins_another():
    def domains(**blocks):
        nodes = [Node(ObjectMeta(name=rack, labels={"rack": rack, "block": block})) for rack, block in blocks.items()]
        return label_domains(LabelSource({"x": ("rack", "block")}), nodes)

    before = after([], writes_for("label", domains(a="east", b="west", c="west"), [])).values()

    writes = writes_for("label", domains(a="east", b="east", c="west"), before)

    assert [wanted.key for wanted, _ in writes.puts] == ["hypernode-x-tier2-west", "hypernode-x-tier2-east"]


def test_label_values_that_are_no_names_get_distinct_ones():
    values = ["r-1", "R-1", "r_1", "r.1", "", "x" * 63]
    nodes = [Node(ObjectMeta(name=f"n{i}", labels={"rack": value})) for i, value in enumerate(values)]

    tree = after([], writes_for("label", label_domains(LabelSource({"A_2": ("rack",), "b": ("rack",)}), nodes), []))

    assert len(tree) == len(values)
    assert all(is_dns_subdomain(name) and name.startswith("hypernode-a-2-tier1-") for name in tree)


@given(st.lists(CABLING.filter(bool), min_size=1, max_size=3))
def test_any_recabling_settles_in_one_pass_on_a_sound_tree(cablings):
    tree = {}
    for cabling in cablings:
        tree = after(tree.values(), writes_for("ufm", found(**cabling), tree.values()))

        leaves = [{one.selector.exact_match.name for one in tree[name].spec.members} for name in Tree(tree).parents]
        assert not Tree(tree).faults
        assert len(tree) == len(leaves) + 1
        assert sum(map(len, leaves)) == len(set().union(*cabling.values()))
        assert all(any(hosts <= leaf for leaf in leaves) for hosts in cabling.values())
        assert not writes_for("ufm", found(**cabling), tree.values())
