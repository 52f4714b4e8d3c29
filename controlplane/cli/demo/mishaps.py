"""The demo's failing hardware: a node that rejects pods until it is quarantined, and now and then one that dies."""

from collections import defaultdict

from controlplane.cli.demo.estate import H100, L4
from controlplane.cli.demo.workload import DEMO_LABEL, OPENING
from controlplane.cluster.port import Cluster
from controlplane.sandbox import DEAD, FAULT, REJECTING
from scheduler.manifests.codec import decode
from scheduler.manifests.health import is_quarantined
from scheduler.manifests.kinds import NODE, POD
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.names import GPU_MODEL, GROUP_NAME

#: Time is counted in jobs offered. A node stays dead for longer than Pumice waits before it removes a lost pod.
FIRST_DEATH, DEAD_FOR, DEATH_EVERY = len(OPENING) + 3, 60, 120
#: Those of the opening have started by then.
SICKENING = len(OPENING)


def befall(cluster: Cluster, number: int) -> None:
    """Does what is due before the job of that number. It may be called again. A user's own faults are left alone."""
    if number < SICKENING:
        return
    nodes = [node for item in cluster.list(NODE).items if isinstance(node := decode(NODE, item), Node)]
    age = (number - FIRST_DEATH) % DEATH_EVERY
    for node in nodes:
        # A sick node is mended, and waits for a visitor to release it.
        if is_quarantined(node) if _ours(node) == REJECTING else _ours(node) == DEAD and age >= DEAD_FOR:
            _set_fault(cluster, node.key, None)
    sound = [node for node in nodes if FAULT not in node.metadata.annotations]
    if number == SICKENING and REJECTING not in map(_ours, nodes):
        busy = {pod.spec.node_name for pod in _running(cluster)}
        for node in [each for each in sound if _model(each) == L4.product and each.key not in busy][-1:]:
            _set_fault(cluster, node.key, REJECTING)
    # The hero needs the racks of H100s.
    mortal = {each.key for each in sound if _model(each) != H100.product}
    if age == 0 and DEAD not in map(_ours, nodes) and (victim := _under_a_gang(_running(cluster), mortal)):
        _set_fault(cluster, victim, DEAD)


def _under_a_gang(pods: list[Pod], nodes: set[str]) -> str:
    """One of `nodes` under the youngest gang that spans several, which has the longest to go."""
    gangs: defaultdict[str, set[str]] = defaultdict(set)
    for pod in sorted(pods, key=lambda each: -each.metadata.created):
        if DEMO_LABEL in pod.metadata.labels:
            gangs[pod.metadata.annotations.get(GROUP_NAME, pod.key)].add(pod.spec.node_name)
    return next((max(held & nodes) for held in gangs.values() if len(held) > 1 and held & nodes), "")


def _running(cluster: Cluster) -> list[Pod]:
    items = cluster.list(POD, fields={"status.phase": "Running"}).items
    return [pod for item in items if isinstance(pod := decode(POD, item), Pod) and not pod.metadata.deletion_timestamp]


def _model(node: Node) -> str:
    return node.metadata.labels.get(GPU_MODEL, "")


def _ours(node: Node) -> str:
    """The fault that the demo has given it, if that still stands."""
    fault = node.metadata.annotations.get(FAULT, "")
    return fault if node.metadata.annotations.get(DEMO_LABEL) == fault else ""


def _set_fault(cluster: Cluster, node: str, fault: str | None) -> None:
    cluster.patch(NODE, "", node, {"metadata": {"annotations": {FAULT: fault, DEMO_LABEL: fault}}})
