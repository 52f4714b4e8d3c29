"""What the kubelet, other schedulers and the API server's admission do to pods."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from scheduler.reasons.topology import TopologyUnfit
from tests.support.builders import (
    GPU,
    NOW,
    cluster,
    codes,
    flatten,
    gang,
    node,
    per_job,
    placed,
    pod,
    priority_class,
    queue,
    typed,
    volcano_job,
    why,
)

CONFIG = default_config()
INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}
DEFERRED = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Deferred"}]}
TAINTED = node("n", taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}])


def having(actuated, allocated):
    return [{"name": "main", "resources": {"requests": {"cpu": actuated}}, "allocatedResources": {"cpu": allocated}}]


@pytest.mark.parametrize(
    ("asked", "actuated", "allocated", "status", "held"),
    [
        (1, 7, 7, {}, 7),
        (1, 7, 1, {}, 7),
        (1, 1, 5, {}, 5),
        (6, 1, 1, DEFERRED, 6),
        (99, 1, 1, INFEASIBLE, 1),
        (99, 1, 2, {"resize": "Infeasible"}, 2),
    ],
)
def test_a_pod_that_is_resized_holds_what_the_kubelet_keeps_for_it(asked, actuated, allocated, status, held):
    status = status | {"containerStatuses": having(actuated, allocated)}
    state = cluster(node("n"), pod("p", cpu=asked, gpus=1, on="n", status=status))

    assert state.nodes.records["n"].requested() == {"cpu": held * 1000, "memory": 2**30, GPU: 1, "pods": 1}


@pytest.mark.parametrize(("policy", "held"), [("Always", 8000), ("", 2000)])
def test_of_init_containers_only_a_sidecar_is_resized(policy, held):
    init = [{"name": "main", "restartPolicy": policy, "resources": {"requests": {"cpu": 2}}}]
    running = pod("p", on="n", initContainers=init, status={"initContainerStatuses": having(7, 7)})

    assert cluster(node("n"), running).nodes.records["n"].requested()["cpu"] == held


def nominee(on="n"):
    return pod("agent", cpu=2, schedulerName="default-scheduler", priority=100, status={"nominatedNodeName": on})


@pytest.mark.parametrize(("cpu", "priority", "starts"), [(8, 1, False), (8, 100, False), (6, 1, True), (8, 101, True)])
def test_the_room_of_another_schedulers_nominee_is_kept_from_all_but_the_more_urgent(cpu, priority, starts):
    state = cluster(node("n", cpu=8), nominee(), priority_class("p", priority), gang("j", cpu=cpu, priority="p"))

    plan = schedule(state, CONFIG, NOW)

    assert (bool(placed(plan)), bool(codes(plan, "j"))) == (starts, not starts)
    assert [task.node for task in state.nominees] == ["n"]


def test_that_room_is_free_again_once_the_nomination_is_withdrawn():
    state = cluster(node("n", cpu=8), nominee(), gang("j", cpu=8))

    state.put(typed(nominee(on="")))

    assert (placed(schedule(state, CONFIG, NOW)), state.nominees) == ({"j-0": "n"}, set())


def test_a_job_preempts_on_nodes_whose_taint_the_cluster_tolerates_for_it():
    classes = priority_class("low", 1), priority_class("high", 9)
    urgent = volcano_job("urgent", gpus=8, priorityClassName="high")

    plan = settle(cluster(TAINTED, classes, gang("minor", gpus=8, on=["n"], priority="low"), urgent), CONFIG, NOW)

    assert (per_job(plan.evictions), placed(plan)) == ({"minor": 1}, {"urgent-w-0": "n"})


def test_a_job_that_waits_for_quota_is_told_nothing_of_that_taint():
    objects = flatten([TAINTED, queue("lab", capability={GPU: 4}), volcano_job("j", gpus=8, queue="lab")])
    world = World(map(typed, objects), CONFIG, NOW)

    told = explain(world, world.find("default", "j"))

    assert told.reasons
    assert told.remedies
    assert not [each for each in (*told.reasons, *told.remedies) if "taint" in each.message]


@pytest.mark.parametrize("order", [1, -1])
def test_a_stored_pod_without_the_toleration_shows_that_the_cluster_adds_none(order):
    stored = pod("seen", gpus=1, on="n", schedulerName="other")
    stored["metadata"]["resourceVersion"] = "5"
    state = cluster(TAINTED)
    for each in [stored, volcano_job("j", gpus=1)][::order]:
        state.put(typed(each))

    assert [each.shape.rules.tolerations for job in state.jobs.values() for each in job.templates] == [()]
    assert "untolerated taint" in why(schedule(cluster(TAINTED, gang("g", gpus=1), stored), CONFIG, NOW), "g")


def test_an_autoscaler_is_to_hear_of_a_domain_that_is_too_small():
    assert TopologyUnfit(1, "", 3, 2, {GPU: 8}, "rack", (), 4, never=True).more_nodes_would_help
