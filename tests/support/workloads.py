"""Small workloads, written straight to a cluster."""

from scheduler.manifests.kinds import NODE, POD, POD_GROUP
from scheduler.manifests.names import GPU, GROUP_NAME


def add_node(cluster, name, gpus=8, labels=None):
    room = {"cpu": "64", "memory": "256Gi", "pods": "110", GPU: str(gpus)}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.create(NODE, {"metadata": {"name": name, "labels": labels or {}}})
    cluster.patch(NODE, "", name, {"status": status}, status=True)


def pod_spec(gpus=1, **fields):
    container = {"name": "main", "image": "trainer", "resources": {"limits": {GPU: str(gpus)}}}
    return {"schedulerName": "volcano", "containers": [container], **fields}


def add_gang(cluster, name, pods=1, gpus=1, namespace="default", **spec):
    group = {"metadata": {"namespace": namespace, "name": name}, "spec": {"minMember": max(pods, 1), **spec}}
    cluster.create(POD_GROUP, group)
    for index in range(pods):
        metadata = {"namespace": namespace, "name": f"{name}-{index}", "annotations": {GROUP_NAME: name}}
        cluster.create(POD, {"metadata": metadata, "spec": pod_spec(gpus)})


def node_of(cluster, pod, namespace="default"):
    return cluster.get(POD, namespace, pod)["spec"].get("nodeName")
