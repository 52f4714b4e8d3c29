"""Users take turns, and each has a limit, under the built-in config."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.settle import settle
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from scheduler.manifests import names
from tests.support.builders import (
    GPU,
    NOW,
    cluster,
    codes,
    flatten,
    gang,
    node,
    nodes,
    per_job,
    priority_class,
    queue,
    typed,
    volcano_job,
    why,
)
from tests.support.mixed_gpus import for_each_user, made_by

LAB = queue("lab", annotations=for_each_user({GPU: 4}))


def of(user, name, *given, **more):
    return gang(name, *given, spec={"meta": made_by(user)}, **{"gpus": 1} | more)


def settled(*objects):
    return settle(cluster(*objects), default_config(), NOW)


def explained(*objects):
    world = World(map(typed, flatten(objects)), default_config(), NOW)
    return explain(world, world.find("default", "j"))


def test_a_sweep_does_not_hold_up_a_colleague():
    sweep = [of("user-a", f"sweep{i}", age=30) for i in range(500)]

    answer = explained(node("n"), of("user-a", "running", gpus=8, on=["n"]), sweep, of("user-b", "j"))

    assert (answer.place.position, answer.place.of) == (1, 501)


def test_users_share_what_is_free():
    plan = settled(node("n"), [of(user, f"{user}{i}", age=age) for user, age in (("a", 9), ("b", 1)) for i in range(9)])

    assert sorted(name[0] for name in per_job(plan.bindings)) == [*"aaaa", *"bbbb"]


def test_each_users_first_job_has_its_pods_when_room_comes_free():
    def job(user, name):
        document = volcano_job(name, gpus=1)
        return document | {"metadata": document["metadata"] | made_by(user)}

    line = [job("user-a", "a1"), job("user-a", "a2"), job("user-b", "b1"), job("user-b", "b2")]

    plan = settled(node("n"), of("user-a", "running", gpus=8, on=["n"]), line)

    assert sorted(key for key, phase in plan.phases.items() if phase == "Inqueue") == ["default/a1", "default/b1"]


def test_priority_comes_before_turns():
    running = [priority_class("high", 10), of("user-a", "running", gpus=7, on=["n"])]

    plan = settled(node("n"), running, of("user-a", "urgent", priority="high"), of("user-b", "other", age=9))

    assert per_job(plan.bindings) == {"urgent": 1}


@pytest.mark.parametrize(("user", "whose"), [("user-a", "user user-a"), ("", "work that names no user")])
def test_the_limit_counts_a_users_work_in_every_namespace_and_queue_below(user, whose):
    tree = [LAB, queue("a", parent="lab"), queue("b", parent="lab")]
    running = of(user, "running", gpus=3, queue="a", namespace="elsewhere", on=["n0"])

    plan = settled(nodes(2), tree, running, of(user, "j", gpus=2, queue="b"), of("user-b", "k", gpus=4, queue="b"))

    assert per_job(plan.bindings) == {"k": 1}
    assert (
        why(plan, "j") == f"Insufficient quota for {whose} in queue lab: the job needs 2 {GPU}; limit 4, allocated 3."
    )


def test_the_ways_out_of_the_limit_concern_the_users_own_jobs():
    running = [of("user-a", "own", gpus=3, queue="lab", on=["n0"]), of("user-b", "not", gpus=2, queue="lab", on=["n0"])]

    answer = explained(nodes(2), LAB, running, of("user-a", "j", gpus=2, queue="lab"))

    assert [each.message for each in answer.remedies] == [
        "Use queue default instead.",
        "Wait for job default/own to end.",
        f"Raise the limit for each user of queue lab by 1 {GPU} (to 5).",
    ]


@pytest.mark.parametrize("text", ["8", "nvidia.com/gpu: 8", '{"nvidia.com/gpu": "lots"}', "[" * 9999])
def test_a_malformed_limit_is_named_and_stops_no_other_queue(text):
    broken = queue("lab", annotations={names.USER_CAPABILITY: text})

    plan = settled(node("n"), broken, gang("j", gpus=1, queue="lab"), gang("k", gpus=1))

    assert per_job(plan.bindings) == {"k": 1}
    assert codes(plan, "j") == ["SetAside"]
    assert names.USER_CAPABILITY in why(plan, "j")
