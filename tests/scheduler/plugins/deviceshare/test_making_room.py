"""Eviction, kept room and remedies, where single devices decide."""

import random

import pytest

from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from tests.support.builders import NOW, cluster, config, flatten, placed, priority_class, queue, typed, why
from tests.support.devices import (
    MEMORY,
    asking,
    card,
    device_config,
    deviceshare,
    given,
    gpu_node,
    holding,
    mig_card,
    mig_settings,
    npu,
    npu_node,
    sharing,
    vgpu,
)

CLASSES = [priority_class("low", 10), priority_class("mid", 100), priority_class("high", 1000)]
NPU_HOLDER = asking("old", npu(12288), on=["n"], annotations={"hami.io/Ascend310P-devices-allocated": "n0,x,12288,0:;"})


def evicted(*objects, **arguments):
    plan = settle(cluster(CLASSES, *objects), sharing("enqueue, allocate, gangpreempt", **arguments), NOW)
    return sorted(each.name for each in plan.evictions), plan


def remedies(*objects):
    world = World(map(typed, flatten(objects)), sharing(), NOW)
    return [each.message for each in explain(world, "default/j").remedies]


def test_only_the_shares_on_one_card_are_evicted():
    held = {"a1": ("na", 9000, "mid"), "a2": ("na", 1000, "low"), "b1": ("nb", 4000, "low"), "b2": ("nb", 6000, "mid")}
    holders = [holding(name, "n", uuid, size, priority=rank) for name, (uuid, size, rank) in held.items()]

    victims, plan = evicted(gpu_node("n"), holders, asking("j", vgpu(10000), priority="high"))

    assert (victims, given(plan)) == (["b1-0"], {"j-0": "nb,NVIDIA,10000,0:"})


def test_nobody_goes_if_no_single_card_would_then_have_room():
    holders = [
        holding(f"{uuid}-{rank}", "n", uuid, 7000, priority=rank) for uuid in ("na", "nb") for rank in ("low", "high")
    ]

    victims, plan = evicted(gpu_node("n"), holders, asking("j", vgpu(10000), priority="mid"))

    assert (victims, plan.bindings) == ([], [])


def test_a_mig_card_is_emptied_for_another_layout():
    holders = [holding(f"old{i}", "n", f"a[small-{i}]", 10) for i in range(2)]
    objects = device_config(mig_settings()), gpu_node("n", mig_card("a")), holders

    victims, plan = evicted(objects, asking("j", vgpu(15000), priority="high"))

    assert (victims, given(plan)) == (["old0-0", "old1-0"], {"j-0": "a[mixed-0],NVIDIA,15000,0:"})


def test_a_peer_is_evicted_although_there_is_room_beside_it():
    holders = [
        holding(uuid, "n", uuid, 1, labels={"a": "b"}, priority=rank) for uuid, rank in (("na", "low"), ("nb", "mid"))
    ]
    job = asking("j", vgpu(1), priority="high", labels={"a": "b"})

    assert evicted(gpu_node("n"), holders, job, GPUExclusiveRules=[{"a": "b"}])[0] == ["na-0"]


def test_an_npu_is_freed_by_memory_that_no_node_lists():
    victims, plan = evicted(npu_node("n"), NPU_HOLDER, asking("j", npu(7000), priority="high"))

    assert (victims, placed(plan)) == (["old-0"], {"j-0": "n"})


def test_a_greater_gang_starts_where_lesser_ones_fill_the_cards():
    rounds_with_victims = 0
    for draw in map(random.Random, range(40)):
        cards = [mig_card(uuid) if draw.random() < 0.3 else card(uuid, slots=3) for uuid in "abc"]
        using = sharing("enqueue, allocate, gangpreempt", SchedulePolicy=draw.choice(["", "binpack", "spread"]))
        low = [asking(f"low{i}", vgpu(draw.choice([3000, 7000, 12000]), draw.choice([0, 50]))) for i in range(8)]
        state = cluster(CLASSES, device_config(mig_settings()), gpu_node("n", *cards), low)
        settle(state, using, NOW)
        asked = vgpu(draw.choice([5000, 9000, 15000]), draw.choice([0, 40, 100]))
        for each in asking("j", asked, replicas=draw.randint(1, 3), priority="high"):
            state.put(typed(each))

        plan = settle(state, using, NOW)

        assert "default/j" not in plan.reasons
        used = {ledger[0] for name, ledger in given(plan).items() if name.startswith("j-")}
        rounds_with_victims += bool(plan.evictions)
        assert len(plan.evictions) <= sum(each[1] for each in cards if each[0] in used)
    assert rounds_with_victims > 20


def test_an_overdue_job_keeps_the_devices_that_it_waits_for():
    sla = {"name": "sla", "arguments": {"sla-waiting-time": "1s"}}
    using = config("enqueue, allocate", [sla], ["gang", "predicates", deviceshare()])

    plan = schedule(cluster(npu_node("n"), NPU_HOLDER, asking("j", npu(7000), age=9), asking("k", npu(1))), using, NOW)

    assert not plan.bindings
    assert "kept for a waiting job" in why(plan, "k")


@pytest.mark.parametrize(
    "objects",
    [
        [gpu_node("n"), holding("old", "n", "na", 9000), holding("x", "n", "nb", 9000), asking("j", vgpu(10000))],
        [npu_node("n"), NPU_HOLDER, asking("j", npu(7000))],
    ],
    ids=["vGPU", "Ascend"],
)
def test_waiting_and_a_new_node_are_the_ways_to_a_device(objects):
    wait, add = sorted(remedies(objects), reverse=True)

    assert wait == "Wait for job default/old to end."
    assert add.startswith("Add 1 node like n")


def test_a_new_node_is_no_way_to_a_named_card():
    job = asking("j", vgpu(10000), annotations={"volcano.sh/vgpu-use-gpuuuid": "na"})

    assert remedies(gpu_node("n"), holding("old", "n", "na", 9000), job) == ["Wait for job default/old to end."]


def test_a_limit_is_raised_by_the_sum_over_cards():
    found = remedies(gpu_node("n"), queue("q", capability={MEMORY: 1500}), asking("j", vgpu(1000, number=2), queue="q"))

    assert any("queue q" in each and "2000" in each.replace(",", "").replace("2k", "2000") for each in found), found


def test_whole_cards_stop_at_a_queues_memory_limit():
    objects = gpu_node("n"), queue("q", capability={MEMORY: 20000}), asking("first", vgpu(), queue="q", age=1)
    job = asking("j", vgpu(), queue="q")

    plan = schedule(cluster(objects, job), sharing(), NOW)

    assert list(placed(plan)) == ["first-0"]
    (short,) = plan.reasons["default/j"][0].shortfalls
    assert (short.resource, short.needs, short.free) == (MEMORY, 16000, 4000)
    assert any("queue q" in each and "12" in each for each in remedies(objects, job))


def test_a_whole_card_is_taken_where_it_is_within_the_limit():
    fleet = gpu_node("large", card("l", 80000)), gpu_node("small", card("s"))

    plan = schedule(
        cluster(fleet, queue("q", capability={MEMORY: 20000}), asking("j", vgpu(), queue="q")), sharing(), NOW
    )

    assert placed(plan) == {"j-0": "small"}


def test_eviction_frees_the_quota_for_a_whole_card():
    held = holding("old", "n", "na", 9000, queue="q", priority="low")
    job = asking("j", vgpu(), queue="q", priority="high")

    victims, plan = evicted(gpu_node("n"), queue("q", capability={MEMORY: 20000}), held, job)

    assert (victims, placed(plan)) == (["old-0"], {"j-0": "n"})


def test_a_whole_card_that_was_only_just_given_is_evicted_for_quota():
    using = sharing("enqueue, allocate, gangpreempt")
    state = cluster(CLASSES, gpu_node("n"), queue("q", capability={MEMORY: 16000}), asking("old", vgpu(), queue="q"))
    settle(state, using, NOW)
    for each in asking("j", vgpu(), queue="q", priority="high"):
        state.put(typed(each))

    assert placed(settle(state, using, NOW)) == {"j-0": "n"}


def test_a_gang_of_whole_cards_is_told_its_sum():
    job = asking("j", vgpu(), replicas=2, queue="q")

    plan = schedule(cluster(gpu_node("n"), queue("q", capability={MEMORY: 20000}), job), sharing(), NOW)

    assert "needs 32000 volcano.sh/vgpu-memory; limit 20000, allocated 0" in why(plan, "j")


def test_a_job_may_wait_for_the_only_card_that_is_within_its_limit():
    fleet = gpu_node("large", card("l", 80000)), gpu_node("small", card("s")), holding("old", "small", "s", 1)

    found = remedies(fleet, queue("q", capability={MEMORY: 20000}), asking("j", vgpu(), queue="q"))

    assert "Wait for job default/old to end." in found
