import random

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.framework.memo import Memo
from scheduler.framework.nodes import placer
from tests.support.builders import NOW, cluster, config, flatten, gang, node, placed, pod, typed
from tests.support.devices import asking, card, gpu_node, holding, vgpu

PLAIN = ["gang", "predicates", "nodeorder", {"name": "binpack", "arguments": {"binpack.weight": 10}}]


def nodes_of(*objects, using=None):
    return sorted(placed(schedule(cluster(*objects), using or default_config(), NOW)).values())


def cards_of(*objects, using=None):
    (binding,) = schedule(cluster(*objects), using or default_config(), NOW).bindings
    return [share.card for share in binding.grants[0].shares]


@pytest.mark.parametrize(
    ("busy", "free"),
    [
        pytest.param({"cpu": 4}, {"cpu": 20}, id="CPUs"),
        pytest.param({"memory": "16Gi"}, {"memory": "80Gi"}, id="memory"),
    ],
)
def test_a_pod_without_gpus_leaves_free_gpus_what_they_need(busy, free):
    objects = [node("gpu"), node("plain", gpus=None), pod("train", on="gpu", gpus=1, **busy), gang("etl", **free)]

    assert nodes_of(objects, using=config(plugins=PLAIN)) == ["gpu"]
    assert nodes_of(objects) == ["plain"]


def test_a_hungry_gpu_pod_goes_where_cpus_are_to_spare():
    objects = [node("lean", cpu=32), node("rich", cpu=96), [pod(f"p{i}", on="lean", gpus=1, cpu=2) for i in range(3)]]

    assert nodes_of(objects, gang("hungry", gpus=1, cpu=24)) == ["rich"]
    assert nodes_of(objects, gang("modest", gpus=1, cpu=2)) == ["lean"]


def test_with_cpus_to_spare_everywhere_the_fullest_node_still_wins():
    objects = [node("a"), node("b"), node("c"), pod("one", on="b", gpus=1), pod("five", on="c", gpus=5)]

    assert nodes_of(objects, gang("job", 3, gpus=1)) == ["c"] * 3


def sharing_node(usual):
    """Half of card a is free and 70% of card b, and many pods elsewhere have the usual share."""
    elsewhere = [card(f"x{i}", 1000) for i in range(60)]
    return [
        gpu_node("n", card("a", 1000), card("b", 1000)),
        gpu_node("full", *elsewhere, unschedulable=True),
        holding("on-a", "n", "a", 500),
        holding("on-b", "n", "b", 300),
        [holding(f"usual{i}", "full", f"x{i}", usual) for i in range(60)],
    ]


@pytest.mark.parametrize(("usual", "chosen"), [(500, "b"), (700, "a")])
def test_a_share_leaves_gaps_that_the_usual_pods_fit(usual, chosen):
    assert cards_of(sharing_node(usual), asking("new", vgpu(200))) == [chosen]


def test_a_policy_that_is_named_picks_the_card():
    arguments = {"deviceshare.VGPUEnable": True, "deviceshare.SchedulePolicy": "binpack"}
    using = config(plugins=["gang", {"name": "deviceshare", "arguments": arguments}, "fragmentation"])

    assert cards_of(sharing_node(500), asking("new", vgpu(200)), using=using) == ["a"]


def test_cards_of_several_sizes_and_several_containers():
    objects = [gpu_node("s", card("s0", 8000)), gpu_node("l", card("l0", 40000), card("l1", 16000)), node("whole")]

    assert cards_of(objects, asking("new", vgpu(12000, number=2), vgpu(20000))) == ["l1", "l0", "l0"]


def test_a_gang_stays_in_its_rack_though_that_strands_gpus():
    def domain(name, tier, kind, *members):
        listed = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
        meta = {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": {"name": name}}
        return meta | {"spec": {"tier": tier, "members": listed}}

    fleet = [node("a0", cpu=32), node("a1", cpu=32), node("b0", cpu=200)]
    residents = [pod(f"p{i}", on="a0", gpus=1, cpu=1) for i in range(4)]
    racks = [domain("a", 1, "Node", "a0", "a1"), domain("b", 1, "Node", "b0"), domain("s", 2, "HyperNode", "a", "b")]
    job = gang("job", 2, gpus=1, cpu=26)

    assert nodes_of(fleet, residents, job) == ["b0", "b0"]
    assert nodes_of(fleet, residents, racks, job) == ["a0", "a1"]


def random_objects(seed):
    draw = random.Random(seed)
    fleet = [node(f"n{i}", gpus=draw.choice([0, 4, 8]), cpu=draw.choice([16, 32, 96])) for i in range(12)]
    fleet += [gpu_node(f"s{i}") for i in range(3)]
    old = [
        pod(f"old{i}", on=f"n{draw.randrange(12)}", cpu=draw.randint(1, 12), gpus=draw.choice([1, 2]))
        for i in range(10)
    ]
    old += [holding(f"held{i}", f"s{i}", f"s{i}a", 1000 * draw.randint(1, 12)) for i in range(3)]
    jobs = [gang(f"j{i}", draw.randint(1, 12), gpus=draw.choice([0, 1, 4]), cpu=draw.randint(1, 9)) for i in range(4)]
    return flatten([fleet, old, jobs, asking("shares", vgpu(1000 * draw.randint(1, 9)), replicas=3)])


@pytest.mark.parametrize("seed", range(20))
def test_a_shape_at_a_time_equals_pod_by_pod(seed, monkeypatch):
    state = cluster(random_objects(seed))

    together = schedule(state, default_config(), NOW)
    monkeypatch.setattr(placer, "MATRIX_SIZE", 1)

    assert together.bindings
    assert schedule(state, default_config(), NOW).bindings == together.bindings


@pytest.mark.parametrize("seed", range(10))
def test_pods_that_have_ended_or_gone_leave_no_trace(seed):
    gone = [*gang("gone", on=["n0"], gpus=8, cpu=500), *holding("shared", "s0", "s0b", 900)]
    state, memo, using = (
        cluster(random_objects(seed), gone, pod("ends", on="n1", gpus=1, cpu=900)),
        Memo(),
        default_config(),
    )
    schedule(state, using, NOW, memo)

    for each in gone:
        state.drop(typed(each))
    state.put(typed(pod("ends", on="n1", gpus=1, cpu=900, phase="Succeeded")))

    afresh = schedule(cluster(random_objects(seed)), using, NOW)
    assert schedule(state, using, NOW, memo).bindings == afresh.bindings
