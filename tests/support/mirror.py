"""Builders that put rows straight into the mirror. Any column can be given by name."""

from datetime import timedelta

from django.utils import timezone

from controlplane.db.mirror.models import HyperNode, Job, Node, Pod, Queue, SchedulerHealth
from scheduler.manifests.names import GPU


def _saved(model, **columns):
    row = model(**{"uid": f"uid-{columns['name']}", "version": 1, "created_at": timezone.now()} | columns)
    row.save()
    return row


def queue_row(name, **columns):
    return _saved(Queue, **{"key": name, "name": name, "state": "Open"} | columns)


def node_row(name, *, gpus=8, allocated=0, state="ready", **columns):
    free = gpus - allocated if state == "ready" else 0
    defaults = {
        "gpu_model": "H100",
        "gpus_allocated": allocated,
        "gpus_free": free,
        "gpus_unavailable": gpus - allocated - free,
        "allocatable": {GPU: gpus},
        "allocated": {GPU: allocated},
    }
    columns = defaults | {"gpus": gpus} | columns
    exact = {key.replace("gpus", "thousandths"): each * 1000 for key, each in columns.items() if key.startswith("gpus")}
    return _saved(Node, key=name, name=name, state=state, **exact | columns)


def job_row(name, *, namespace="team", kind="Job", state="waiting", gpus=8, age=0, reasons=(), **columns):
    """`age` is in seconds, and `reasons` are the engine's."""
    data = [reason.as_data() for reason in reasons]
    held, pending = gpus * (state == "running"), gpus * (state == "waiting")
    defaults = {
        "key": f"{kind}/{namespace}/{name}",
        "group": name,
        "queue": "default",
        "min_member": 1,
        "created_at": timezone.now() - timedelta(seconds=age),
        "gpus_held": held,
        "thousandths": columns.get("gpus_held", held) * 1000,
        "gpus_pending": pending,
        "requested": {GPU: gpus},
        "allocated": {GPU: held} if held else {},
        "pending": {GPU: pending} if pending else {},
        "reasons": data,
        **{f"reason_{part}": data[0][part] for part in ("code", "title", "summary") if data},
    }
    return _saved(Job, name=name, namespace=namespace, kind=kind, state=state, gpus=gpus, **defaults | columns)


def pod_row(job, name, **columns):
    defaults = {"key": f"{job.namespace}/{name}", "namespace": job.namespace, "group": job.group, "phase": "Running"}
    return _saved(Pod, name=name, **defaults | {"thousandths": columns.get("gpus", 0) * 1000} | columns)


def health_row(identity="worker", *, age=0, **columns):
    at = timezone.now() - timedelta(seconds=age)
    defaults = {"leading": True, "reported_at": at, "last_session_at": at, "last_session_seconds": 0.01}
    return SchedulerHealth.objects.create(identity=identity, **defaults | columns)


def held_node(name, *shares, **columns):
    """Each share is a job's row and its GPUs on the node."""
    holders = [[job.key, job.queue, job.tenant, gpus] for job, gpus in shares]
    return node_row(name, allocated=sum(gpus for _, gpus in shares), holders=holders, **columns)


def domain_row(name, nodes=(), *, tier=1, **columns):
    defaults = {"tier_name": {1: "rack", 2: "spine"}.get(tier, ""), "node_count": len(nodes)}
    return _saved(HyperNode, key=name, name=name, tier=tier, nodes=list(nodes), **defaults | columns)
