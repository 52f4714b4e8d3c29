"""Nodes from a CSV file, or from manifests."""

from collections.abc import Mapping
from pathlib import Path

from controlplane.inputs.documents import InputError
from controlplane.offline.replay.tables import TraceTable
from controlplane.offline.replay.traces import ALIASES, alibaba_host, name_in, note_unread, plain_host
from scheduler.engine.settle import state_of
from scheduler.manifests import names
from scheduler.manifests.amounts import CPU, MEMORY, PODS, Amounts, gpus_in
from scheduler.manifests.gpus import model_of
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.cards import NVIDIA
from scheduler.replay.trace import MAX_GPUS_PER_NODE, MAX_NODES, MAX_PODS, Fleet, Machine

PLAIN = ("name", "gpus", "cpus", "memory_gib", "gpu_model", "count")
ALIBABA = ("name", "gpus", "cpu_milli", "memory_mib", "gpu_model")
_TOO_MANY = f"there are more than {MAX_NODES:,} nodes, which is the limit"


def read_fleet(path: Path) -> Fleet:
    """A folder, standard input, or a file named like YAML or JSON has manifests. Raises InputError."""
    is_manifests = path.is_dir() or str(path) == "-" or path.suffix.lower() in (".yaml", ".yml", ".json")
    return _from_manifests(path) if is_manifests else _from_table(path)


def machine_of(name: str, allocatable: Amounts, labels: Mapping[str, str], shared_cards: int) -> Machine:
    """Raises InputError."""
    if (gpus := shared_cards or gpus_in(allocatable)) > MAX_GPUS_PER_NODE:
        raise InputError(f"Node {name} has more than {MAX_GPUS_PER_NODE} GPUs, which is the limit")
    cpu, memory, pods = allocatable.get(CPU, 0), allocatable.get(MEMORY, 0), allocatable.get(PODS, MAX_PODS)
    # A trace's jobs select a model by one label, whichever the node names it by.
    named = {names.GPU_MODEL: model} if (model := model_of(labels)) else {}
    return Machine(name, cpu, memory, gpus, {**labels, **named}, pods)


def _from_table(path: Path) -> Fleet:
    table = TraceTable(path, dict.fromkeys((*PLAIN, *ALIBABA)), ALIASES | {"sn": "name", "node": "name"})
    is_alibaba = "cpu_milli" in table.columns
    table.require(*(ALIBABA if is_alibaba else PLAIN)[:4])
    note_unread(table, (*ALIBABA, "count") if is_alibaba else PLAIN)
    machines: dict[str, Machine] = {}
    for row in table.rows(MAX_NODES):
        name, count = name_in(row, "name"), row.count("count", MAX_NODES, default=1)
        if len(machines) + count > MAX_NODES:
            raise InputError(f"{row.where}: {_TOO_MANY}")
        host, gpus = alibaba_host(row) if is_alibaba else plain_host(row, None), row.count("gpus", MAX_GPUS_PER_NODE)
        model = {names.GPU_MODEL: given} if (given := row.text("gpu_model", "")) else {}
        for own in [name] if count == 1 else (f"{name}-{i}" for i in range(count)):
            if own in machines:
                raise row.error("name", "an earlier row has a node of that name")
            machines[own] = Machine(own, *host, gpus, {names.HOSTNAME: own} | model)
    if not machines:
        raise InputError(f"{path}: there is no node")
    return Fleet(tuple(machines.values()))


def _from_manifests(path: Path) -> Fleet:
    # It loads the Kubernetes client's models, which takes a second.
    from controlplane.offline.manifest_files import read_manifests

    objects = [obj for obj, _ in read_manifests([path]).objects.values() if isinstance(obj, Node | Queue | HyperNode)]
    state = state_of(objects)
    for (kind, key), error in state.set_aside.items():
        raise InputError(f"{path}: {kind} {key}: {error}")
    if not 0 < len(nodes := [obj for obj in objects if isinstance(obj, Node)]) <= MAX_NODES:
        raise InputError(f"{path}: {_TOO_MANY if nodes else 'there is no Node'}")
    machines = []
    for node in nodes:
        allocatable, cards = state.nodes.records[node.key].allocatable, state.book(DeviceBook).cards(node.key, NVIDIA)
        try:
            machines.append(machine_of(node.key, allocatable, node.metadata.labels, len(cards or ())))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    queues = tuple(obj for obj in objects if isinstance(obj, Queue))
    return Fleet(tuple(machines), queues, tuple(obj for obj in objects if isinstance(obj, HyperNode)))
