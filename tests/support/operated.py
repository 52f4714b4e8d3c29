"""JobSets and LeaderWorkerSets as their users write them."""

GPU = "nvidia.com/gpu"


def template(gpus=1, **spec):
    resources = {"limits": {GPU: str(gpus)}} if gpus else {"requests": {"cpu": "1"}}
    container = {"name": "node", "image": "example.com/train", "resources": resources}
    return {"spec": {"schedulerName": "volcano", "containers": [container], **spec}}


def replicated(name, pods, gpus=1, *, replicas=1, after=None, **spec):
    """`after` has the status that it waits for, by the name of another."""
    job = {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": template(gpus), **spec}
    needs = {"dependsOn": [{"name": on, "status": status} for on, status in after.items()]} if after else {}
    return {"name": name, "replicas": replicas, "template": {"spec": job}, **needs}


def job_set(name, *parts, namespace="default", annotations=None, **spec):
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations or {}},
        "spec": {"replicatedJobs": list(parts), **spec},
    }


def leader_worker_set(name, replicas, size, gpus=1, *, namespace="default", **spec):
    group = {"size": size, "workerTemplate": template(gpus)}
    return {
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": replicas, "leaderWorkerTemplate": group, **spec},
    }
