"""What the map is told of a waiting job's room, and that its reasons agree."""

import random

import pytest

from scheduler.engine.config import default_config
from scheduler.explain.room import room_of
from scheduler.explain.world import World
from tests.support.builders import NOW, codes, flatten, gang, group, node, pod, queue, typed, why
from tests.support.racks import hyper_node, racks, within


def asked(*objects):
    world = World(map(typed, flatten([queue("default"), objects])), default_config(), NOW)
    return room_of(world, "default/big"), world.schedule()


def unlike(*sizes):
    pods = [pod(f"big-{i}", group="big", gpus=gpus, cpu=cpus) for i, (gpus, cpus) in enumerate(sizes)]
    return [group("big", minimum=len(sizes), phase="Inqueue", **within(1)), pods]


def test_a_master_and_its_workers_are_counted_together():
    fleet = [racks(a=2, b=2), gang("half", 4, gpus=4, on=["a0", "a1", "b0", "b1"])]

    room, plan = asked(fleet, unlike((4, 20), (4, 16), (4, 16)))

    assert (room.needed, room.gpus, room.by_domain) == (3, 4, {"rack-a": 2, "rack-b": 2, "": 3})
    assert plan.reasons["default/big"][0].summary == "Needs 3 pods in one domain of tier 1 (rack); rack-a holds 2"
    assert "room for 2 of " in why(plan, "big")


def test_a_rack_job_keeps_its_rule_when_the_whole_cluster_is_short():
    fleet = [racks(a=3, b=3), gang("full", 4, gpus=8, on=["a0", "a1", "b0", "b1"])]

    room, plan = asked(fleet, gang("big", 3, gpus=8, spec=within(1)))

    assert (room.tier, room.by_domain) == (1, {"rack-a": 1, "rack-b": 1, "": 2})
    assert codes(plan, "big")[:2] == ["NodesUnfit", "TopologyUnfit"]


def test_room_heeds_the_engines_rules():
    zone = {"zone": "7"}
    fleet = [
        node("plain", labels=zone),
        node("elsewhere"),
        node("cordoned", labels=zone, unschedulable=True),
        node("tainted", labels=zone, taints=[{"key": "other", "effect": "NoSchedule"}]),
        node("crowded", labels=zone, pods=0),
    ]

    room, _ = asked(fleet, gang("big", 3, gpus=4, nodeSelector=zone))

    assert (room.tier, room.by_node, room.by_domain) == (None, {"plain": (2, 8000)}, {"": 2})


@pytest.mark.parametrize("seed", range(40))
def test_a_rack_is_said_to_fit_only_if_the_job_starts(seed):
    draw = random.Random(seed)
    names = {rack: [f"{rack}{i}" for i in range(draw.randint(1, 3))] for rack in "ab"}
    fleet = [
        [hyper_node(f"rack-{rack}", 1, own), [node(each, gpus=draw.choice([4, 8]), cpu=32) for each in own]]
        for rack, own in names.items()
    ]
    sizes = [(draw.choice([1, 2, 4]), draw.choice([8, 16, 20])) for _ in range(draw.randint(2, 5))]

    room, plan = asked(fleet, unlike(*sizes))

    assert any(room.by_domain.get(f"rack-{rack}", 0) >= len(sizes) for rack in names) == bool(plan.bindings)
