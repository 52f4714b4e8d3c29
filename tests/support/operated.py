"""JobSets and LeaderWorkerSets as their users write them."""

from scheduler.manifests.kinds import POD, STATEFUL_SET
from scheduler.manifests.kubernetes.operators import JOB_SET_NAME, LWS_NAME, LWS_REPLICA, LWS_WORKER, REPLICATED_JOB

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


def below(owner):
    meta = owner["metadata"]
    own = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"]}
    return {"namespace": meta["namespace"], "ownerReferences": [own | {"controller": True}]}


def child_job(owner, part, index=0, **meta):
    """What JobSet's operator makes."""
    name, spec = owner["metadata"]["name"], part["template"]["spec"]
    labels = {JOB_SET_NAME: name, REPLICATED_JOB: part["name"]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": f"{name}-{part['name']}-{index}", "labels": labels, **below(owner), **meta},
        "spec": spec | {"template": spec["template"] | {"metadata": {"labels": labels}}},
    }


def add_replicas(cluster, owner):
    """What LeaderWorkerSet's operator and the StatefulSets make."""
    name, group = owner["metadata"]["name"], owner["spec"]["leaderWorkerTemplate"]

    def add_pod(pod_name, above, replica, index):
        labels = {LWS_NAME: name, LWS_REPLICA: str(replica), LWS_WORKER: str(index)}
        meta = {"name": pod_name, "labels": labels, **below(above)}
        return cluster.create(POD, {"metadata": meta, "spec": group["workerTemplate"]["spec"]})

    leaders = cluster.create(STATEFUL_SET, {"metadata": {"name": name, **below(owner)}})
    for replica in range(owner["spec"]["replicas"]):
        leader = add_pod(f"{name}-{replica}", leaders, replica, 0)
        workers = cluster.create(STATEFUL_SET, {"metadata": {"name": f"{name}-{replica}", **below(leader)}})
        for index in range(1, group["size"]):
            add_pod(f"{name}-{replica}-{index}", workers, replica, index)
