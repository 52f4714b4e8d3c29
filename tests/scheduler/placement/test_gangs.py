import pytest

from scheduler.actions import turns
from scheduler.engine.schedule import schedule
from scheduler.placement.jobs import place_minimum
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
    placed,
    pod,
    priority_class,
    queue,
    why,
)


def decide(*objects, using=None, now=NOW):
    return schedule(cluster(*objects), using or config(), now)


@pytest.mark.parametrize(
    ("node_gpus", "minimum", "bound"),
    [
        pytest.param([8, 8], 2, 2, id="whole gang fits"),
        pytest.param([8, 4, 4], 2, 0, id="enough GPUs, but scattered"),
        pytest.param([8, 4, 4], 1, 1, id="elastic job starts at its minimum"),
    ],
)
def test_a_gang_binds_its_minimum_or_nothing(node_gpus, minimum, bound):
    plan = decide(
        [node(f"n{i}", gpus=count) for i, count in enumerate(node_gpus)], gang("j", 2, gpus=8, minimum=minimum)
    )

    assert len(plan.bindings) == bound
    assert plan.phases == {"default/j": "Running" if bound else "Inqueue"}


def test_a_gang_that_does_not_fit_is_told_the_numbers():
    plan = decide(nodes(3), gang("busy", 2, gpus=2, on=["n0", "n1"]), gang("j", 2, gpus=8))

    (reason,) = plan.reasons["default/j"]
    assert (reason.needed, reason.fit, reason.never) == (2, 1, False)
    assert f"0/3 nodes are available: 3 with insufficient {GPU}" in reason.message


def test_the_hardest_shape_goes_first():
    pack = {"name": "binpack", "arguments": {"binpack.resources": GPU}}
    plan = decide(
        [node("a", gpus=4), node("b", gpus=5)],
        group("j", minimum=3),
        [pod("j-0", group="j", gpus=1), pod("j-1", group="j", gpus=4), pod("j-2", group="j", gpus=4)],
        using=config(plugins=["gang", pack]),
    )

    assert placed(plan) == {"j-0": "b", "j-1": "a", "j-2": "b"}


def test_a_shape_that_falls_short_is_tried_first():
    plan = decide(
        [node("a", cpu=8, labels={"disk": "ssd"}), node("b", cpu=8)],
        group("j", minimum=2),
        [pod("big", group="j", cpu=8), pod("picky", group="j", cpu=1, nodeSelector={"disk": "ssd"})],
    )

    assert placed(plan) == {"big": "b", "picky": "a"}


def test_spare_pods_stand_in_for_those_that_do_not_fit():
    sizes = {"j-0": 8, "j-1": 4, "j-2": 4}

    plan = decide(node("n"), group("j", minimum=2), [pod(name, group="j", gpus=gpus) for name, gpus in sizes.items()])

    assert placed(plan).keys() == {"j-1", "j-2"}


def test_each_role_gets_its_minimum():
    roles = group("j", minimum=2, minTaskMember={"server": 1})
    workers = [pod(f"w-{i}", group="j", gpus=4, role="worker") for i in range(3)]

    assert "needs 1 server pod" in why(decide(node("n"), roles, workers), "j")
    assert placed(decide(node("n"), roles, workers, pod("s-9", group="j", gpus=4, role="server"))).keys() == {
        "s-9",
        "w-0",
    }


def test_role_minimums_above_the_gangs_are_ignored():
    plan = decide(node("n"), group("j", minimum=1, minTaskMember={"a": 1, "b": 1}), pod("p", group="j", role="a"))

    assert placed(plan) == {"p": "n"}


def test_every_minimum_comes_before_any_extra():
    plan = decide(node("n", gpus=6), gang("elastic", 8, minimum=2, gpus=1, age=1), gang("rigid", 3, gpus=1))

    assert per_job(plan.bindings) == {"elastic": 3, "rigid": 3}
    assert plan.reasons["default/elastic"][0].extra


def test_extras_go_by_dominant_share():
    plan = decide(node("n", cpu=12, gpus=6), gang("render", 6, minimum=1, gpus=1), gang("solve", 12, minimum=1))

    assert per_job(plan.bindings) == {"render": 4, "solve": 8}


def test_priority_goes_before_age_and_a_job_that_fails_blocks_nobody():
    plan = decide(
        nodes(2, gpus=4),
        [priority_class("high", 10), priority_class("top", 20)],
        gang("vast", 3, gpus=4, priority="top"),
        [gang("new", gpus=4, needs={}), gang("old", gpus=4, age=5, needs={}), gang("urgent", gpus=4, priority="high")],
    )

    assert [binding.name for binding in plan.bindings] == ["urgent-0", "old-0"]


def test_pods_go_by_priority_and_then_index():
    chosen = pod("j-11", group="j", gpus=1, annotations={"volcano.sh/task-priority": "5"})

    plan = decide(node("n", gpus=4), gang("j", 11, minimum=1, gpus=1), chosen)

    assert list(placed(plan)) == ["j-11", "j-0", "j-1", "j-2"]


def test_pods_that_request_nothing_bind_with_their_gang_or_not_at_all():
    job = [group("j", minimum=2), pod("idle", group="j", cpu=None, memory=None), pod("work", group="j", cpu=4)]

    assert placed(decide(node("n", cpu=2), job)) == {}
    assert placed(decide(node("n", cpu=4), job)).keys() == {"idle", "work"}


def test_pods_that_request_nothing_spread_and_need_backfill():
    objects = [nodes(2), gang("j", 4, cpu=None, memory=None)]

    assert sorted(placed(decide(objects)).values()) == ["n0", "n0", "n1", "n1"]
    assert codes(decide(objects, using=config("enqueue, allocate")), "j") == ["ActionMissing"]


def test_room_being_freed_is_held_for_the_first_in_line():
    plan = decide(
        node("n", gpus=8),
        pod("old", on="n", gpus=6, leaving=True),
        [gang("first", gpus=8, age=1, needs={}), gang("small", gpus=2, needs={})],
    )

    assert plan.bindings == []
    assert codes(plan, "first") == ["RoomBeingFreed"]


def test_a_partly_bound_gang_is_completed_before_anyone_else():
    plan = decide(
        node("n"), priority_class("high", 9), gang("j", 2, gpus=4, on=["n"]), gang("urgent", gpus=4, priority="high")
    )

    assert per_job(plan.bindings) == {"j": 1}


def test_a_partly_bound_gang_with_no_room_is_released_after_a_minute():
    scheduled = {
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": "2027-01-15T08:00:00Z"}]
    }
    objects = [node("n"), gang("j", 2, gpus=4, on=["n"], status=scheduled), pod("other", on="n", gpus=4)]

    early, late = decide(objects, now=NOW + 10), decide(objects, now=NOW + 60)

    assert (early.evictions, early.wake_at) == ([], NOW + 60)
    assert [eviction.name for eviction in late.evictions] == ["j-0"]


@pytest.mark.parametrize(
    ("stored", "pod_phases", "due"),
    [
        ("Inqueue", ["Running", "Running"], "Running"),
        ("Running", ["Running", "Failed"], "Running"),
        ("Running", ["Succeeded", "Failed"], "Completed"),
        ("Running", ["Running"], "Unknown"),
        ("Unknown", ["Running", "Running"], "Running"),
        ("Running", ["Succeeded"], "Completed"),
        ("Completed", [], "Completed"),
        ("Running", [], "Pending"),
    ],
)
def test_the_phase_follows_the_pods(stored, pod_phases, due):
    pods = [pod(f"p{i}", group="j", on="n", phase=phase) for i, phase in enumerate(pod_phases)]

    capped = queue("default", capability={GPU: 8})

    plan = decide(node("n"), capped, group("j", minimum=2, phase=stored, needs={GPU: 99}), pods)

    assert plan.phases.get("default/j", stored) == due


def test_a_partly_bound_gang_that_is_refused_admission_is_released_too():
    half = [pod("j-0", group="j", on="n", gpus=4), pod("j-1", group="j", gpus=4)]

    plan = decide(node("n"), queue("default", capability={GPU: 4}), group("j", minimum=2, needs={GPU: 8}), half)

    assert [eviction.name for eviction in plan.evictions] == ["j-0"]


def test_a_backlog_of_like_jobs_costs_one_attempt(monkeypatch):
    attempts = []
    monkeypatch.setattr(turns, "place_minimum", lambda *args: attempts.append(args[1].name) or place_minimum(*args))
    backlog = [gang(f"large{i}", gpus=8, needs={}, age=5) for i in range(50)]

    plan = schedule(cluster(node("n"), gang("runs", gpus=4, on="n"), backlog, gang("small", gpus=1)), config(), NOW)

    assert (attempts, len(plan.reasons)) == (["large0", "small"], 50)
