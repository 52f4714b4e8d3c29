"""Manifests for job queueing, and a way to read what became of them."""

import json

from scheduler.manifests.kinds import BATCH_JOB, QUEUE_UNIT

FINISHED = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}


def template(**requests):
    container = {"name": "main", "image": "busybox", "resources": {"requests": requests}}
    return {"spec": {"restartPolicy": "Never", "containers": [container]}}


def held_job(name, cpu=1, namespace="default", **metadata):
    spec = {"suspend": True, "template": template(cpu=cpu)}
    return {"metadata": {"name": name, "namespace": namespace, **metadata}, "spec": spec}


def elastic_quota(cpu=1, namespace="default", policy=""):
    labels = {"kube-queue/queue-policy": policy} if policy else {}
    return {"metadata": {"name": "team", "namespace": namespace, "labels": labels}, "spec": {"max": {"cpu": cpu}}}


def quota_tree(*children, **root):
    spec = {"root": {"name": "root", "children": list(children), **root}}
    return {"metadata": {"name": "tree", "namespace": "kube-system"}, "spec": spec}


def stored(cluster, kind):
    return {each["metadata"]["name"]: each for each in map(json.loads, map(bytes, cluster.list(kind).items))}


def released(cluster):
    """The batch Jobs that are not suspended."""
    return sorted(name for name, job in stored(cluster, BATCH_JOB).items() if not job["spec"].get("suspend"))


def phases(cluster):
    return {name: unit.get("status", {}).get("phase") for name, unit in stored(cluster, QUEUE_UNIT).items()}


def gpu_job(name, gpus=2, pods=1, namespace="vision", pod=None, **metadata):
    """Suspended, and for kube-scheduler unless `pod` says otherwise."""
    container = {"name": "main", "image": "busybox", "resources": {"limits": {"nvidia.com/gpu": str(gpus)}}}
    spec = {"restartPolicy": "Never", "containers": [container], **(pod or {})}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": {"suspend": True, "parallelism": pods, "template": {"spec": spec}},
    }
