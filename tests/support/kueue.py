"""Builders for Kueue's objects: two racks of two nodes, a queue for heroes and one for others."""

import threading

from controlplane.cluster.port import Unavailable
from scheduler.kueue.manifests import API, POD_SET, POD_WORKLOAD, TAINT, WORKLOAD
from scheduler.manifests.kinds import NODE
from scheduler.manifests.names import GPU, HERO_ENABLED, HOSTNAME
from tests.support.builders import node, pod

RACK = "example.com/rack"
TOLERATION = {"key": TAINT, "value": "flagship", "effect": "NoSchedule"}
NO_DOMAIN = 'couldn\'t assign flavors to pod set main: topology "racks" allows to fit only 1 out of 2 pod(s)'
THEN = "2026-01-01T00:00:00Z"


def kueue_object(kind, name, namespace=None, labels=None, **fields):
    meta = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": API, "kind": kind, "metadata": meta, **fields}


def rack_nodes():
    return [node(f"{rack}{i}", labels={RACK: rack, "pool": "gpu"}) for rack in "ab" for i in (0, 1)]


def topology(*levels):
    return kueue_object("Topology", "racks", spec={"levels": [{"nodeLabel": each} for each in levels]})


def flavor(name="gpu", **spec):
    return kueue_object("ResourceFlavor", name, spec={"nodeLabels": {"pool": name}, "topologyName": "racks"} | spec)


def cluster_queue(name, gpus=16, *, heroes=False, flavors=("gpu",), **spec):
    quotas = [{"name": each, "resources": [{"name": GPU, "nominalQuota": gpus}]} for each in flavors]
    spec |= {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [GPU], "flavors": quotas}]}
    return kueue_object("ClusterQueue", name, labels={HERO_ENABLED: "true"} if heroes else None, spec=spec)


def kueue_setup(namespace="default"):
    return [
        topology(RACK, HOSTNAME),
        flavor(),
        kueue_object("WorkloadPriorityClass", "hero", value=1000),
        cluster_queue("flagship", heroes=True),
        cluster_queue("others"),
        *(kueue_object("LocalQueue", each, namespace, spec={"clusterQueue": each}) for each in ("flagship", "others")),
    ]


def template(gpus, **spec):
    main = {"name": "main", "image": "busybox", "resources": {"requests": {GPU: gpus}, "limits": {GPU: gpus}}}
    return {"spec": {"containers": [main], "restartPolicy": "Never", **spec}}


def condition(type, status, reason, message=""):
    return {"type": type, "status": status, "reason": reason, "message": message, "lastTransitionTime": THEN}


def workload(name, pod_set, status, **spec):
    made = kueue_object("Workload", name, "default", spec={"podSets": [{"name": "main"} | pod_set]} | spec)
    made["metadata"]["ownerReferences"] = [{"kind": "Job", "name": name, "uid": f"job-{name}", "controller": True}]
    return made | {"status": status}


def hero(*, count=2, gpus=8, says=NO_DOMAIN, tolerations=(TOLERATION,), request=None, record=None, **spec):
    pods = {"count": count, "template": template(gpus, tolerations=list(tolerations))}
    conditions = [condition("QuotaReserved", "False", "Pending", says)]
    conditions += [condition(f"pumice.dev/drain-{key}", "True", "Recorded", v) for key, v in (record or {}).items()]
    rank = {"priorityClassRef": {"kind": "WorkloadPriorityClass", "name": "hero"}, "priority": 1000}
    return workload(
        "big",
        pods | {"topologyRequest": {"required": RACK} | (request or {})},
        {"conditions": conditions},
        **{"queueName": "flagship"} | rank | spec,
    )


def admission(queue, gpus, hosts):
    places = {"valuesPerLevel": [{"individual": {"roots": list(hosts)}}], "podCounts": {"universal": 1}}
    assigned = {"name": "main", "flavors": {GPU: "gpu"}, "resourceUsage": {GPU: gpus * len(hosts)}}
    assigned["topologyAssignment"] = {"levels": [HOSTNAME], "slices": [places]}
    return {"clusterQueue": queue, "podSetAssignments": [assigned]}


def admitted(name, gpus, *hosts, queue="others", tolerations=(), **spec):
    status = {"admission": admission(queue, gpus, hosts), "conditions": [condition("QuotaReserved", "True", "Yes")]}
    pods = {"count": len(hosts), "template": template(gpus, tolerations=list(tolerations))}
    return workload(name, pods, status, queueName=queue, **spec)


def pod_of(owner, gpus, host, **given):
    marks = {"labels": {POD_SET: "main"}, "annotations": {POD_WORKLOAD: owner}}
    return pod(f"{owner}-{host}", gpus=gpus, on=host, **marks, **given)


def told(workload):
    """Pumice's conditions, and Evicted if it is true."""
    conditions = (each for each in workload.get("status", {}).get("conditions", ()) if each["status"] == "True")
    return {each["type"]: each["message"] for each in conditions if each["type"].startswith(("pumice.", "Evicted"))}


def tainted(nodes):
    return sorted(each["metadata"]["name"] for each in nodes if TAINT in str(each["spec"].get("taints")))


class Mortal:
    """A worker's connection. After one write to a node or a Workload, nothing more that it sends arrives."""

    def __init__(self, cluster):
        self._cluster, self._lock, self.is_dead = cluster, threading.Lock(), False

    def __getattr__(self, name):
        return getattr(self._cluster, name)

    def patch(self, kind, *arguments, **options):
        with self._lock:
            if self.is_dead:
                raise Unavailable(0, "killed")
            answer = self._cluster.patch(kind, *arguments, **options)
            self.is_dead = kind in (NODE, WORKLOAD)
            return answer
