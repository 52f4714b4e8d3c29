"""fairshare, sla and resourcequota."""

import pytest

from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from tests.support.builders import (
    GPU,
    NOW,
    cluster,
    codes,
    config,
    flatten,
    gang,
    group,
    node,
    nodes,
    per_job,
    placed,
    queue,
    typed,
    why,
)

HOUR = 3600


def fairshare(**arguments):
    plugin = {"name": "fairshare", "arguments": {f"fairshare.{key}": value for key, value in arguments.items()}}
    return config(plugins=["priority", "gang", plugin, "predicates", "capacity"])


def engine_of(using, *objects):
    engine = Engine(using)
    feed(engine.put, queue("default"), node("n"), *objects)
    return engine


def feed(apply, *objects):
    for each in flatten(objects):
        apply(typed(each))


def after_an_hours_run(using):
    past = gang("past", gpus=8, namespace="heavy", on="n")
    engine = engine_of(using, past)
    engine.session(NOW)
    feed(engine.drop, past)
    engine.session(NOW + HOUR)
    return engine


def next_to_start(engine, now):
    feed(engine.put, gang("again", gpus=8, namespace="heavy", age=9), gang("debut", gpus=8, namespace="light"))
    return list(per_job(engine.session(now).bindings))


@pytest.mark.parametrize(
    ("arguments", "first"),
    [
        ({}, "debut"),
        ({"halfLifeMinutes": 1}, "again"),
        ({"targetQueues": "other"}, "again"),
        ({"resourceKey.default": "example.com/tpu"}, "again"),
        ({"resourceKey": "cpu", "persistState": "true", "stateConfigMap": "x", "stateNamespace": "y"}, "debut"),
    ],
)
def test_past_usage_outlives_the_job_and_fades(arguments, first):
    assert next_to_start(after_an_hours_run(fairshare(**arguments)), NOW + 2 * HOUR) == [first]


def test_usage_is_the_same_however_often_sessions_run_and_halves_in_a_half_life():
    often = engine_of(fairshare(), gang("past", gpus=8, namespace="heavy", on="n"))
    for minute in range(61):
        often.session(NOW + 60 * minute)
        often.fairshare(NOW + 60 * minute)
    seldom = after_an_hours_run(fairshare())

    (expected,), (account,) = often.fairshare(NOW + HOUR).accounts, seldom.fairshare(NOW + 5 * HOUR).accounts

    assert expected.usage == pytest.approx(8 * HOUR * 0.918, rel=0.001)
    assert account.usage == pytest.approx(expected.usage / 2)


def test_a_restored_ledger_orders_as_before():
    saved = after_an_hours_run(fairshare()).fairshare(NOW + HOUR).accounts
    engine = engine_of(fairshare())

    engine.restore_fairshare(saved, NOW + 2 * HOUR)

    assert next_to_start(engine, NOW + 2 * HOUR) == ["debut"]


def test_namespaces_without_a_past_take_turns():
    jobs = [gang(f"{name}{i}", gpus=1, namespace=name, age=age) for name, age in (("a", 5), ("b", 0)) for i in range(8)]

    plan = engine_of(fairshare(), jobs).session(NOW)

    assert sorted(each.namespace for each in plan.bindings) == ["a"] * 4 + ["b"] * 4


def test_the_gate_refuses_a_namespace_at_its_share():
    jobs = [
        gang("held", gpus=4, namespace="a", on="n"),
        gang("more", gpus=2, namespace="a"),
        gang("b", gpus=6, namespace="b"),
    ]

    plan = engine_of(fairshare(enableEnqueueGate=True), jobs).session(NOW)

    assert codes(plan, "more", "a")[0] == "FairShareReached"


def due_in(name, waiting, **more):
    head, *pods = gang(name, **more)
    head["metadata"] |= {"annotations": {"sla-waiting-time": waiting}, "creationTimestamp": "2027-01-15T08:00:00Z"}
    return [head, *pods]


def test_the_earliest_deadline_goes_first():
    using = config(plugins=["gang", {"name": "sla", "arguments": {"sla-waiting-time": "1h"}}])
    jobs = [due_in("a", "2h30m", gpus=4), due_in("b", "soon", gpus=4), due_in("c", "10m", gpus=4)]

    assert list(per_job(schedule(cluster(node("n"), jobs), using, NOW).bindings)) == ["c", "b"]


def test_an_overdue_job_keeps_the_node_that_is_nearest_to_holding_it():
    running = [gang("most", gpus=6, on=["n0"]), gang("half", gpus=4, on=["n1"])]
    state = cluster(nodes(2), running, due_in("whole", "1m", gpus=8), gang("small", 3, minimum=1, gpus=2))
    using = config("enqueue, allocate", ["sla"], ["gang", "predicates"])

    early, late = schedule(state, using, NOW), schedule(state, using, NOW + 60)

    assert (len(early.bindings), early.wake_at) == (3, NOW + 60)
    assert (placed(late), codes(late, "whole"), late.nominations) == (
        {"small-0": "n0"},
        ["NodesUnfit", "RoomKeptForIt"],
        [],
    )
    assert len(schedule(state, config(plugins=["sla", "gang"]), NOW + 60).bindings) == 3


def test_a_resource_quota_counts_usage_and_jobs_that_are_admitted_but_have_no_pods():
    key = f"requests.{GPU}"
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team", "namespace": "default"}}
    quota["status"] = {"hard": {key: 8}, "used": {key: 2}}
    jobs = [
        group(name, needs={GPU: 3, key: 3}, phase=phase) for name, phase in (("a", "Inqueue"), ("b", None), ("c", None))
    ]

    plan = schedule(cluster(node("n", gpus=16), quota, jobs), config(plugins=["gang", "resourcequota"]), NOW)

    assert plan.phases == {"default/b": "Inqueue"}
    assert f"ResourceQuota team: the job needs 3 {key}; limit 8, allocated 2, inqueue 6" in why(plan, "c")
