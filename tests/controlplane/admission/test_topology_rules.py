import pytest

from controlplane.admission import Admission
from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import HYPER_NODE, POD_GROUP, QUEUE
from tests.support.fabrics import hyper_node_document
from tests.support.submissions import queue_document

TERM = {"podGroupSelector": {"matchLabels": {"app": "a"}}, "topologyTier": 0}


@pytest.fixture
def cluster(sandbox):
    sandbox.admission = Admission(sandbox).review
    return sandbox


def expression(operator, *values):
    return {"matchExpressions": [{"key": "rack", "operator": operator, "values": list(values)}]}


def create_group(cluster, **terms):
    cluster.create(QUEUE, queue_document("lab"))
    spec = {"queue": "lab", "topologyAffinity": {"podGroupAntiAffinity": terms}}
    return cluster.create(POD_GROUP, {"metadata": {"namespace": "default", "name": "g"}, "spec": spec})


@pytest.mark.parametrize(
    ("selectors", "named"),
    [
        ([], "at least one member"),
        ([{}], "exactly one of"),
        ([{"exactMatch": {"name": "a"}, "regexMatch": {"pattern": "a"}}], "exactly one of"),
        ([{"regexMatch": {"pattern": "a-[0-9"}}], r"members\[0\].selector.regexMatch.pattern"),
        ([{"regexMatch": {"pattern": r"(a)\1"}}], "RE2"),
        ([{"regexMatch": {"pattern": "a" * 1025}}], "1 to 1024 characters"),
        ([{"labelMatch": expression("Like", "a")}], "Like"),
        ([{"labelMatch": expression("NotIn")}], "needs values"),
    ],
)
def test_a_bad_hyper_node_is_refused_new_or_as_an_update(cluster, selectors, named):
    bad = hyper_node_document("rack", selectors=selectors)
    with pytest.raises(Refused, match=named):
        cluster.create(HYPER_NODE, bad)

    cluster.create(HYPER_NODE, hyper_node_document("rack", nodes=["not-there-yet"]))
    with pytest.raises(Refused, match=named):
        cluster.patch(HYPER_NODE, "", "rack", bad)


def test_one_that_was_stored_unchecked_can_be_labelled(sandbox):
    sandbox.create(HYPER_NODE, hyper_node_document("rack"))
    sandbox.admission = Admission(sandbox).review

    assert sandbox.patch(HYPER_NODE, "", "rack", {"metadata": {"labels": {"a": "b"}}})["metadata"]["labels"]


def test_good_anti_affinity_terms_are_kept(cluster):
    terms = {"required": [TERM], "preferred": [{"podGroupSelector": {}, "topologyTierName": "rack", "weight": 100}]}

    assert create_group(cluster, **terms)["spec"]["topologyAffinity"] == {"podGroupAntiAffinity": terms}


@pytest.mark.parametrize(
    ("kind", "changes", "named"),
    [
        ("required", {"podGroupSelector": None}, r"required\[0\].podGroupSelector"),
        ("required", {"topologyTierName": "rack"}, "exactly one of topologyTier and"),
        ("required", {"topologyTier": None}, "exactly one of topologyTier and"),
        ("required", {"weight": 5}, "only a preferred term"),
        ("required", {"namespaceSelector": expression("In")}, "namespaceSelector.matchExpressions"),
        ("preferred", {}, "use 1 to 100"),
        ("preferred", {"weight": 101}, r"preferred\[0\].weight"),
    ],
)
def test_a_bad_anti_affinity_term_is_refused(cluster, kind, changes, named):
    with pytest.raises(Refused, match=named):
        create_group(cluster, **{kind: [TERM | changes]})


def test_an_update_is_held_to_the_terms_but_not_to_its_queue(cluster):
    create_group(cluster, required=[TERM])
    cluster.patch(QUEUE, "", "lab", {"status": {"state": "Closed"}}, status=True)
    bad = {"topologyAffinity": {"podGroupAntiAffinity": {"preferred": [TERM]}}}

    with pytest.raises(Refused, match="use 1 to 100"):
        cluster.patch(POD_GROUP, "default", "g", {"spec": bad})
    assert cluster.patch(POD_GROUP, "default", "g", {"spec": {"minMember": 2}})["spec"]["minMember"] == 2
