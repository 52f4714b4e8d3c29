"""Admission holds back what a limit forbids, and nothing else that could start. All under the built-in config."""

from datetime import UTC, datetime

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.manifests.names import QUEUE_GATE
from tests.support.builders import (
    NOW,
    cluster,
    codes,
    config,
    gang,
    gpus,
    group,
    node,
    per_job,
    pod,
    queue,
    typed,
    volcano_job,
    why,
)

POOLS = [node("old", labels={"pool": "old"}), node("new", labels={"pool": "new"})]
OLD, NEW = {"nodeSelector": {"pool": "old"}}, {"nodeSelector": {"pool": "new"}}
OVERCOMMIT = config(plugins=["gang", "overcommit", "predicates"])


def decide(*objects, using=None):
    return schedule(cluster(*objects), using or default_config(), NOW)


def job(name, gpus, **spec):
    each = volcano_job(name, gpus=gpus)
    each["spec"]["tasks"][0]["template"]["spec"] |= spec
    return each


def admitted(plan):
    return sorted(key.partition("/")[2] for key, phase in plan.phases.items() if phase == "Inqueue")


def backlog():
    """One job has the new pool, and two admitted ones wait for it."""
    waiting = [gang(name, gpus=8, age=9, **NEW) for name in ("second", "third")]
    for head, _ in waiting:
        head["status"]["phase"] = "Inqueue"
    return [POOLS, gang("first", gpus=8, on=["new"], **NEW), waiting]


@pytest.mark.parametrize("using", [default_config(), OVERCOMMIT], ids=["capacity", "overcommit"])
@pytest.mark.parametrize("capability", [{}, gpus(24)])
def test_a_backlog_for_one_pool_keeps_nobody_off_another(capability, using):
    plan = decide(backlog(), queue("default", capability=capability), gang("small", gpus=1, **OLD), using=using)

    assert per_job(plan.bindings) == {"small": 1}


def test_a_job_that_is_tried_and_finds_no_place_stays_pending():
    apart = {
        "podAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [
                {"topologyKey": "pool", "labelSelector": {"matchLabels": {"app": "db"}}}
            ]
        }
    }

    plan = decide(backlog(), queue("default", capability=gpus(24)), gang("small", gpus=1, affinity=apart))

    assert (plan.phases, codes(plan, "small")) == ({}, ["QueueLimit"])


def test_jobs_without_pods_are_admitted_as_far_as_the_idle_room_goes():
    jobs = [job(f"j{i}", 2, **OLD) for i in range(9)]

    plan = decide(backlog(), queue("default", capability=gpus(24)), jobs)

    assert admitted(plan) == ["j0", "j1", "j2", "j3"]


def test_a_limit_that_running_jobs_fill_still_holds():
    plan = decide(backlog(), queue("default", capability=gpus(8)), gang("small", gpus=1, **OLD), job("made", 1))

    assert (plan.bindings, admitted(plan)) == ([], [])


@pytest.mark.parametrize(("capability", "count"), [({}, 1), (gpus(6), 3)])
def test_with_no_gpu_node_the_front_of_the_line_gets_pods(capability, count):
    state = cluster(node("n", gpus=None), queue("default", capability=capability), [job(f"j{i}", 2) for i in range(5)])

    plan = settle(state, default_config(), NOW)

    assert admitted(plan) == [f"j{i}" for i in range(count)]
    assert all(reason.more_nodes_would_help for reason in plan.reasons["default/j0"])


def test_each_pool_has_a_front_of_its_own():
    jobs = [job("a0", 8, **NEW), job("a1", 8, **NEW), job("b0", 8, **OLD), job("b1", 8, **OLD)]

    assert admitted(decide(node("n", gpus=None), jobs)) == ["a0", "b0"]


def test_a_taint_does_not_make_a_template_hopeless():
    tainted = node("n", taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}])

    plan = decide(tainted, job("train", 8))

    assert (admitted(plan), plan.hopeless) == (["train"], {})


def test_a_group_whose_work_has_ended_holds_no_quota_until_a_new_pod_comes():
    ended = [
        group("ray", minimum=2, needs=gpus(4), phase="Running"),
        pod("submit", group="ray", on="n", phase="Succeeded"),
    ]
    state = cluster(node("n"), queue("default", capability=gpus(4)), ended, gang("next", gpus=2))

    plan = settle(state, default_config(), NOW)
    assert (per_job(plan.bindings), plan.phases["default/ray"]) == ({"next": 1}, "Completed")

    state.put(typed(pod("again", group="ray", gpus=1)))
    assert settle(state, default_config(), NOW).phases["default/ray"] != "Completed"


@pytest.mark.parametrize(("overdue", "told"), [(29, ["RoomBeingFreed"]), (30, ["NodesUnfit", "PodStuck"])])
def test_room_behind_a_pod_that_does_not_go_is_not_being_freed(overdue, told):
    stuck = pod("stuck", gpus=8, on="n")
    stuck["metadata"]["deletionTimestamp"] = datetime.fromtimestamp(NOW - overdue, UTC).isoformat()

    plan = decide(node("n"), stuck, gang("next", gpus=8))

    assert codes(plan, "next") == told
    assert all(each.more_nodes_would_help for each in plan.reasons["default/next"]) == (overdue == 30)
    assert ("default/stuck" in why(plan, "next"), plan.wake_at) == ((True, None) if overdue == 30 else (False, NOW + 1))


def test_volcanos_gate_is_lifted_as_far_as_the_queue_has_room():
    gated = {"gpus": 2, "schedulingGates": [{"name": QUEUE_GATE}]}
    foreign = gang("other", gpus=1, schedulingGates=[{"name": QUEUE_GATE}, {"name": "example.com/data"}])
    jobs = [gang("a", 4, minimum=2, age=5, **gated), gang("b", 2, **gated), foreign]

    plan = decide(node("n"), queue("default", capability=gpus(6)), jobs)

    assert [each.name for each in plan.ungatings] == ["a-0", "a-1", "a-2"]


def test_an_evicted_volcano_job_keeps_its_admission_and_its_place():
    first = job("first", 8)
    first["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    state = cluster(node("n"), first, group("first", needs=gpus(8), phase="Running"), gang("later", gpus=8, age=5))

    plan = settle(state, default_config(), NOW)

    assert per_job(plan.bindings) == {"first": 1}


def settled(*objects):
    return settle(cluster(*objects), default_config(), NOW)


@pytest.mark.parametrize(("capability", "count"), [({}, 1), (gpus(12), 3)])
def test_an_empty_pool_beside_others_gets_pods_only_for_the_front_of_the_line(capability, count):
    line = [job(f"j{i}", 4, nodeSelector={"pool": "empty"}) for i in range(9)]

    plan = settled(POOLS, queue("default", capability=capability), line, job("small", 1))

    assert admitted(plan) == [f"j{i}" for i in range(count)]
    assert codes(plan, "j8")[0] == "NodesUnfit"
    assert per_job(plan.bindings) == {"small": 1}


def test_idle_nodes_that_no_pod_tolerates_do_not_let_a_whole_line_in():
    tainted = node("kept", taints=[{"key": "kept", "effect": "NoSchedule"}])
    line = [volcano_job(f"j{i}", gpus=8, cpu=1 + i) for i in range(9)]

    plan = settled(node("n"), tainted, gang("first", gpus=8, on=["n"]), line)

    assert admitted(plan) == ["j0"]


@pytest.mark.parametrize(("used", "front"), [(8, ["j0"]), (4, [])])
def test_a_guarantee_hides_a_line_from_the_autoscaler_only_while_it_is_unused(used, front):
    held = [gang("sure", gpus=used, queue="sure", on=["old"]), gang("first", gpus=8, on=["new"])]

    plan = settled(POOLS, queue("sure", guarantee=gpus(8)), held, [job(f"j{i}", 4) for i in range(3)])

    assert admitted(plan) == front
