"""The shorthand steps of a case, written out as Kubernetes manifests."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from api import Object

SCHEDULING = "scheduling.volcano.sh/v1beta1"
WORKLOAD_LABEL = "rig/workload"
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"
GPU = "nvidia.com/gpu"
SUFFIXES = {"m": Decimal("0.001"), "": Decimal(1)}
SUFFIXES |= {unit: Decimal(1000) ** (i + 1) for i, unit in enumerate("kMGTPE")}
SUFFIXES |= {f"{unit}i": Decimal(1024) ** (i + 1) for i, unit in enumerate("KMGTPE")}


def quantity(value: Any) -> Decimal | None:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([a-zA-Z]*)", str(value))
    return Decimal(match[1]) * SUFFIXES[match[2]] if match and match[2] in SUFFIXES else None


def times(value: str, count: int) -> str:
    match = re.fullmatch(r"([\d.]+)(.*)", value)
    assert match, f"not a quantity: {value}"
    return f"{Decimal(match[1]) * count}{match[2]}"


def with_times(value: Any) -> Any:
    """Turns each string like `now+30s` into that moment."""
    if isinstance(value, dict):
        return {key: with_times(each) for key, each in value.items()}
    if isinstance(value, list):
        return [with_times(each) for each in value]
    if isinstance(value, str) and (match := re.fullmatch(r"now([+-]\d+)s", value)):
        return (datetime.now(UTC) + timedelta(seconds=int(match[1]))).strftime("%Y-%m-%dT%H:%M:%SZ")
    return value


def merged(base: Any, extra: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(extra, dict)):
        return extra
    return {**base, **{key: merged(base.get(key), value) for key, value in extra.items()}}


def resource_list(given: Object) -> dict[str, str]:
    return {GPU if name == "gpu" else name: str(amount) for name, amount in given.items()}


def strings(given: Object | None) -> dict[str, str]:
    return {key: str(value) for key, value in (given or {}).items()}


def nodes(step: Object) -> list[Object]:
    names = [f"{step['name']}-{i}" for i in range(step["count"])] if "count" in step else [step["name"]]
    capacity = {"cpu": 32, "memory": "128Gi", "pods": 110} | {
        k: step[k] for k in ("cpu", "memory", "pods", "gpu") if k in step
    }
    capacity = resource_list(capacity | step.get("resources", {}))
    return [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/hostname": name, **strings(step.get("labels"))},
                "annotations": strings(step.get("annotations")),
            },
            "spec": {"taints": step.get("taints", []), "unschedulable": step.get("unschedulable", False)},
            "status": {
                "capacity": capacity,
                "allocatable": capacity,
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        }
        for name in names
    ]


def queue(step: Object) -> list[Object]:
    meta = {key: step[key] for key in ("name", "namespace", "annotations", "labels") if key in step}
    spec = {key: value for key, value in step.items() if key not in meta}
    for key in spec.keys() & {"capability", "deserved", "guarantee"}:
        amounts = resource_list(spec[key])
        spec[key] = {"resource": amounts} if key == "guarantee" else amounts
    kind = "NamespaceQueue" if "namespace" in meta else "Queue"
    return [{"apiVersion": SCHEDULING, "kind": kind, "metadata": meta, "spec": spec}]


def priority(step: Object) -> list[Object]:
    fields = {key: value for key, value in step.items() if key != "name"}
    return [
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": step["name"]}, **fields}
    ]


def requests(step: Object) -> dict[str, str]:
    asked = {"cpu": 1, "memory": "1Gi"} | {k: step[k] for k in ("cpu", "memory", "gpu") if k in step}
    return {name: amount for name, amount in resource_list(asked | step.get("resources", {})).items() if amount != "0"}


def pods(step: Object, group: str | None = None) -> list[Object]:
    container = {
        "name": "main",
        "image": "busybox",
        "resources": {"requests": requests(step), "limits": requests(step)},
    }
    spec = {
        "schedulerName": "volcano",
        "restartPolicy": "Never",
        "containers": [merged(container, step.get("container", {}))],
    }
    if "priority" in step:
        spec["priorityClassName"] = step["priority"]
    annotations = strings(step.get("podAnnotations"))
    if group := step.get("group", group):
        annotations[GROUP_ANNOTATION] = group
    elif "queue" in step:
        annotations["scheduling.volcano.sh/queue-name"] = step["queue"]
    running = step.get("running", [])
    return [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": f"{step['name']}-{i}",
                "namespace": step.get("namespace", "default"),
                "labels": {WORKLOAD_LABEL: step["name"], **strings(step.get("podLabels"))},
                "annotations": annotations,
            },
            "spec": merged(spec, step.get("pod", {})) | ({"nodeName": running[i]} if i < len(running) else {}),
            **({"status": {"phase": "Running"}} if i < len(running) else {}),
        }
        for i in range(step.get("replicas", 1))
    ]


def gang(step: Object) -> list[Object]:
    if "group" in step:
        return pods(step)
    least = step.get("min", step.get("replicas", 1))
    spec = {"minMember": least, "queue": step.get("queue", "default")}
    floor = step.get("minResources", {name: times(amount, least) for name, amount in requests(step).items()})
    if floor:
        spec["minResources"] = resource_list(floor)
    if "priority" in step:
        spec["priorityClassName"] = step["priority"]
    meta = {"name": step["name"], "namespace": step.get("namespace", "default")}
    meta |= {"labels": strings(step.get("labels")), "annotations": strings(step.get("annotations"))}
    group = {"apiVersion": SCHEDULING, "kind": "PodGroup", "metadata": meta, "spec": merged(spec, step.get("spec", {}))}
    if running := step.get("running"):
        group["status"] = {"phase": "Running" if len(running) >= least else "Inqueue"}
    return [group, *pods(step, step["name"])]


def job(step: Object) -> list[Object]:
    pod = pods(step)[0]
    template = {"metadata": {"annotations": strings(step.get("podAnnotations"))}, "spec": pod["spec"]}
    spec = {"tasks": [{"name": "w", "replicas": step.get("replicas", 1), "template": template}]}
    spec |= {field: step[key] for key, field in (("queue", "queue"), ("priority", "priorityClassName")) if key in step}
    meta = {
        "name": step["name"],
        "namespace": step.get("namespace", "default"),
        "annotations": strings(step.get("annotations")),
    }
    return [
        {
            "apiVersion": "batch.volcano.sh/v1alpha1",
            "kind": "Job",
            "metadata": meta,
            "spec": merged(spec, step.get("spec", {})),
        }
    ]


def apply(step: Object | list[Object]) -> list[Object]:
    return step if isinstance(step, list) else [step]


MAKERS = {maker.__name__: maker for maker in (nodes, queue, priority, gang, pods, job, apply)}
