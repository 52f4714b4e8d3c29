"""A small network in the mirror: two racks under a spine, and a node in neither. It is for the `cast`'s tenants."""

from scheduler.manifests.names import GPU
from scheduler.reasons.topology import TopologyUnfit
from tests.support.mirror import domain_row, held_node, job_row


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
