import pytest

from scheduler.engine.schedule import schedule
from tests.support.builders import (
    GPU,
    NOW,
    cluster,
    codes,
    config,
    gang,
    group,
    node,
    nodes,
    per_job,
    pod,
    queue,
    why,
)


def decide(*objects, using=None):
    return schedule(cluster(*objects), using or config(), NOW)


def test_admission_counts_inqueue_and_not_elastic():
    plan = decide(
        node("n", gpus=16),
        queue("lab", capability={GPU: 6}),
        gang("elastic", 4, minimum=1, gpus=1, queue="lab", on=["n"] * 4),
        [group(name, needs={GPU: gpus}, queue="lab") for name, gpus in {"a": 3, "b": 3, "c": 2}.items()],
    )

    assert plan.phases == {"default/a": "Inqueue", "default/c": "Inqueue"}
    assert f"needs 3 {GPU}; limit 6, allocated 4, inqueue 3, elastic 3" in why(plan, "b")


def test_placing_keeps_to_the_capability_without_min_resources():
    plan = decide(node("n"), queue("lab", capability={GPU: 3}), gang("j", 5, minimum=1, gpus=1, queue="lab", needs={}))

    assert per_job(plan.bindings) == {"j": 3}
    assert codes(plan, "j") == ["QueueLimit"]


@pytest.mark.parametrize(
    ("capability", "starts"),
    [({GPU: 0}, {"cpus"}), ({"cpu": 0}, {"cpus", "gpus"}), ({"cpu": "1E", "memory": "7Ei"}, {"cpus", "gpus"})],
)
def test_zero_and_huge_capabilities(capability, starts):
    plan = decide(
        node("n"), queue("q", capability=capability), gang("gpus", gpus=1, queue="q"), gang("cpus", queue="q")
    )

    assert per_job(plan.bindings).keys() == starts


def test_a_queue_over_its_gpu_limit_still_starts_cpu_work():
    over = gang("over", gpus=4, queue="lab", on=["n"])

    plan = decide(node("n"), queue("lab", capability={GPU: 2}), over, gang("j", queue="lab", needs={"cpu": 1}))

    assert per_job(plan.bindings) == {"j": 1}


def test_an_idle_queues_guarantee_is_not_lent():
    plan = decide(node("n"), queue("oncall", guarantee={GPU: 3}), gang("sweep", 8, minimum=1, gpus=1))

    assert per_job(plan.bindings) == {"sweep": 5}
    assert "guarantees" in why(plan, "sweep")


def test_queues_go_by_priority_and_then_by_share_of_what_they_deserve():
    queues = [queue("a", deserved={GPU: 2}), queue("b", deserved={GPU: 6}), queue("c", priority=1)]
    jobs = [gang(name, 8, minimum=1, gpus=1, queue=name) for name in "ab"] + [gang("c", gpus=4, queue="c")]

    assert per_job(decide(node("n", gpus=8), queues, jobs).bindings) == {"c": 1, "a": 1, "b": 3}


def test_a_running_driver_keeps_its_executors_quota_until_it_ends():
    def second_is_admitted(driver_phase):
        first = [group("first", needs={"cpu": 4}, queue="q", phase="Running")]
        first.append(pod("driver", group="first", on="n", phase=driver_phase))
        plan = decide(node("n"), queue("q", capability={"cpu": 4}), first, group("second", needs={"cpu": 3}, queue="q"))
        return "default/second" in plan.phases

    assert not second_is_admitted("Running")
    assert second_is_admitted("Succeeded")


def test_a_job_that_no_node_could_hold_keeps_no_quota():
    plan = decide(
        nodes(3, gpus=4),
        queue("q", capability={GPU: 8}),
        [gang("wide", gpus=6, queue="q", age=1), gang("fits", 2, gpus=4, queue="q")],
    )

    assert per_job(plan.bindings) == {"fits": 2}
    assert plan.reasons["default/wide"][0].permanent


def test_leaving_pods_keep_their_node_but_not_their_quota():
    old = [group("old", queue="q", phase="Completed"), pod("old-0", group="old", gpus=8, on="n0", leaving=True)]

    plan = decide(nodes(2), queue("q", capability={GPU: 8}), old, gang("j", gpus=8, queue="q"))

    assert [binding.node for binding in plan.bindings] == ["n1"]


def test_pods_stranded_on_a_failed_node_do_not_use_up_the_healthy_ones():
    plan = decide(node("dead", ready=False), node("fine"), gang("old", gpus=8, on=["dead"]), gang("j", gpus=8))

    assert [binding.node for binding in plan.bindings] == ["fine"]


@pytest.mark.parametrize(("factor", "admitted"), [(1, 2), (1.5, 3), (2, 4)])
def test_overcommit_admits_up_to_its_factor(factor, admitted):
    plugin = {"name": "overcommit", "arguments": {"overcommit-factor": factor}}

    plan = decide(node("n"), [group(f"j{i}", needs={GPU: 4}) for i in range(5)], using=config(plugins=[plugin]))

    assert len(plan.phases) == admitted
    assert codes(plan, "j4") == ["ClusterOvercommitted"]


def test_a_permit_in_an_earlier_tier_ends_the_vote():
    objects = [node("n"), queue("q", capability={GPU: 1}), group("j", needs={GPU: 4}, queue="q")]

    assert decide(objects, using=config("enqueue", ["overcommit"], ["capacity"])).phases
    assert not decide(objects, using=config("enqueue", ["overcommit", "capacity"])).phases


def test_without_enqueue_allocate_admits():
    assert per_job(decide(node("n"), gang("j", gpus=1), using=config("allocate")).bindings) == {"j": 1}


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        (gang("j", queue="gone"), "QueueMissing"),
        ([queue("q", state="Closing"), gang("j", queue="q")], "QueueClosed"),
        ([queue("q", capability={"cpu": "lots"}), gang("j", queue="q")], "SetAside"),
        (gang("j", needs={"cpu": "lots"}), "SetAside"),
        (gang("j", spec={"minTaskMember": "three"}), "SetAside"),
        (gang("j", cpu="lots"), "SetAside"),
        (pod("p", group="j"), "GroupMissing"),
        (gang("j", schedulingGates=[{"name": "wait"}]), "PodsGated"),
        (gang("j", resourceClaims=[{"name": "gpu", "resourceClaimName": "gone"}]), "DeviceClaimNotReady"),
        (gang("j", spec={"networkTopology": {"highestTierName": "rack"}}), "UnknownTier"),
        (gang("j", 1, minimum=2), "TooFewPods"),
    ],
)
def test_a_job_that_cannot_be_tried_says_why_and_stops_no_other(objects, code):
    plan = decide(node("n"), objects, gang("fine"))

    assert codes(plan, "j")[0] == code
    assert per_job(plan.bindings) == {"fine": 1}


@pytest.mark.parametrize(
    "stuck",
    [
        pytest.param(gang("j", gpus=8, queue="q", resourceClaims=[{"name": "gpu"}]), id="missing device claim"),
        pytest.param(gang("j", gpus=1, needs={GPU: 12}, queue="q", nodeSelector={"no": "where"}), id="no such node"),
        pytest.param([group("j", needs={GPU: 13}, queue="q")], id="above the capability"),
        pytest.param(
            [
                group("j", minimum=2, needs={GPU: 11}, queue="q"),
                pod("a", group="j", gpus=6),
                pod("b", group="j", gpus=5),
            ],
            id="shapes that need the same node",
        ),
    ],
)
def test_an_admitted_job_that_can_never_start_blocks_nobody(stuck):
    stuck[0]["status"]["phase"] = "Inqueue"

    plan = decide(
        node("a"), node("b", gpus=4), queue("q", capability={GPU: 12}), stuck, gang("next", gpus=8, queue="q")
    )

    assert per_job(plan.bindings) == {"next": 1}


def test_a_held_pod_is_not_said_to_be_missing():
    assert codes(decide(node("n"), gang("j", schedulingGates=[{"name": "wait"}])), "j") == ["PodsGated"]


@pytest.mark.parametrize("has_run", [True, False])
def test_a_group_that_has_run_and_has_no_pods_left_holds_no_quota(has_run):
    empty = group("empty", needs={GPU: 8}, queue="lab", phase="Inqueue", age=5)
    empty["status"]["conditions"] = [{"type": "Scheduled", "status": "True"}] * has_run

    plan = decide(node("n"), queue("lab", capability={GPU: 8}), empty, group("next", needs={GPU: 8}, queue="lab"))

    assert (plan.phases.get("default/next") == "Inqueue") == has_run
