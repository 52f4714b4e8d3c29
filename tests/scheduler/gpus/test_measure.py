"""How much of a GPU each kind of device is, and which of a queue's amounts it counts towards."""

import pytest

from scheduler.engine.config import DEFAULT, default_config, parse_config
from scheduler.engine.settle import settle
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from scheduler.manifests.gpus import by_model
from tests.support import device_claims as dra
from tests.support import devices
from tests.support.builders import GPU, NOW, cluster, flatten, gang, gpus, node, per_job, queue, typed, why
from tests.support.mixed_gpus import DRIVER, MIG, of_model


def offering(resource, labels=None):
    made = node("n", gpus=None, labels=labels)
    made["status"]["allocatable"][resource] = 8
    return [made, devices.asking("j", {resource: 2})]


def claiming(device, request=None, driver=DRIVER, **spec):
    stock = [dra.device_class(where="true"), dra.devices_on("n", [device], driver=driver, **spec)]
    return [node("n", gpus=None), stock, dra.claim("c", request or dra.ask()), gang("j", **dra.using("c"))]


def held(objects, config=None):
    state = cluster(objects)
    assert per_job(settle(state, config or default_config(), NOW).bindings) == {"j": 1}
    return by_model(state.jobs["default/j"].allocated)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (offering(GPU, of_model("H100")), {"H100": 2000}),
        (offering(GPU, {"cloud.google.com/gke-accelerator": "nvidia-l4"}), {"nvidia-l4": 2000}),
        (offering(GPU, {"karpenter.k8s.aws/instance-gpu-name": "a10g"}), {"a10g": 2000}),
        (offering("amd.com/gpu", {"amd.com/gpu.product-name": "MI300X"}), {"MI300X": 2000}),
        (offering("gpu.intel.com/i915"), {"": 2000}),
        (offering("habana.ai/gaudi"), {"": 2000}),
        (offering("example.com/fpga"), {}),
        (offering(f"{MIG}3g.40gb", of_model("H100")), {"H100": 856}),
        (offering(f"{MIG}2g.12gb", of_model("A30")), {"A30": 1000}),
        (offering(GPU, of_model("A100-MIG-1g.5gb")), {"A100-MIG-1g.5gb": 284}),
        (offering(GPU, of_model("T4-SHARED") | {"nvidia.com/gpu.replicas": "4"}), {"T4-SHARED": 500}),
        ([devices.gpu_node("n"), devices.asking("j", devices.vgpu(4000, 10))], {"": 250}),
        ([devices.gpu_node("n"), devices.asking("j", devices.vgpu(4000, 60, number=2))], {"": 1200}),
        (claiming(dra.device("g")), {"": 1000}),
        (claiming(dra.device("g", profile="2g.20gb")), {"": 285}),
        (claiming(dra.device("g", memory="40Gi", policy={}), dra.ask(memory="10Gi")), {"": 250}),
        (claiming(dra.device("g"), driver="nic.example.com"), {}),
    ],
)
def test_what_a_pod_holds(objects, expected):
    assert held(objects) == expected


def test_a_config_adds_resources_and_drivers():
    config = parse_config(DEFAULT | {"gpus": {"resources": {"acme.io/card": GPU}, "drivers": {"acme.io": GPU}}})

    assert held(offering("acme.io/card"), config) == {"": 2000}
    assert held(claiming(dra.device("g"), driver="acme.io"), config) == {"": 1000}


@pytest.mark.parametrize(("own", "started"), [({}, 2), ({devices.MEMORY: 24000}, 3)])
def test_shares_count_as_gpus_unless_the_queue_has_an_amount_for_them(own, started):
    halves = devices.asking("j", devices.vgpu(8000), replicas=4, minimum=1, queue="lab")

    plan = settle(cluster(devices.gpu_node("n"), queue("lab", capability=gpus(1) | own), halves), default_config(), NOW)

    assert per_job(plan.bindings) == {"j": started}


def test_reasons_and_remedies_count_parts_exactly():
    running = [devices.holding(name, "n", "na", size, queue="lab") for name, size in (("a", 4000), ("b", 8000))]
    objects = [devices.gpu_node("n"), queue("lab", capability=gpus(1)), running]
    objects.append(devices.asking("j", devices.vgpu(8000), queue="lab"))
    world = World(map(typed, flatten(objects)), default_config(), NOW)

    answer = explain(world, world.find("default", "j"))

    assert f"needs 0.5 {GPU}; limit 1, allocated 0.75" in why(settle(cluster(objects), default_config(), NOW), "j")
    assert "Wait for job default/a to end." in [each.message for each in answer.remedies]
