import pytest

from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from tests.support.builders import (
    NOW,
    cluster,
    codes,
    config,
    flatten,
    gang,
    node,
    per_job,
    priority_class,
    queue,
    typed,
    why,
)
from tests.support.device_claims import ask, claim, device, device_class, devices_on, given, own, template, using

COUNT, MEMORY = "deviceclass/gpu", "memory.deviceclass/gpu"
EVICTING = default_config()


def team(capability, *objects, devices=4):
    return cluster(node("n"), device_class(), devices_on("n", devices), queue("q", capability=capability), *objects)


@pytest.mark.parametrize(
    ("limit", "request_", "bound", "charged"),
    [
        pytest.param({COUNT: 3}, ask(2), 1, 2, id="a count"),
        pytest.param({COUNT: 0}, ask(), 0, 0, id="zero means none"),
        pytest.param({"deviceclass/tpu": 0}, ask(2), 2, 4, id="an unlisted class has no limit"),
        pytest.param({COUNT: 3}, ask("All"), 0, 0, id="all is charged"),
        pytest.param({COUNT: 3}, [ask(2), ask(1)], 2, 3, id="a later entry stays within the limit"),
        pytest.param({COUNT: 1}, [ask(3), ask(2)], 0, 0, id="no entry does"),
    ],
)
@pytest.mark.parametrize("settings", [config(), default_config(), config(plugins=["gang", "predicates", "proportion"])])
def test_a_queue_is_charged_for_the_devices_that_its_pods_get(limit, request_, bound, charged, settings):
    state = team(limit, template("t", request_), [gang(name, queue="q", **own("t")) for name in "ab"])

    plan = settle(state, settings, NOW)

    assert len(plan.bindings) == bound
    assert state.queues.total("q").allocated.get(COUNT, 0) == charged
    assert bound == 2 or (codes(plan, "b") == ["QueueLimit"] and COUNT in why(plan, "b"))


@pytest.mark.parametrize(
    ("limit", "arguments", "bound"),
    [
        pytest.param({MEMORY: "20Gi"}, {}, 2, id="count times capacity"),
        pytest.param({COUNT: 9}, {}, 0, id="an unlisted dimension of a listed class"),
        pytest.param({COUNT: 3}, {"capacity.DRAConsumableCapacityEnable": False}, 3),
        pytest.param({COUNT: 0}, {"capacity.DynamicResourceAllocationEnable": False}, 5),
    ],
)
def test_dimensions_are_limited_unless_switched_off(limit, arguments, bound):
    card = [device("g", memory="80Gi", policy={})]
    state = team(limit, template("t", ask(memory="8Gi")), gang("j", 5, minimum=1, queue="q", **own("t")), devices=card)

    plan = schedule(state, config(plugins=["gang", "predicates", {"name": "capacity", "arguments": arguments}]), NOW)

    assert len(plan.bindings) == bound


def test_a_shared_claim_counts_once_in_each_queue():
    users = [gang(name, 2, queue=own_queue, **using("c")) for name, own_queue in ("aq", "bq", "cr", "ds")]
    others = queue("r", capability={COUNT: 2}), queue("s", capability={COUNT: 1})
    state = team({COUNT: 2}, others, claim("c", ask(2)), users)

    plan = settle(state, config(), NOW)

    assert per_job(plan.bindings) == {"a": 2, "b": 2, "c": 2}
    assert [state.queues.total(name).allocated.get(COUNT) for name in "qrs"] == [2, 2, None]
    assert codes(plan, "d") == ["QueueLimit"]


def holders(*names, **more):
    return [
        [gang(name, on=["n"], **using(name), **more), claim(name, holds=[f"g{i}"], pool="n", reserved=[f"{name}-0"])]
        for i, name in enumerate(names)
    ]


def test_preemption_takes_just_the_pods_whose_devices_are_needed():
    urgent = priority_class("high", 9), claim("c", ask(2)), gang("j", priority="high", **using("c"))
    state = team({}, holders("a", "b"), gang("plain", on=["n"]), urgent, devices=3)

    first, whole = schedule(state, EVICTING, NOW), settle(state, EVICTING, NOW)

    assert (len(first.evictions), first.bindings) == (1, [])
    assert whole.evictions == first.evictions
    assert given(whole) == {"j-0": [{"a-0": "n/g0", "b-0": "n/g1"}[first.evictions[0].name], "n/g2"]}


def test_nobody_is_evicted_for_a_device_that_another_pod_keeps():
    shared = claim("a", holds=["g0"], pool="n", reserved=["a-0", "peer-0"])
    users = gang("a", on=["n"], **using("a")), gang("peer", on=["n"], priority="high", **using("a"))
    urgent = priority_class("high", 9), claim("c"), gang("j", priority="high", **using("c"))

    assert not schedule(team({}, shared, users, urgent, devices=1), EVICTING, NOW).evictions


def test_a_queue_reclaims_the_devices_that_it_deserves():
    queues = queue("owner", deserved={COUNT: 1}), queue("borrower", deserved={COUNT: 1})
    state = team(
        {}, queues, holders("a", "b", queue="borrower"), template("t"), gang("j", queue="owner", **own("t")), devices=2
    )

    plan = settle(state, EVICTING, NOW)

    assert (len(plan.evictions), per_job(plan.bindings)) == (1, {"j": 1})


def test_a_queue_within_its_share_of_devices_keeps_them():
    queues = queue("owner", deserved={COUNT: 1}), queue("other", deserved={COUNT: 2})
    claimant = claim("c"), gang("j", queue="owner", **using("c"))

    assert not schedule(
        team({}, queues, holders("a", "b", queue="other"), claimant, devices=2), EVICTING, NOW
    ).evictions


def test_a_claim_is_charged_once_as_its_pods_come_and_go():
    shared = claim("c", holds=["g0"], pool="n", reserved=["a-0", "b-0"])
    first, second = (gang(name, queue="q", on=["n"], **using("c")) for name in "ab")
    state, charged = team({}, shared, first), []

    for change, made in (
        (state.put, second[0]),
        (state.put, second[1]),
        (state.drop, first[1]),
        (state.drop, second[1]),
    ):
        change(typed(made))
        charged.append(state.queues.total("q").allocated.get(COUNT))

    assert charged == [1, 1, 1, None]


def remedies(*objects):
    world = World(map(typed, flatten([node("n"), device_class(), devices_on("n", 2), *objects])), EVICTING, NOW)
    found = [[each.message for each in explain(world, world.find("default", "j")).remedies] for _ in range(2)]
    assert found[0] == found[1]
    return found[0]


def test_a_job_short_of_devices_may_wait_or_get_a_node():
    found = remedies(holders("a", "b"), template("t"), gang("j", **own("t")))

    assert any(each.startswith("Wait for job default/") for each in found)
    assert any(each.startswith("Add 1 node like n") for each in found)


@pytest.mark.parametrize("request_", [ask(2), ask("All")])
def test_a_job_over_its_device_quota_is_told_how_much_it_takes(request_):
    found = remedies(queue("q", capability={COUNT: 1}), template("t", request_), gang("j", queue="q", **own("t")))

    assert f"Raise the capability of queue q by 1 {COUNT} (to 2)." in found


def test_a_dimension_that_the_queue_leaves_out_is_added_by_a_remedy():
    shared = devices_on("m", [device("g", memory="40Gi", policy={})])
    job = template("t", ask(memory="8Gi")), gang("j", queue="q", **own("t"))

    found = remedies(node("m"), shared, queue("q", capability={COUNT: 4}), job)

    assert f"Raise the capability of queue q by 8Gi memory.{COUNT} (to 8Gi)." in found


def test_preemption_makes_quota_for_all_devices_of_a_node():
    classes = priority_class("lesser", 1), priority_class("greater", 2)
    old = claim("h", holds=["g0"], pool="n", reserved=["old-0"])
    running = gang("old", on=["n"], queue="q", priority="lesser", **using("h"))
    job = gang("j", queue="q", priority="greater", nodeSelector={"kubernetes.io/hostname": "m"}, **own("t"))
    fleet = [(node(name), devices_on(name, 2)) for name in "nm"]
    state = cluster(
        classes, fleet, device_class(), queue("q", capability={COUNT: 2}), old, running, template("t", ask("All")), job
    )

    plan = settle(state, config("enqueue, allocate, gangpreempt"), NOW)

    assert ([each.name for each in plan.evictions], [each.node for each in plan.bindings]) == (["old-0"], ["m"])
