import pytest

from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from tests.support.builders import NOW, cluster, config, flatten, gang, node, placed, priority_class, queue, typed, why

REQUIRED, PREFERRED = (
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
)
FLEET = [node(name, labels={"volcano.sh/nodegroup-name": name}) for name in "abc"] + [node("none")]


def affinity(required=(), preferred=(), never=(), rather_not=()):
    liked = {REQUIRED: list(required), PREFERRED: list(preferred)}
    return {"nodeGroupAffinity": liked, "nodeGroupAntiAffinity": {REQUIRED: list(never), PREFERRED: list(rather_not)}}


def using(hierarchy=False, **arguments):
    return config(plugins=["gang", {"name": "nodegroup", "enableHierarchy": hierarchy, "arguments": arguments}])


def filled(*queues, **settings):
    plan = schedule(cluster(FLEET, queues, gang("j", 4, minimum=1, gpus=8, queue="q")), using(**settings), NOW)
    return [each.node for each in plan.bindings]


@pytest.mark.parametrize(
    ("rules", "settings", "order"),
    [
        (affinity("abc", "c", never="a"), {}, ["c", "b"]),
        (affinity("c", "b", rather_not="a"), {}, ["c", "b", "a"]),
        (affinity(never="a", rather_not="ab"), {"strict": False}, ["b"]),
        (affinity(preferred="cab"), {"enablePreferredOrder": True}, ["c", "a", "b"]),
        (None, {}, []),
        (None, {"strict": "false"}, ["none"]),
    ],
)
def test_a_queue_fills_its_groups_in_order(rules, settings, order):
    assert filled(queue("q", affinity=rules), **settings) == order


def test_rules_are_inherited_only_with_hierarchy():
    queues = queue("org", affinity=affinity("b")), queue("q", parent="org")

    assert (filled(*queues), filled(*queues, hierarchy=True)) == ([], ["b"])


def limited(limits):
    return queue("q", affinity=affinity("ab", "a"), annotations={"volcano.sh/nodegroup-resource-limits": limits})


def test_a_gang_overflows_at_the_limit_and_room_comes_back_when_a_pod_ends():
    engine, first = Engine(using()), gang("first", 3, cpu=4, queue="q")
    for each in flatten(
        [FLEET, limited('{"a": {"cpu": "8"}, "b": {"cpu": 4}}'), first, gang("later", cpu=4, queue="q")]
    ):
        engine.put(typed(each))

    plan = engine.session(NOW)
    assert placed(plan) == {"first-0": "a", "first-1": "a", "first-2": "b"}
    assert "in node group a, where its queue is at its limit" in why(plan, "later")
    engine.drop(typed(first[1]))

    assert placed(engine.session(NOW)) == {"later-0": "a"}


@pytest.mark.parametrize(
    ("limits", "words"), [("{a: 1", "expected JSON"), ('{"a": {"memory": "1GB"}}', "did you mean 1Gi")]
)
def test_unreadable_limits_hold_the_queues_pods(limits, words):
    plan = schedule(cluster(FLEET, limited(limits), gang("j", queue="q")), using(), NOW)

    assert not plan.bindings
    assert words in why(plan, "j")


def at_the_limit(gpus):
    """The group has free nodes, but the queue holds all its 8 GPUs there."""
    fleet = [node(f"a{i}", labels={"volcano.sh/nodegroup-name": "a"}) for i in range(3)]
    classes = [priority_class(name, value) for name, value in (("low", 1), ("mid", 2), ("high", 3))]
    running = [gang(rank, gpus=4, on=[on], queue="q", priority=rank) for rank, on in (("mid", "a0"), ("low", "a1"))]
    job = gang("j", gpus=gpus, queue="q", priority="high")
    return [fleet, classes, limited('{"a": {"nvidia.com/gpu": 8}}'), running, job]


@pytest.mark.parametrize("action", ["preempt", "gangpreempt"])
@pytest.mark.parametrize(("gpus", "victims"), [(2, ["low-0"]), (6, ["low-0", "mid-0"]), (9, [])])
def test_eviction_gets_a_queue_under_its_limit_in_a_group(action, gpus, victims):
    plan = schedule(cluster(at_the_limit(gpus)), config(f"enqueue, allocate, {action}", ["priority", "nodegroup"]), NOW)

    assert sorted(each.name for each in plan.evictions) == victims


def test_raising_a_groups_limit_and_waiting_are_remedies():
    found = explain(World(map(typed, flatten(at_the_limit(2))), using(), NOW), "default/j").remedies

    assert sorted(each.message for each in found) == [
        "Raise the limit of queue q in node group a by 2 nvidia.com/gpu (to 10).",
        "Wait for job default/low to end.",
    ]


def test_a_queue_that_has_node_groups_is_a_remedy_for_one_that_has_none():
    objects = flatten([FLEET, queue("q", affinity=affinity("a")), gang("j")])

    (found,) = explain(World(map(typed, objects), using(), NOW), "default/j").remedies

    assert found.message == "Use queue q instead."
