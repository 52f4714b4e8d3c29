import pytest

from scheduler.engine.schedule import schedule
from tests.support.builders import NOW, cluster, codes, config, group, node, placed, pod, why
from tests.support.racks import racks, racks_of, within


def decide(gpus, *objects):
    return schedule(cluster(node("n", gpus=gpus), *objects), config(), NOW)


def policy(name="shard", size=2, least=0, keys=("shard",)):
    selector = {"matchLabels": {"role": name}}
    return {
        "name": name,
        "labelSelector": selector,
        "matchLabelKeys": keys,
        "subGroupSize": size,
        "minSubGroups": least,
    }


def shard(number, pods=2, role="shard", **spec):
    labels = {"role": role, "shard": str(number)}
    return [pod(f"{role}{number}-{i}", group="j", **{"gpus": 1, **spec}, labels=labels) for i in range(pods)]


@pytest.mark.parametrize(("gpus", "least", "bound"), [(1, 0, 0), (3, 0, 2), (5, 2, 4), (3, 2, 0), (6, 1, 6)])
def test_subgroups_start_whole(gpus, least, bound):
    plan = decide(gpus, group("j", subGroupPolicy=[policy(least=least)]), [shard(number) for number in range(3)])

    assert len(plan.bindings) == bound


def test_subgroups_go_by_their_number():
    plan = decide(2, group("j", subGroupPolicy=[policy()]), shard(10), shard(9))

    assert placed(plan).keys() == {"shard9-0", "shard9-1"}


def test_needed_subgroups_go_first():
    policies = [policy("a"), policy("b", least=1, keys=())]

    plan = decide(
        3,
        group("j", minimum=3, subGroupPolicy=policies),
        shard(0, role="a"),
        shard(0, role="b"),
        pod("head", group="j", gpus=1),
    )

    assert placed(plan).keys() == {"b0-0", "b0-1", "head"}


def test_a_subgroup_that_does_not_fit_gives_way_to_one_that_does():
    plan = decide(4, group("j", subGroupPolicy=[policy(least=1)]), shard(0, gpus=4), shard(1))

    assert placed(plan).keys() == {"shard1-0", "shard1-1"}


def test_pods_above_the_size_follow_their_subgroup_and_count_for_the_minimum():
    assert len(decide(8, group("j", minimum=3, subGroupPolicy=[policy()]), shard(0, pods=5)).bindings) == 5
    assert len(decide(2, group("j", minimum=3, subGroupPolicy=[policy()]), shard(0, pods=5)).bindings) == 0


def test_a_subgroup_that_lacks_pods_waits_and_says_so():
    optional = decide(8, group("j", subGroupPolicy=[policy()]), shard(0), shard(1, pods=1))
    needed = decide(8, group("j", subGroupPolicy=[policy(least=2)]), shard(0), shard(1, pods=1))

    assert len(optional.bindings) == 2
    assert "Subgroup shard/1 has 1 of 2 pods" in why(optional, "j")
    assert (needed.bindings, codes(needed, "j")) == ([], ["SubgroupIncomplete", "TooFewSubgroups"])


def test_a_gangs_domain_scores_the_sum_of_its_subgroups():
    """Block cd is the fuller, but in block abx the subgroups fill their racks."""
    spec = {"subGroupPolicy": [policy(least=2) | within(1)], **within(2)}
    fleet = racks(["abx", "cd"], a=2, b=2, x=3, c=3, d=3)
    state = cluster(fleet, group("j", minimum=4, **spec), shard(0, gpus=8), shard(1, gpus=8))

    plan = schedule(state, config(plugins=["gang", "predicates", "network-topology-aware"]), NOW)

    assert racks_of(plan.bindings) == "ab"
