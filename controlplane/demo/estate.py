"""The demo's nodes, teams and priority classes."""

from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.manifests import names
from scheduler.manifests.kinds import NAMESPACE, NAMESPACE_QUEUE, NODE, PRIORITY_CLASS, QUEUE, Kind
from scheduler.manifests.meta import Json
from scheduler.sharing.references import IN_CLUSTER


@dataclass(frozen=True, slots=True)
class Pool:
    """Nodes of one model. CPUs and memory are for each GPU."""

    name: str
    product: str
    nodes: int
    gpus: int
    cpus: int
    memory_gib: int


@dataclass(frozen=True, slots=True)
class Team:
    """A tenant, with a namespace and a quota of the same name. Amounts are GPUs."""

    name: str
    guarantee: int
    deserved: int
    capability: int
    #: Usernames, the owner's first.
    people: tuple[str, ...]


H100 = Pool("h100", "NVIDIA-H100-80GB-HBM3", nodes=16, gpus=8, cpus=14, memory_gib=240)
L40S = Pool("l40s", "NVIDIA-L40S", nodes=8, gpus=4, cpus=16, memory_gib=120)

LANGUAGE = Team("language", guarantee=16, deserved=56, capability=80, people=("lena", "luis", "liam"))
VISION = Team("vision", guarantee=8, deserved=24, capability=56, people=("vera", "victor"))
ROBOTICS = Team("robotics", guarantee=4, deserved=24, capability=48, people=("rosa", "ravi"))
SPEECH = Team("speech", guarantee=4, deserved=16, capability=24, people=("sofia", "sami"))
BIOLOGY = Team("biology", guarantee=2, deserved=12, capability=16, people=("bianca", "bo"))
TEAMS = (LANGUAGE, VISION, ROBOTICS, SPEECH, BIOLOGY)

#: How the language team divides its quota: each NamespaceQueue's parent, deserved GPUs and capability.
_DIVISIONS = {
    "projects": (f"{IN_CLUSTER}{LANGUAGE.name}", 56, 80),
    "pretraining": ("projects", 32, 64),
    "experiments": ("projects", 16, 48),
}

PRIORITIES = {"low": 10, "normal": 100, "urgent": 1000}

_NODES_IN_A_RACK = 4
_OUT_OF_SERVICE: dict[str, Json] = {
    "h100-07": {"unschedulable": True},
    "h100-16": {"taints": [{"key": "example.com/burn-in", "value": "true", "effect": "NoSchedule"}]},
}


def estate() -> Iterator[tuple[Kind, Json]]:
    for pool in (H100, L40S):
        for index in range(pool.nodes):
            yield NODE, _node(pool, index)
    for name, value in PRIORITIES.items():
        yield PRIORITY_CLASS, {"metadata": {"name": name}, "value": value}
    for team in TEAMS:
        yield NAMESPACE, {"metadata": {"name": team.name}}
        yield QUEUE, _queue(team)
    for name, (parent, deserved, capability) in _DIVISIONS.items():
        spec = {"parent": parent, "deserved": {names.GPU: str(deserved)}, "capability": {names.GPU: str(capability)}}
        yield NAMESPACE_QUEUE, {"metadata": {"namespace": LANGUAGE.name, "name": name}, "spec": spec}


def _node(pool: Pool, index: int) -> Json:
    name = f"{pool.name}-{index + 1:02}"
    labels = {
        names.HOSTNAME: name,
        names.GPU_MODEL: pool.product,
        "example.com/rack": f"{pool.name}-rack-{index // _NODES_IN_A_RACK + 1}",
    }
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


def _queue(team: Team) -> Json:
    """Its label lets the tenant of that name take it over."""
    return {
        "metadata": {
            "name": team.name,
            "labels": {names.TENANT: team.name},
            "annotations": {names.TENANT_PRIORITY_CLASSES: ",".join(PRIORITIES)},
        },
        "spec": {
            "allowedNamespaces": [team.name],
            "reclaimable": True,
            "guarantee": {"resource": {names.GPU: str(team.guarantee)}},
            "deserved": {names.GPU: str(team.deserved)},
            "capability": {names.GPU: str(team.capability)},
        },
    }
