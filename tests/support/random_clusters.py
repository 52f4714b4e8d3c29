"""Small, crowded clusters drawn from a seed."""

import random

from tests.support.builders import GPU, amounts, group, node, pod, priority_class, queue

ZONES = ("east", "west")
APPS = ("web", "db", "cache")
PAIRS = {
    "name": "pairs",
    "labelSelector": {"matchLabels": {"role": "work"}},
    "matchLabelKeys": ["pair"],
    "subGroupSize": 2,
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def random_cluster(seed):
    draw = random.Random(seed)
    fleet = [_node(draw, f"n{i}") for i in range(draw.randint(1, 8))]
    queues = [_queue(draw, name) for name in ("a", "b", "c")]
    jobs = [each for i in range(draw.randint(1, 8)) for each in _job(draw, f"j{i}", len(fleet))]
    return [*fleet, *queues, priority_class("high", 10), *jobs]


def random_relations(draw):
    """Fields of a pod's spec with one or two hard rules about other pods."""

    def term():
        selector = draw.choice(
            [
                *({"matchLabels": {"app": app}} for app in APPS),
                {"matchExpressions": [{"key": "app", "operator": draw.choice(["In", "NotIn"]), "values": APPS[:2]}]},
                {},
            ]
        )
        return {"topologyKey": draw.choice(["zone", "kubernetes.io/hostname"]), "labelSelector": selector}

    spec = {}
    for rule in draw.sample(["podAffinity", "podAntiAffinity", "spread"], draw.randint(1, 2)):
        if rule == "spread":
            policies = {name: draw.choice(["Honor", "Ignore"]) for name in ("nodeAffinityPolicy", "nodeTaintsPolicy")}
            skew = {"maxSkew": draw.randint(1, 2), "minDomains": draw.choice([1, 1, 3])}
            spec["topologySpreadConstraints"] = [term() | skew | policies | {"whenUnsatisfiable": "DoNotSchedule"}]
        else:
            spec.setdefault("affinity", {})[rule] = {REQUIRED: [term() for _ in range(draw.choice([1, 1, 2]))]}
    return spec


def _node(draw, name):
    return node(
        name,
        gpus=draw.choice([0, 2, 4, 8]),
        cpu=draw.choice([4, 8, "15500m"]),
        memory=draw.choice(["8Gi", "32Gi", "7Ei"]),
        pods=draw.choice([3, 110]),
        labels={"zone": draw.choice(ZONES)},
        ready=draw.random() > 0.1,
        unschedulable=draw.random() < 0.1,
        taints=[{"key": "team", "effect": "NoSchedule"}] * (draw.random() < 0.2),
    )


def _queue(draw, name):
    share = {GPU: draw.randint(0, 4)}
    return queue(
        name,
        capability=draw.choice([{}, {GPU: draw.randint(4, 12)}, {"cpu": draw.randint(2, 20)}]),
        deserved=draw.choice([{}, share]),
        guarantee=draw.choice([{}, {}, share]),
    )


def _job(draw, name, nodes):
    pods = []
    for role in ("lead", "work")[: draw.randint(1, 2)]:
        spec = {
            "cpu": draw.choice([None, "500m", 1, 3]),
            "memory": draw.choice([None, "1Gi", "6Gi", "6Gi", "3Ei"]),
            "gpus": draw.choice([None, 1, 1, 2, 4]),
            "nodeSelector": draw.choice([None, None, {"zone": draw.choice(ZONES)}]),
            "tolerations": draw.choice([None, [{"operator": "Exists"}]]),
            "container": draw.choice([None] * 5 + [{"ports": [{"hostPort": 80}]}]),
        }
        spec |= random_relations(draw) if draw.random() < 0.3 else {}
        app = draw.choice(APPS)
        for i in range(draw.randint(1, 5)):
            labels = {"app": app, "role": role, "pair": str(i // 2)}
            pods.append(pod(f"{name}-{role}-{i}", group=name, role=role, labels=labels, **spec))
    foreign = pod(f"{name}-old", on=f"n{draw.randrange(nodes)}", gpus=1, leaving=draw.random() < 0.5, schedulerName="x")
    minimum = draw.randint(1, len(pods))
    head = group(
        name,
        minimum=minimum,
        needs=draw.choice([None, amounts(cpu=1, gpus=draw.randint(0, 4))]),
        queue=draw.choice("abc"),
        age=draw.randint(0, 2),
        minTaskMember=draw.choice([None, {"lead": 1}]),
        subGroupPolicy=draw.choice([None, None, [PAIRS | {"minSubGroups": draw.randint(0, 2)}]]),
        priorityClassName=draw.choice([None, "high"]),
    )
    return [head, *pods, *[foreign] * (draw.random() < 0.2)]
