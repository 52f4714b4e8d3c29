"""Two racks of two nodes, with small jobs on both, and a hero that needs a whole one. rack-b is the cheaper."""

import json

from scheduler.manifests.kinds import HYPER_NODE, NODE, POD, POD_GROUP, PRIORITY_CLASS, QUEUE
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT, GPU, GROUP_NAME, HERO_ENABLED
from tests.support.fabrics import hyper_node_document
from tests.support.workloads import add_gang, add_node, pod_spec

RACKS = {"rack-a": ("a-0", "a-1"), "rack-b": ("b-0", "b-1")}
#: The GPUs of the job on each node.
_HELD = {"a-0": 4, "a-1": 4, "b-0": 1, "b-1": 1}


def scatter(cluster, **pod_metadata):
    """Each job is `on-<node>`, with one pod of the same name."""
    cluster.create(PRIORITY_CLASS, {"metadata": {"name": "hero"}, "value": 1000})
    for name, labels in (("flagship", {HERO_ENABLED: "true"}), ("others", {})):
        spec = {"deserved": {GPU: "16"}, "reclaimable": False}
        cluster.create(QUEUE, {"metadata": {"name": name, "labels": labels}, "spec": spec})
        cluster.patch(QUEUE, "", name, {"status": {"state": "Open"}}, status=True)
    for rack, nodes in RACKS.items():
        cluster.create(HYPER_NODE, hyper_node_document(rack, nodes=nodes))
    for node, gpus in _HELD.items():
        add_node(cluster, node)
        add_gang(cluster, f"on-{node}", pods=0, queue="others")
        cluster.patch(POD_GROUP, "default", f"on-{node}", {"status": {"phase": "Running"}})
        add_pod(cluster, f"on-{node}", pod_spec(gpus, nodeName=node), **pod_metadata)
    hard = {"mode": "hard", "highestTierAllowed": 1}
    add_gang(cluster, "big", pods=2, gpus=8, queue="flagship", priorityClassName="hero", networkTopology=hard)


def add_pod(cluster, job, spec, **metadata):
    metadata = {"namespace": "default", "name": job, "annotations": {GROUP_NAME: job}, **metadata}
    cluster.create(POD, {"metadata": metadata, "spec": spec})


def marked_nodes(cluster):
    return sorted(
        node["metadata"]["name"]
        for node in (json.loads(bytes(raw)) for raw in cluster.list(NODE).items)
        if DRAIN_OWNER in node["metadata"].get("annotations", {})
        or any(taint["key"] == DRAIN_TAINT for taint in node.get("spec", {}).get("taints", ()))
    )
