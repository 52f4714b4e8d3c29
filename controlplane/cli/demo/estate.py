"""The demo's nodes, network, teams and priority classes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.manifests import names
from scheduler.manifests.kinds import HYPER_NODE, NAMESPACE, NAMESPACE_QUEUE, NODE, PRIORITY_CLASS, QUEUE, Kind
from scheduler.manifests.meta import Json
from scheduler.queues.references import IN_CLUSTER


@dataclass(frozen=True, slots=True)
class NodePool:
    """Nodes of one model. CPUs and memory are for each GPU."""

    name: str
    product: str
    nodes: int
    gpus: int
    cpus: int
    memory_gib: int
    #: The spine that its racks hang from, and the number of the first of them. Without a spine it has no racks.
    spine: str = ""
    first_rack: int = 1

    @property
    def key(self) -> str:
        return names.MODEL_KEY + self.product

    def rack_of(self, index: int) -> str:
        return f"rack-{self.spine}{self.first_rack + index // NODES_IN_A_RACK}" if self.spine else ""


@dataclass(frozen=True, slots=True)
class ModelQuota:
    pool: NodePool
    deserved: int
    capability: int
    each_user: int | None = None


#: What each team's accounts are named after, the owner's first.
ROLES = LEAD, RESEARCHER, ENGINEER = "lead", "researcher", "engineer"


@dataclass(frozen=True, slots=True)
class DemoTeam:
    """A tenant, with a namespace and a quota of the same name. Amounts are GPUs."""

    name: str
    guarantee: int
    deserved: int
    capability: int
    models: tuple[ModelQuota, ...]
    #: Whether its largest jobs may have a domain drained for them.
    heroes: bool = False
    #: Each has a namespace of its own, and fairshare orders them in the team's queue.
    projects: tuple[str, ...] = ()
    #: Its queue's annotations of time.
    times: tuple[tuple[str, str], ...] = ()

    @property
    def namespaces(self) -> list[str]:
        return [self.namespace_of(project) for project in ("", *self.projects)]

    def namespace_of(self, project: str) -> str:
        return f"{self.name}-{project}" if project else self.name

    def user(self, role: str) -> str:
        return f"{self.name}-{role}"

    def most_for_one_job(self, pool: NodePool) -> int:
        own = (most for each in self.models if each.pool == pool for most in (each.capability, each.each_user))
        return min(most for most in (self.capability, *own) if most is not None)

    @property
    def priority_classes(self) -> list[str]:
        return [name for name in PRIORITIES if self.heroes or name != HERO]


H100 = NodePool("h100", "NVIDIA-H100-80GB-HBM3", nodes=16, gpus=8, cpus=14, memory_gib=240, spine="a")
A100 = NodePool("a100", "NVIDIA-A100-SXM4-80GB", nodes=8, gpus=8, cpus=12, memory_gib=200, spine="b")
L40S = NodePool("l40s", "NVIDIA-L40S", nodes=8, gpus=4, cpus=16, memory_gib=120, spine="b", first_rack=3)
L4 = NodePool("l4", "NVIDIA-L4", nodes=2, gpus=2, cpus=16, memory_gib=120)
POOLS = (H100, A100, L40S, L4)
NODES_IN_A_RACK = 4
#: The names of the tiers.
RACK, SPINE = "rack", "spine"

LANGUAGE = DemoTeam(
    "language",
    guarantee=16,
    deserved=56,
    capability=80,
    models=(ModelQuota(H100, 48, 64), ModelQuota(A100, 0, 0), ModelQuota(L40S, 8, 16)),
)
VISION = DemoTeam(
    "vision",
    guarantee=8,
    deserved=32,
    capability=112,
    models=(ModelQuota(H100, 24, 80), ModelQuota(A100, 8, 32)),
    heroes=True,
)
ROBOTICS = DemoTeam(
    "robotics",
    guarantee=4,
    deserved=40,
    capability=64,
    models=(ModelQuota(H100, 16, 32), ModelQuota(A100, 16, 32)),
    projects=("arms", "sim"),
    times=((names.MAX_RUNTIME, "30m"), (names.MIN_RUNTIME, "20s")),
)
SPEECH = DemoTeam(
    "speech",
    guarantee=4,
    deserved=32,
    capability=40,
    models=(ModelQuota(H100, 8, 24), ModelQuota(A100, 24, 32)),
    projects=("research",),
    times=((names.MAX_RUNTIME, "1h"), (names.DEFAULT_RUNTIME, "10m")),
)
BIOLOGY = DemoTeam(
    "biology",
    guarantee=2,
    deserved=16,
    capability=24,
    models=(ModelQuota(H100, 12, 16), ModelQuota(L40S, 4, 8, each_user=6)),
)
TEAMS = (LANGUAGE, VISION, ROBOTICS, SPEECH, BIOLOGY)

#: How the language team divides its quota: each NamespaceQueue's parent, deserved GPUs and capability.
_DIVISIONS = {
    "projects": (f"{IN_CLUSTER}{LANGUAGE.name}", 56, 80),
    "pretraining": ("projects", 32, 64),
    "experiments": ("projects", 16, 48),
}

HERO = "hero"
PRIORITIES = {"low": 10, "normal": 100, "urgent": 1000, HERO: 10_000}

_RACK_LABEL = "example.com/rack"
_OUT_OF_SERVICE: dict[str, Json] = {
    "h100-07": {"unschedulable": True},
    "h100-16": {"taints": [{"key": "example.com/burn-in", "value": "true", "effect": "NoSchedule"}]},
}


def estate() -> Iterator[tuple[Kind, Json]]:
    for pool in POOLS:
        for index in range(pool.nodes):
            yield NODE, _node(pool, index)
    for body in _fabric():
        yield HYPER_NODE, body
    for name, value in PRIORITIES.items():
        yield PRIORITY_CLASS, {"metadata": {"name": name}, "value": value}
    for team in TEAMS:
        for namespace in team.namespaces:
            yield NAMESPACE, {"metadata": {"name": namespace}}
        yield QUEUE, _queue(team)
    for name, (parent, deserved, capability) in _DIVISIONS.items():
        spec = {"parent": parent, "deserved": {names.GPU: str(deserved)}, "capability": {names.GPU: str(capability)}}
        yield NAMESPACE_QUEUE, {"metadata": {"namespace": LANGUAGE.name, "name": name}, "spec": spec}


def _fabric() -> Iterator[Json]:
    spines = {pool.rack_of(index): pool.spine for pool in POOLS for index in range(pool.nodes) if pool.spine}
    for rack in spines:
        nodes = {"type": "Node", "selector": {"labelMatch": {"matchLabels": {_RACK_LABEL: rack}}}}
        yield {"metadata": {"name": rack}, "spec": {"tier": 1, "tierName": RACK, "members": [nodes]}}
    for spine in sorted(set(spines.values())):
        racks = [rack for rack in spines if spines[rack] == spine]
        members = [{"type": "HyperNode", "selector": {"exactMatch": {"name": rack}}} for rack in racks]
        yield {"metadata": {"name": f"spine-{spine}"}, "spec": {"tier": 2, "tierName": SPINE, "members": members}}


def _node(pool: NodePool, index: int) -> Json:
    name = f"{pool.name}-{index + 1:02}"
    labels = {names.HOSTNAME: name, names.GPU_MODEL: pool.product}
    if rack := pool.rack_of(index):
        labels[_RACK_LABEL] = rack
    resources = {
        "cpu": str(pool.gpus * pool.cpus),
        "memory": f"{pool.gpus * pool.memory_gib}Gi",
        names.GPU: str(pool.gpus),
        "pods": "110",
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "spec": _OUT_OF_SERVICE.get(name, {}),
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _queue(team: DemoTeam) -> Json:
    """Its label lets the tenant of that name take it over."""
    each_user = {each.pool.key: each.each_user for each in team.models if each.each_user is not None}
    deserved = {each.pool.key: str(each.deserved) for each in team.models if each.deserved}
    capability = {each.pool.key: str(each.capability) for each in team.models}
    return {
        "metadata": {
            "name": team.name,
            "labels": {names.TENANT: team.name} | ({names.HERO_ENABLED: "true"} if team.heroes else {}),
            "annotations": {names.TENANT_PRIORITY_CLASSES: ",".join(team.priority_classes), names.REPAIR_TIMEOUT: "45s"}
            | dict(team.times)
            | ({names.USER_CAPABILITY: json.dumps(each_user)} if each_user else {}),
        },
        "spec": {
            "allowedNamespaces": team.namespaces,
            "reclaimable": True,
            "guarantee": {"resource": {names.GPU: str(team.guarantee)}},
            "deserved": {names.GPU: str(team.deserved)} | deserved,
            "capability": {names.GPU: str(team.capability)} | capability,
        },
    }
