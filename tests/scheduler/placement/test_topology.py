import random

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.placement.gang import Gang
from tests.support.builders import (
    NOW,
    cluster,
    codes,
    config,
    gang,
    node,
    nodes,
    per_job,
    placed,
    pod,
    priority_class,
    typed,
    why,
)
from tests.support.racks import hyper_node, racks, racks_of, within


def decide(*objects, using=None):
    return schedule(
        cluster(priority_class("high", 9), priority_class("low", 1), *objects), using or default_config(), NOW
    )


def busy(*hosts, gpus=8):
    return [pod(f"busy-{i}", on=host, gpus=gpus, schedulerName="other") for i, host in enumerate(hosts)]


def sharded(name, shards, size, *, least=None, limit=1, outer=None, **more):
    policy = {"name": "shard", "matchLabelKeys": ["shard"], "subGroupSize": size, "minSubGroups": least or shards}
    spec = {"subGroupPolicy": [policy | within(limit)], **(outer or {})}
    head, *pods = gang(name, shards * size, minimum=(least or shards) * size, gpus=8, spec=spec, **more)
    for i, each in enumerate(pods):
        each["metadata"]["labels"] = {"shard": str(i // size)}
    return [head, *pods]


@pytest.mark.parametrize(
    ("size", "spec", "used"),
    [
        (2, within(2), "c"),
        (3, within("block"), "cd"),
        (3, within("rack"), ""),
        (4, within(2), ""),
        (3, within(1, "soft"), "cd"),
        (5, within(1, "soft"), "abcd"),
        (5, within(3), "abcd"),
        (5, {"networkTopology": {}}, "abcd"),
    ],
)
@pytest.mark.parametrize("using", [default_config(), config()], ids=["with the plugin", "without"])
def test_a_gang_takes_the_lowest_tier_that_holds_it_and_never_passes_a_hard_limit(size, spec, used, using):
    plan = decide(racks(a=1, b=1, c=2, d=1, blocks=["ab", "cd"]), gang("j", size, gpus=8, spec=spec), using=using)

    assert racks_of(plan.bindings) == used


def test_the_fullest_domain_wins_for_gangs_and_for_other_pods():
    fleet = [racks(a=3, b=3), busy("b0")]

    assert racks_of(decide(fleet, gang("j", 2, gpus=8, spec=within(1))).bindings) == "b"
    assert racks_of(decide(fleet, gang("j", gpus=8)).bindings) == "b"


def test_a_gang_that_spans_racks_spans_few():
    plan = decide(racks(a=1, b=4, c=1, d=2, blocks=["abcd"]), gang("j", 6, gpus=8, spec=within(2)))

    assert racks_of(plan.bindings) == "bd"


def test_a_waiting_gang_is_told_the_tier_and_the_nearest_domain():
    plan = decide(racks(a=3, b=3), busy("a0", "a1", "b0"), gang("j", 3, gpus=8, spec=within("rack")))

    assert why(plan, "j") == (
        "The job must lie in one network topology domain (HyperNode) of tier 1 (rack) or lower. The nearest, rack-b, "
        "has room for 2 of 3 pods asking for 8 nvidia.com/gpu, 1 cpu and 1Gi memory (its nodes: 3 with insufficient "
        "nvidia.com/gpu). The whole cluster has room for 3."
    )
    assert not plan.reasons["default/j"][0].permanent


def test_a_gang_that_no_domain_could_hold_keeps_no_quota():
    plan = decide(racks(a=2, b=2), gang("j", 3, gpus=8, spec=within(1)))

    assert (plan.reasons["default/j"][0].permanent, plan.hopeless) == (True, {"default/j": True})


@pytest.mark.parametrize(
    ("more", "words"),
    [([], "unknown"), ([hyper_node("x", 2, ["rack-a"], "spine"), hyper_node("y", 3, ["x"], "spine")], "ambiguous")],
)
def test_an_unclear_tier_name_holds_only_a_hard_gang(more, words):
    plan = decide(racks(a=2), more, gang("hard", spec=within("spine")), gang("soft", spec=within("spine", "soft")))

    assert per_job(plan.bindings) == {"soft": 1}
    assert words in why(plan, "hard")


def test_a_block_that_is_set_aside_does_not_turn_its_tier_into_the_whole_cluster():
    loop = [hyper_node("x", 2, ["y", "rack-a"]), hyper_node("y", 2, ["x", "rack-b"])]

    plan = decide(
        racks(a=1, b=1), loop, gang("wide", 2, gpus=8, spec=within(2)), gang("narrow", gpus=8, spec=within(1))
    )

    assert per_job(plan.bindings) == {"narrow": 1}


@pytest.mark.parametrize("minimum", [1, 3])
def test_later_pods_join_the_domain_of_those_that_run(minimum):
    fleet = [racks(a=3, b=3, blocks=["ab"]), busy("b1")]

    def job(limit):
        return gang("j", 3, minimum=minimum, gpus=8, on=["b0"], spec=within(limit))

    assert placed(decide(fleet, job(1))) == ({"j-1": "b2"} if minimum == 1 else {})
    assert "tie it to rack-b" in why(decide(fleet, job(1)), "j")
    assert sorted(placed(decide(fleet, job(2))).values()) == ["a0", "b2"]


def test_pods_that_request_nothing_keep_the_limit_too():
    full = [node("a0", pods=1), node("b0", pods=1), hyper_node("a", 1, ["a0"]), hyper_node("b", 1, ["b0"])]

    assert len(decide(full, gang("j", 2, minimum=1, cpu=None, memory=None, spec=within(1))).bindings) == 1


def test_each_subgroup_lies_in_one_rack_inside_the_gangs_block():
    fleet = racks(a=3, b=1, c=2, d=3, blocks=["ab", "cd"])

    plan = decide(fleet, sharded("j", 3, 2, least=2, outer=within(2)))

    hosts = [each.node[0] for each in sorted(plan.bindings)]
    assert (sorted(hosts), hosts[0] == hosts[1], hosts[2] == hosts[3]) == (list("ccdd"), True, True)
    assert codes(plan, "j") == ["TopologyUnfit"]


def test_a_subgroup_larger_than_any_rack_can_never_start():
    (reason,) = decide(racks(a=2, b=2), sharded("j", 1, 3)).reasons["default/j"]

    assert (reason.subgroup, reason.permanent) == ("shard/0", True)


def test_eviction_clears_the_cheapest_rack_that_can_be_cleared_and_the_nominations_hold():
    running = [gang("cheap", gpus=8, on=["a0"]), gang("safe", gpus=8, on=["a1"], priority="high")]
    running += [
        gang("pair", 2, gpus=8, on=["c0", "c1"], priority="low"),
        gang("one", gpus=1, on=["b0"], priority="low"),
    ]

    plan = decide(racks(a=2, b=2, c=2), running, gang("j", 2, gpus=8, priority="high", spec=within(1)))

    assert (per_job(plan.evictions), racks_of(plan.nominations)) == ({"one": 1}, "b")


def test_eviction_gives_each_subgroup_a_rack():
    running = [gang(f"on-{host}", gpus=8, on=[host]) for host in ("a0", "b0", "b1", "c0")]

    plan = decide(racks(a=2, b=2, c=2), running, sharded("j", 2, 2, priority="high"))

    assert (racks_of(plan.evictions), racks_of(plan.nominations)) == ("ac", "ac")


def test_nominations_that_no_longer_lie_in_one_domain_are_dropped():
    head, *pods = gang("j", 2, gpus=8, spec=within(1))
    head["status"]["phase"] = "Inqueue"
    for each, host in zip(pods, ("a0", "b0"), strict=True):
        each["status"]["nominatedNodeName"] = host

    assert racks_of(decide(racks(a=1, b=2), head, pods).bindings) == "b"


def test_membership_follows_nodes_and_their_labels():
    by_label = hyper_node("r", 1, [])
    by_label["spec"]["members"] = [{"type": "Node", "selector": {"labelMatch": {"matchLabels": {"rack": "r"}}}}]
    state = cluster(by_label, node("n0", labels={"rack": "r"}), node("n1"), gang("j", 2, gpus=8, spec=within(1)))
    assert not schedule(state, config(), NOW).bindings

    state.put(typed(node("n1", labels={"rack": "r"})))

    assert len(schedule(state, config(), NOW).bindings) == 2


class TestGroupAntiAffinity:
    @staticmethod
    def model(name, kind, *, term=None, **more):
        term = {"podGroupSelector": {"matchLabels": {"app": "model"}}, "topologyTier": 1, **(term or {})}
        head, *pods = gang(name, spec={"topologyAffinity": {"podGroupAntiAffinity": {kind: [term]}}}, **more)
        head["metadata"]["labels"] = {"app": "model"}
        return [head, *pods]

    @pytest.mark.parametrize("size", [{"gpus": 1}, {"cpu": None, "memory": None}], ids=["allocate", "backfill"])
    def test_required_groups_take_a_rack_each_and_never_a_node_without_one(self, size):
        plan = decide(racks(a=1, b=1), node("loose"), [self.model(name, "required", **size) for name in "xyz"])

        assert (racks_of(plan.bindings), len(plan.bindings)) == ("ab", 2)
        assert "3 barred by its anti-affinity to other groups by tier 1" in why(plan, "z")

    @pytest.mark.parametrize(("term", "bound"), [({}, 2), ({"namespaceSelector": {}}, 1)])
    def test_peers_are_in_its_own_namespace_unless_a_selector_says_otherwise(self, term, bound):
        jobs = [self.model(name, "required", term=term, namespace=name) for name in "xy"]

        assert len(decide(racks(a=1), jobs).bindings) == bound

    def test_preferred_outweighs_packing_and_then_gives_way(self):
        plan = decide(racks(a=1, b=1), [self.model(name, "preferred", term={"weight": 1}, gpus=1) for name in "xyz"])

        assert (racks_of(plan.bindings[:2]), len(plan.bindings)) == ("ab", 3)


class TestTaskTopology:
    USING = config(plugins=["gang", {"name": "task-topology", "arguments": {"task-topology.weight": 10}}, "nodeorder"])

    def roles_by_node(self, **wishes):
        head, *_ = gang("j", 0, minimum=6)
        head["metadata"]["annotations"] = {
            f"volcano.sh/task-topology-{key.replace('_', '-')}": value for key, value in wishes.items()
        }
        pods = [
            pod(f"{role}-{i}", group="j", role=role) for role, count in (("ps", 2), ("worker", 4)) for i in range(count)
        ]
        hosts = placed(decide(nodes(6), head, pods, using=self.USING))
        return sorted("".join(sorted(name[0] for name in hosts if hosts[name] == host)) for host in set(hosts.values()))

    def test_roles_share_nodes_as_wished(self):
        assert self.roles_by_node(affinity="ps,worker") == ["ppwwww"]
        assert self.roles_by_node(affinity="ps,worker", anti_affinity="ps") == ["pww", "pww"]

    def test_a_wrong_name_voids_every_wish(self):
        assert self.roles_by_node(affinity="ps,worker", task_order="chief") == list("ppwwww")


@pytest.mark.parametrize("seed", range(150))
def test_a_hard_gang_is_placed_whenever_it_can_be_and_in_the_lowest_tier(seed):
    draw = random.Random(seed)
    sizes = {rack: draw.randint(1, 3) for rack in "abcde"}
    free = {f"{rack}{i}": draw.choice([0, 2, 3, 8, 8]) for rack, size in sizes.items() for i in range(size)}
    taken = [pod(f"on-{host}", on=host, gpus=8 - left, schedulerName="other") for host, left in free.items()]
    count, each, limit = draw.randint(1, 7), draw.choice([2, 4, 8]), draw.randint(1, 2)
    domains = [*((1, rack) for rack in sizes), (2, "ab"), (2, "cd")]
    holding = [
        (tier, own)
        for tier, own in domains
        if tier <= limit and sum(left // each for host, left in free.items() if host[0] in own) >= count
    ]

    plan = decide(racks(**sizes, blocks=["ab", "cd"]), taken, gang("j", count, gpus=each, spec=within(limit)))

    assert len(plan.bindings) == count * bool(holding)
    if holding:
        assert any(set(racks_of(plan.bindings)) <= set(own) for tier, own in holding if tier == holding[0][0])


def led(workers, leader, **more):
    head, *pods = gang("j", workers, minimum=workers + 1, gpus=8, cpu=20, needs={}, spec=within(1), **more)
    return [head, pod("j-leader", group="j", **leader), *pods]


@pytest.mark.parametrize("leader", [{"gpus": 1}, {"gpus": 8}, {"gpus": 8, "cpu": 21}, {"cpu": 13}])
def test_a_leader_that_leaves_no_rack_room_for_its_workers_is_ruled_out_by_counting(leader, monkeypatch):
    monkeypatch.setattr(Gang, "place", lambda *_: pytest.fail("it was tried in a rack"))

    never = decide(racks(a=3, b=3), led(3, leader))
    not_now = decide(racks(a=4, b=4), busy("a0", "b0"), led(3, leader | {"gpus": leader.get("gpus", 1)}))

    assert [(each.code, each.permanent) for each in never.reasons["default/j"]] == [("TopologyUnfit", True)]
    assert [(each.code, each.permanent) for each in not_now.reasons["default/j"]] == [("TopologyUnfit", False)]
    assert all(each.fit == each.needed - 1 for plan in (never, not_now) for each in plan.reasons["default/j"])


@pytest.mark.parametrize(("leader", "sizes", "used"), [({"cpu": 12}, (3, 2), "a"), ({"gpus": 1}, (3, 4), "b")])
def test_a_leader_goes_beside_a_worker_or_on_a_spare_node(leader, sizes, used):
    plan = decide(racks(a=sizes[0], b=sizes[1]), led(3, leader))

    assert (len(plan.bindings), racks_of(plan.bindings)) == (4, used)
