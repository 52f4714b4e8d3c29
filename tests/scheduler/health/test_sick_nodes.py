"""Nodes that say they are sick, and nodes on which a job has failed."""

import pytest

from scheduler.engine.config import DEFAULT, ConfigError, parse_config
from scheduler.manifests.health import nodes_fault
from tests.support import devices
from tests.support.builders import gang, node, nodes, per_job, placed, pod, typed, why
from tests.support.live import Live


def saying(condition, status, made=None):
    made = made or node("n")
    made["status"]["conditions"].append({"type": condition, "status": status, "reason": "Xid79"})
    return made


@pytest.mark.parametrize(
    ("condition", "sick", "well"),
    [
        ("AcceleratedHardwareReady", "False", "True"),
        ("GpuMemWatch", "True", "False"),
        ("KernelDeadlock", "True", "Unknown"),
    ],
)
def test_a_sick_node_takes_no_gpu_pod_and_evicts_nobody(condition, sick, well):
    live = Live(saying(condition, sick), gang("running", gpus=1, on=["n"]), gang("train", gpus=1), gang("plain"))

    plan = live.at(0)

    assert (per_job(plan.bindings), plan.evictions) == ({"plain": 1}, [])
    assert f"1 sick by the condition {condition}" in why(plan, "train")
    assert live.engine.changes().nodes["n"].sick == ((condition, "Xid79"),)
    live.put(saying(condition, well))
    assert per_job(live.at(1).bindings) == {"train": 1}


def test_nor_one_that_shares_a_card():
    live = Live(saying("GPUMissing", "True", devices.gpu_node("n")), devices.asking("j", devices.vgpu(1000)))

    assert live.at(0).bindings == []


@pytest.mark.parametrize(("condition", "starts"), [("XIDErrors", True), ("FanBroken", False), ("GPUMissing", False)])
def test_a_config_changes_the_list(condition, starts):
    config = parse_config(DEFAULT | {"sickNodeConditions": {"XIDErrors": "never", "FanBroken": True}})

    assert bool(Live(saying(condition, "True"), gang("j", gpus=1), config=config).at(0).bindings) == starts


def test_a_bad_entry_is_named():
    with pytest.raises(ConfigError, match=r"FanBroken.*True, False or Unknown"):
        parse_config(DEFAULT | {"sickNodeConditions": {"FanBroken": "bad"}})


@pytest.mark.parametrize(("count", "host"), [(2, "n1"), (1, "n0")])
def test_a_new_attempt_prefers_a_node_on_which_the_job_has_not_failed(count, host):
    failed = pod("j-9", group="j", gpus=1, on="n0", phase="Failed")

    live = Live(nodes(count), gang("other", gpus=4, on=["n0"]), gang("j", gpus=1), failed)

    assert placed(live.at(0)) == {"j-0": host}


def container(state, reason, message):
    return {"containerStatuses": [{"name": "main", "state": {state: {"reason": reason, "message": message}}}]}


@pytest.mark.parametrize(
    ("status", "counts"),
    [
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, True),
        (container("terminated", "StartError", "nvidia-container-cli: initialization error: nvml error"), True),
        (container("waiting", "CreateContainerError", "unresolvable CDI devices nvidia.com/gpu=0"), True),
        (container("terminated", "StartError", "nvidia-container-cli: requirement error: cuda>=13.0"), False),
        (container("terminated", "StartError", 'exec: "failed to initialize NVML": not found'), False),
        (container("terminated", "StartError", 'error mounting "/a" to "/b": read-only file system: unknown'), False),
        (container("terminated", "StartError", 'chdir to cwd ("/nfs") failed: input/output error'), False),
        (container("waiting", "CreateContainerError", "mkdir /var/lib/containerd/x: input/output error"), True),
        (container("terminated", "Error", "Failed to initialize NVML"), False),
        (container("waiting", "ImagePullBackOff", "input/output error"), False),
        ({"phase": "Failed", "reason": "Evicted"}, False),
    ],
)
def test_only_the_nodes_own_faults_count_against_it(status, counts):
    assert bool(nodes_fault(typed(pod("p", on="n", phase="Pending", status=status)))) == counts
