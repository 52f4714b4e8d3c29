"""Seeded clusters, as plain manifests, in which jobs of every form wait for every kind of reason."""

import random
from copy import deepcopy

from scheduler.engine.config import default_config
from scheduler.manifests import names
from scheduler.manifests.codec import plain
from scheduler.workloads.jobs import pod_group_of, pod_manifest, with_defaults
from tests.support import builders
from tests.support.builders import GPU, config, flatten, gang, gpus, group, node, pod, priority_class, queue, typed
from tests.support.racks import hyper_node, within

_TOPOLOGY = ["network-topology-aware"]
_TREE = {"name": "capacity", "enableHierarchy": True}
CONFIGS = (
    default_config(),
    default_config(),
    config("enqueue, allocate, backfill", ["priority", "gang", "predicates", _TREE, "binpack", *_TOPOLOGY]),
    config("enqueue, allocate, preempt, reclaim", ["priority", "gang"], ["drf", "predicates", _TREE, *_TOPOLOGY]),
    config("enqueue, allocate, backfill", ["priority", "gang"], ["overcommit", "predicates", "proportion", *_TOPOLOGY]),
    config("allocate, backfill", ["priority", "gang", "predicates", "capacity", "nodeorder", *_TOPOLOGY]),
)
MODELS = ("NVIDIA-H100", "NVIDIA-A100")
TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}
#: By namespace, the queues that it may use. `vision` is a tenant's.
QUEUES = {"default": ("default", "lab", "prod"), "other": ("lab", "prod"), "vision": ("default", "namespace/own")}
FORMS = ("gang", "gang", "job", "job", "job with group", "job with pods", "bare group", "pod")


def waiting_cluster(seed):
    """The manifests, a config, and the namespace and name of each job that has not started."""
    draw = random.Random(seed)
    fleet = _fleet(draw)
    jobs = [_waiting(draw, f"w{i}") for i in range(draw.randint(1, 4))]
    documents = flatten([fleet, _queues(draw), priority_class("high", 10), _running(draw, fleet), jobs])
    asked = [(job[0]["metadata"]["namespace"], job[0]["metadata"]["name"]) for job in jobs]
    return deepcopy(documents), draw.choice(CONFIGS), asked


def _fleet(draw):
    racks = {rack: [f"{rack}{i}" for i in range(draw.randint(1, 3))] for rack in "abc"[: draw.randint(1, 3)]}
    nodes = [
        node(
            name,
            gpus=draw.choice([4, 8, 8]),
            cpu=draw.choice([16, 64]),
            labels={"model": draw.choice(MODELS)},
            taints=[TAINT] * (draw.random() < 0.15),
            unschedulable=draw.random() < 0.08,
        )
        for own in racks.values()
        for name in own
    ]
    fabric = [hyper_node(f"rack-{rack}", 1, own, "rack") for rack, own in racks.items()]
    return [*nodes, *fabric, hyper_node("block", 2, [f"rack-{rack}" for rack in list(racks)[:2]], "block")]


def _queues(draw):
    def share(most):
        guarantee, deserved, capability = sorted(draw.randint(0, most) for _ in range(3))
        return {
            "guarantee": gpus(guarantee * (draw.random() < 0.25)),
            "deserved": gpus(deserved),
            "capability": gpus(max(4, capability)) | draw.choice([{}, {}, {}, {"cpu": 24}]),
        }

    lab, prod, team = share(24), share(24), share(24)
    both = {field: gpus(lab[field][GPU] + prod[field][GPU]) for field in ("guarantee", "deserved")}
    most = max(both["deserved"][GPU], lab["capability"][GPU], prod["capability"][GPU])
    return [
        queue("default", **draw.choice([{}, {}, share(24)])),
        queue("org", **both, capability=draw.choice([{}, gpus(most)])),
        queue("lab", parent="org", **lab, state=draw.choice(["Open"] * 15 + ["Closed"])),
        queue("prod", parent="org", **prod),
        queue("vision", **team, labels={names.TENANT: "vision"}, allowedNamespaces=["vision"]),
        queue("own", namespace="vision", parent="cluster/vision", capability=gpus(team["capability"][GPU] // 2)),
    ]


def _running(draw, fleet):
    free = {each["metadata"]["name"]: each["status"]["allocatable"][GPU] for each in fleet if each["kind"] == "Node"}
    jobs = []
    for i in range(draw.randint(0, 2 * len(free))):
        size, on = draw.choice([1, 2, 4]), []
        for name in draw.choices(list(free), k=draw.randint(1, 3)):
            if free[name] >= size:
                free[name] -= size
                on.append(name)
        namespace = draw.choice(list(QUEUES))
        own = {"namespace": namespace, "queue": draw.choice(QUEUES[namespace]), "age": 30 + i}
        jobs += gang(f"r{i}", len(on), minimum=draw.choice([1, len(on)]), gpus=size, on=on, **own) if on else []
    return jobs


def _waiting(draw, name):
    def rarely(value, chance=0.15):
        return value if draw.random() < chance else None

    namespace, form = draw.choice(list(QUEUES)), draw.choice(FORMS)
    in_queue = rarely(draw.choice(["lba", "org", "vision"]), 0.06) or draw.choice(QUEUES[namespace])
    replicas, size, age = draw.choice([1, 2, 2, 4, 6]), draw.choice([1, 2, 4, 4, 8]), draw.randint(0, 20)
    minimum, priority = rarely(draw.randint(1, replicas), 0.25) or replicas, rarely("high")
    rules = {
        "nodeSelector": rarely({"model": draw.choice([*MODELS, "h100"])}, 0.25),
        "tolerations": rarely([TAINT], 0.3),
    }
    reach = rarely(within(draw.choice([1, 1, "rack", 2])), 0.3) or {}
    paired = replicas % 2 == 0 and minimum == replicas and rarely(True, 0.25)
    own = {"namespace": namespace, "queue": in_queue, "age": age}
    if form == "pod":
        return [pod(name, namespace=namespace, gpus=size, annotations={names.POD_QUEUE_NAME: in_queue}, **rules)]
    if form == "bare group":
        return [group(name, minimum=minimum, needs=gpus(minimum * size), **own)]
    if form == "gang":
        policy = {"name": "pairs", "subGroupSize": 2, "matchLabelKeys": ["pair"], **within(1)}
        spec = reach | ({"subGroupPolicy": [policy | {"minSubGroups": rarely(replicas // 2, 0.5)}]} if paired else {})
        head, *pods = gang(name, replicas, minimum=minimum, gpus=size, priority=priority, spec=spec, **own, **rules)
        for i, each in enumerate(pods):
            each["metadata"]["labels"] = {"pair": str(i // 2)}
        return [head, *pods]
    parts = {"partitionPolicy": {"totalPartitions": replicas // 2, "partitionSize": 2, **within(1)}} if paired else {}
    spec = {"queue": in_queue, "minAvailable": minimum, "priorityClassName": priority, **reach}
    job = builders.volcano_job(name, replicas, gpus=size, task=parts, **spec)
    job["metadata"] = group(name, namespace=namespace, age=age)["metadata"]
    worker = job["spec"]["tasks"][0]
    worker["template"]["spec"] |= rules
    if rarely(True, 0.3):
        job["spec"]["tasks"].insert(0, builders.volcano_job(name, cpu=2)["spec"]["tasks"][0] | {"name": "lead"})
        job["spec"]["minAvailable"] += 1
    return [job, *(_made_for(job, with_pods=form == "job with pods") if form != "job" else ())]


def _made_for(job, with_pods):
    owner = with_defaults(typed(job))
    head = group("") | plain(pod_group_of(owner, {"high": 10}))
    head["metadata"]["creationTimestamp"] = job["metadata"]["creationTimestamp"]
    head["status"] = {"phase": "Inqueue" if with_pods else "Pending"}
    pods = [pod_manifest(owner, task, i) for task in owner.spec.tasks for i in range(task.replicas) if with_pods]
    return [head, *({"apiVersion": "v1", "kind": "Pod"} | each for each in pods)]
