"""Nodes with shared devices, and pods that ask for them."""

import json

from scheduler.manifests import kinds
from tests.support.builders import config, gang, node

NUMBER, MEMORY, CORES = "volcano.sh/vgpu-number", "volcano.sh/vgpu-memory", "volcano.sh/vgpu-cores"
REGISTER, LEDGER = "volcano.sh/node-vgpu-register", "volcano.sh/vgpu-ids-new"
LAYOUTS = {
    "small": [("1g", 10000, 4)],
    "mixed": [("2g", 20000, 1), ("1g", 10000, 2)],
    "whole": [("4g", 40000, 1)],
}


def card(uuid, memory=16000, *, slots=10, model="NVIDIA-T4", healthy=True, mode="hami-core"):
    return uuid, slots, memory, model, str(healthy).lower(), mode


def mig_card(uuid):
    return card(uuid, 40000, model="NVIDIA-A100", mode="mig")


def gpu_node(name, *cards, register=None, **more):
    """Two cards by default: `<name>a` and `<name>b`."""
    cards = cards or (card(f"{name}a"), card(f"{name}b"))
    made = node(name, gpus=None, **more)
    text = "".join(",".join(map(str, each)) + ":" for each in cards)
    made["metadata"]["annotations"] = {REGISTER: text if register is None else register}
    sums = {NUMBER: sum(each[1] for each in cards), MEMORY: sum(each[2] for each in cards), CORES: 100 * len(cards)}
    made["status"]["allocatable"] |= {resource: str(amount) for resource, amount in sums.items()}
    return made


def npu_node(name, *npus, chip="Ascend310P", soft=None):
    """Each NPU is what differs from a healthy 310P."""
    usual = {"count": 7, "devmem": 21527, "devcore": 8, "health": True}
    listed = [{"id": f"{name}{i}"} | usual | each for i, each in enumerate(npus or [{}])]
    made = node(name, gpus=None)
    made["metadata"]["annotations"] = {f"hami.io/node-register-{chip}": json.dumps(listed), "hami-vnpu-core": soft}
    made["status"]["allocatable"][f"huawei.com/{chip}"] = str(7 * len(listed))
    return made


def vgpu(memory=None, cores=None, number=1):
    return {name: amount for name, amount in {NUMBER: number, MEMORY: memory, CORES: cores}.items() if amount}


def npu(memory=None, cores=None, number=1, chip="Ascend310P"):
    asked = {"": number, "-memory": memory, "-core": cores}
    return {f"huawei.com/{chip}{suffix}": amount for suffix, amount in asked.items() if amount}


def asking(name, *limits, replicas=1, **more):
    """A gang whose pods have a container for each of the limits."""
    containers = [{"name": f"c{i}", "image": "x", "resources": {"limits": each}} for i, each in enumerate(limits)]
    return gang(name, replicas, containers=containers, **more)


def holding(name, host, uuid, memory, cores=0, *, annotations=None, **more):
    """A running pod."""
    ledger = {LEDGER: f"{uuid},NVIDIA,{memory},{cores}:", **(annotations or {})}
    return asking(name, vgpu(memory, cores), on=[host], annotations=ledger, **more)


def mig_settings(**more):
    layouts = [
        {"group": name, "geometries": [dict(zip(("name", "memory", "count"), each, strict=True)) for each in sizes]}
        for name, sizes in LAYOUTS.items()
    ]
    return {"nvidia": {"knownMigGeometries": [{"models": ["A100"], "allowedGeometries": layouts}], **more}}


def device_config(settings):
    return {"apiVersion": kinds.DEVICE_CONFIG.api_version, "kind": kinds.DEVICE_CONFIG.name, **settings}


def deviceshare(**arguments):
    arguments = {"VGPUEnable": True, "AscendHAMiVNPUEnable": True} | arguments
    return {"name": "deviceshare", "arguments": {f"deviceshare.{key}": value for key, value in arguments.items()}}


def sharing(actions="enqueue, allocate, backfill", **arguments):
    return config(actions, ["priority", "gang"], ["predicates", "capacity", "overcommit", deviceshare(**arguments)])


def written(binding, now=1_800_000_000):
    annotating = [each for each in binding.grants if hasattr(each, "annotations")]
    return {key: value for each in annotating for key, value in each.annotations(now).items()}


def given(plan, key=LEDGER):
    return {binding.name: written(binding).get(key) for binding in plan.bindings}
