"""HyperNodes, and who holds each node's GPUs."""

# ruff: noqa: F811

import pytest

from controlplane.db.mirror.models import HyperNode, Node
from scheduler.manifests import names
from scheduler.manifests.kinds import HYPER_NODE, JOB, NODE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import GPU
from scheduler.plan.reports import Changes, NodeReport
from tests.controlplane.tasks.publishing.test_mirror import JOB_SPEC, OWNER, world  # noqa: F401
from tests.support.workloads import pod_spec

pytestmark = pytest.mark.django_db


def put_pod(world, name, group, gpus, phase="Running", **spec):
    meta = {"annotations": {names.GROUP_NAME: group}}
    world.put(POD, name, meta, spec=pod_spec(gpus) | spec, status={"phase": phase})


def holders(world, allocated=None):
    if allocated is not None:
        world.publisher.offer(
            Changes(
                nodes={
                    "n": NodeReport("n", {GPU: 8}, {GPU: allocated}, True, False, gpus=8000, gpus_held=allocated * 1000)
                }
            )
        )
    world.flush()
    return Node.objects.get().holders


def put_domain(world, name, tier, *members):
    world.put(HYPER_NODE, name, spec={"tier": tier, "members": members})


def child(name):
    return {"type": "HyperNode", "selector": {"exactMatch": {"name": name}}}


def places(world):
    world.flush()
    return {row.name: (row.parent, row.nodes, row.fault) for row in HyperNode.objects.all()}


def test_holders_follow_pods_their_job_and_its_tenant(world):
    world.put(NODE, "n", status={"allocatable": {GPU: "8"}})
    for name in ("a", "b"):
        put_pod(world, name, "train-u-train", 2, nodeName="n")
    put_pod(world, "waiting", "train-u-train", 2)
    assert holders(world, 5) == [["PodGroup/team/train-u-train", "", "", 4], ["", "", "", 1]]

    world.put(JOB, "train", spec=JOB_SPEC)
    world.put(POD_GROUP, "train-u-train", {"ownerReferences": [OWNER]})
    world.report("train-u-train")
    assert holders(world)[0] == ["Job/team/train", "ml", "", 4]

    world.put(QUEUE, "ml", {"labels": {names.TENANT: "vision"}}, spec={"allowedNamespaces": ["team"]})
    assert holders(world, 3) == [["Job/team/train", "ml", "vision", 3]]

    put_pod(world, "a", "train-u-train", 2, "Succeeded", nodeName="n")
    assert holders(world, 2) == [["Job/team/train", "ml", "vision", 2]]
    world.store(POD).replace([])
    assert holders(world) == [["", "", "", 2]]


def test_domains_follow_nodes_and_each_other(world):
    put_domain(world, "rack", 1, {"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": "1"}}}})
    put_domain(world, "spine", 2, child("rack"))
    world.put(NODE, "n", {"labels": {"rack": "1"}})
    assert places(world) == {"rack": ("spine", ["n"], ""), "spine": ("", ["n"], "")}

    put_domain(world, "rival", 2, child("rack"))
    assert places(world) == {"rack": ("", [], "SeveralParents"), "spine": ("", [], ""), "rival": ("", [], "")}

    world.store(HYPER_NODE).replace([each for each in world.store(HYPER_NODE).all() if each.key != "rival"])
    assert places(world)["spine"] == ("", ["n"], "")
    world.put(NODE, "n", {"labels": {"rack": "2"}})
    world.put(HYPER_NODE, "odd", spec={"tier": "high"})
    assert places(world) == {"rack": ("spine", [], ""), "spine": ("", [], ""), "odd": ("", [], "Unreadable")}


def test_a_drained_node_names_its_hero(world):
    taint = {"key": names.DRAIN_TAINT, "value": "ml", "effect": "NoSchedule"}
    world.put(NODE, "n", {"annotations": {names.DRAIN_OWNER: "team/hero"}}, spec={"taints": [taint]})
    world.flush()

    assert Node.objects.values_list("draining", "drained_for").get() == (True, "team/hero")
