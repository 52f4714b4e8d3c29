"""A small network in the mirror: two racks under a spine, and a node in neither. It is for the `cast`'s tenants."""

from controlplane.answers.desk import desk
from controlplane.answers.question import Papers
from controlplane.answers.reader import Replica
from scheduler.engine.config import default_config
from scheduler.explain.world import World
from scheduler.manifests.names import GPU
from scheduler.reasons.topology import TopologyUnfit
from tests.support.builders import NOW, flatten, gang, node, pod, queue, typed
from tests.support.mirror import domain_row, held_node, job_row
from tests.support.racks import hyper_node, within


def running(name, tenant):
    return job_row(name, namespace=tenant, tenant=tenant, queue=tenant, state="running")


def two_racks():
    """Each rack has one idle node, and `big` needs two in one rack."""
    train, listen = running("train", "vision"), running("listen", "speech")
    held_node("a1", (train, 8))
    held_node("a2")
    held_node("b1", (listen, 4), (train, 2))
    held_node("b2")
    held_node("stray", (listen, 1))
    domain_row("rack-a", ["a1", "a2"], parent="spine")
    domain_row("rack-b", ["b1", "b2"], parent="spine")
    domain_row("spine", ["a1", "a2", "b1", "b2"], tier=2)
    unfit = TopologyUnfit(1, "rack", needed=2, fit=1, request={GPU: 8}, domain="rack-a", causes=(), elsewhere=2)
    return job_row("big", namespace="vision", tenant="vision", gpus=16, reasons=[unfit])


def count_room(monkeypatch):
    """Has the engine answer the map about the same cluster."""
    objects = [
        [node(name) for name in ("a1", "a2", "b1", "b2", "stray")],
        [hyper_node(f"rack-{rack}", 1, [f"{rack}1", f"{rack}2"], "rack") for rack in "ab"],
        hyper_node("spine", 2, ["rack-a", "rack-b"], "spine"),
        [pod(f"on-{host}", gpus=gpus, on=host) for host, gpus in (("a1", 8), ("b1", 6), ("stray", 1))],
        queue("default"),
        gang("big", 2, gpus=8, namespace="vision", spec=within(1)),
    ]
    papers = Papers(Replica(), World(map(typed, flatten(objects)), default_config(), NOW))
    monkeypatch.setattr(desk, "elsewhere", lambda question: (question.answer(papers), NOW))
