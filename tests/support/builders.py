"""Manifests and engine inputs in a line each. A test states only what matters to it."""

from collections import Counter

from scheduler.engine.config import parse_config
from scheduler.engine.settle import state_of
from scheduler.manifests import kinds
from scheduler.manifests.codec import read

GPU = "nvidia.com/gpu"
NOW = 1_800_000_000.0
USUAL_PLUGINS = ["priority", "gang", "conformance", "drf", "predicates", "capacity", "nodeorder", "binpack"]


def amounts(cpu=None, memory=None, gpus=None, **others):
    return {
        name: value for name, value in {"cpu": cpu, "memory": memory, GPU: gpus, **others}.items() if value is not None
    }


def node(name, *, gpus=8, cpu=32, memory="128Gi", pods=110, labels=None, ready=True, status=None, **spec):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": spec,
        "status": {
            "allocatable": amounts(cpu, memory, gpus, pods=pods),
            "conditions": [{"type": "Ready", "status": str(ready)}],
            **(status or {}),
        },
    }


def nodes(count, **given):
    return [node(f"n{i}", **given) for i in range(count)]


def queue(name, *, state="Open", guarantee=None, annotations=None, labels=None, namespace=None, **spec):
    """With a namespace, a NamespaceQueue."""
    return {
        "apiVersion": kinds.SCHEDULING,
        "kind": "NamespaceQueue" if namespace else "Queue",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations, "labels": labels},
        "spec": {**spec, "guarantee": {"resource": guarantee or {}}},
        "status": {"state": state},
    }


def gpus(count):
    return {GPU: count}


def budget(name, allowed, *, healthy=0, **labels):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed, "desiredHealthy": healthy},
    }


def priority_class(name, value, **fields):
    metadata = {"name": name}
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": metadata,
        "value": value,
        **fields,
    }


def pod(
    name,
    *,
    group=None,
    namespace="default",
    cpu=1,
    memory="1Gi",
    gpus=None,
    on=None,
    phase=None,
    role=None,
    leaving=False,
    labels=None,
    annotations=None,
    container=None,
    status=None,
    **spec,
):
    annotations = {"scheduling.k8s.io/group-name": group, "volcano.sh/task-spec": role, **(annotations or {})}
    main = {"name": "main", "image": "busybox", "resources": {"requests": amounts(cpu, memory, gpus)}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "uid": f"uid-{name}",
            "labels": labels,
            "annotations": annotations,
            "deletionTimestamp": "2028-01-01T00:00:00Z" if leaving else None,
        },
        "spec": {"schedulerName": "volcano", "nodeName": on, "containers": [main | (container or {})], **spec},
        "status": {"phase": phase or ("Running" if on else "Pending"), **(status or {})},
    }


def group(name, *, minimum=1, needs=None, queue="default", namespace="default", phase=None, age=0, meta=None, **spec):
    created = f"2026-01-01T00:{59 - age:02}:00Z"
    return {
        "apiVersion": kinds.SCHEDULING,
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace, "uid": name, "creationTimestamp": created, **(meta or {})},
        "spec": {"minMember": minimum, "minResources": needs, "queue": queue, **spec},
        "status": {"phase": phase},
    }


def gang(
    name, replicas=1, *, minimum=None, queue="default", on=(), age=0, priority=None, needs=None, spec=None, **each
):
    """A PodGroup and its pods. The first pods run on the nodes of `on`. `needs` defaults to the minimum's GPUs."""
    minimum = replicas if minimum is None else minimum
    if needs is None:
        needs = amounts(gpus=minimum * each["gpus"]) if each.get("gpus") else {}
    phase = ("Running" if len(on) >= minimum else "Inqueue") if on else None
    common = {"namespace": each.pop("namespace", "default"), "priorityClassName": priority}
    return [
        group(name, minimum=minimum, needs=needs, queue=queue, phase=phase, age=age, **common, **(spec or {})),
        *(pod(f"{name}-{i}", group=name, on=on[i] if i < len(on) else None, **common, **each) for i in range(replicas)),
    ]


def volcano_job(name, replicas=1, *, gpus=None, cpu=1, task=None, **spec):
    container = {"name": "main", "image": "busybox", "resources": {"limits": amounts(cpu, None, gpus)}}
    worker = {"name": "w", "replicas": replicas, "template": {"spec": {"containers": [container]}}, **(task or {})}
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": kinds.BATCH, "kind": "Job", "metadata": metadata, "spec": {"tasks": [worker], **spec}}


def flatten(items):
    return [each for item in items for each in (flatten(item) if isinstance(item, list | tuple) else [item])]


def typed(document):
    return read(kinds.find_kind(document["apiVersion"], document["kind"]), document)


def cluster(*objects):
    return state_of(map(typed, flatten(objects)))


def config(actions="enqueue, allocate, backfill", plugins=USUAL_PLUGINS, *later_tiers, **top):
    tiers = [[{"name": each} if isinstance(each, str) else each for each in tier] for tier in (plugins, *later_tiers)]
    return parse_config({"actions": actions, "tiers": [{"plugins": tier} for tier in tiers], **top})


def per_job(moves):
    """How many pods of each job the moves concern, by the job's bare name."""
    return dict(Counter(move.job.partition("/")[2] for move in moves))


def placed(plan):
    return {binding.name: binding.node for binding in plan.bindings}


def codes(plan, name, namespace="default"):
    return [reason.code for reason in plan.reasons.get(f"{namespace}/{name}", ())]


def why(plan, name, namespace="default"):
    return " ".join(reason.message for reason in plan.reasons[f"{namespace}/{name}"])
