import pytest

from scheduler.engine.schedule import schedule
from scheduler.plugins.deviceshare.shares import ASCEND_LOCK, NodeLock
from tests.support.builders import NOW, cluster, config, why
from tests.support.devices import asking, device_config, given, npu, npu_node, sharing, written

ALLOCATED, SOFT = "hami.io/Ascend310P-devices-allocated", {"huawei.com/vnpu-mode": "hami-core"}


def decide(*objects):
    return schedule(cluster(*objects), sharing(), NOW)


def test_the_device_plugin_is_told_each_containers_template():
    plan = decide(npu_node("n", {}, {}), asking("j", npu(3073), npu(), needs=npu(3073, number=2)))

    ledger = "n1,Ascend310P,6144,0:;n0,Ascend310P,21527,0:;"
    assert written(plan.bindings[0]) == {
        ALLOCATED: ledger,
        "hami.io/Ascend310P-devices-to-allocate": ledger,
        "huawei.com/Ascend310P": '[{"UUID":"n1","temp":"vir02"},{"UUID":"n0"}]',
        "predicate-time": "1800000000",
        "hami.io/vgpu-node": "n",
        "hami.io/vgpu-time": "1800000000",
        "hami.io/bind-time": "1800000000",
        "hami.io/bind-phase": "allocating",
    }


@pytest.mark.parametrize(("asked", "gets"), [(1, 3072), (3072, 3072), (12289, 21527), (24576, 21527), (24577, None)])
def test_memory_rounds_up_to_a_template_or_the_whole_device(asked, gets):
    plan = decide(npu_node("n"), asking("j", npu(asked)))

    assert given(plan, ALLOCATED) == ({"j-0": f"n0,Ascend310P,{gets},0:;"} if gets else {})


@pytest.mark.parametrize(
    ("host", "job", "cause"),
    [
        (npu_node("n", {}, {}), asking("j", npu(3000, number=2)), "several at a time only if whole"),
        (npu_node("n", {"health": False}), asking("j", npu()), "too few healthy Ascend310P devices"),
        (npu_node("n"), asking("j", npu(), annotations={"hami.io/no-use-Ascend310P-uuid": "n0"}), "UUID lists"),
        (npu_node("n"), asking("j", npu(), annotations={"hami.io/use-Ascend310P-uuid": "n1"}), "UUID lists"),
        (npu_node("n"), asking("j", npu(1), annotations=SOFT), "sharing mode"),
        (npu_node("n", {"devmem": "much"}), asking("j", npu()), "empty or unreadable"),
    ],
)
def test_a_refusal_names_its_cause(host, job, cause):
    assert cause in why(decide(host, job), "j")


@pytest.mark.parametrize(("marked", "by_default", "pods"), [("true", False, 2), (None, True, 2), ("false", True, 0)])
def test_soft_partitions_have_exact_memory_and_cores_out_of_100(marked, by_default, pods):
    chip = {"commonWord": "Ascend310P", "resourceName": "huawei.com/Ascend310P"}
    chip["resourceMemoryName"] = "huawei.com/Ascend310P-memory"
    settings = device_config({"vnpus": {"hamiVnpuCore": by_default, "configs": [chip]}})

    plan = decide(
        settings, npu_node("n", soft=marked), asking("j", npu(70, 40), replicas=3, minimum=1, annotations=SOFT)
    )

    assert list(given(plan, "huawei.com/Ascend310P").values()) == ['[{"UUID":"n0","memory":70,"core":40}]'] * pods


def test_devices_of_a_910_come_from_one_network():
    chips = [{"commonWord": "Ascend910B", "resourceName": "huawei.com/Ascend910B"}]
    host = npu_node("n", *({"custominfo": {"NetworkID": each}} for each in (0, 1, 0, 2)), chip="Ascend910B")

    plan = decide(device_config({"vnpus": chips}), host, asking("j", npu(number=2, chip="Ascend910B")))

    assert given(plan, "huawei.com/Ascend910B") == {"j-0": '[{"UUID":"n2"},{"UUID":"n0"}]'}


@pytest.mark.parametrize("using", [config(), sharing(AscendHAMiVNPUEnable=False)], ids=["no plugin", "switched off"])
def test_memory_that_nothing_would_check_keeps_the_pod_waiting(using):
    plan = schedule(cluster(npu_node("n"), asking("j", npu(1000))), using, NOW)

    assert "lacks the plugin deviceshare with deviceshare.AscendHAMiVNPUEnable" in why(plan, "j")


def test_the_node_is_locked_whatever_the_config_says():
    assert NodeLock(ASCEND_LOCK) in decide(npu_node("n", {}), asking("j", npu())).bindings[0].grants
