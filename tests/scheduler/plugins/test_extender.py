from dataclasses import replace

import pytest

from scheduler.engine.config import ConfigError
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.framework.memo import Memo
from scheduler.framework.setup import CallFailed, NoAnswer
from tests.support.builders import (
    GPU,
    NOW,
    USUAL_PLUGINS,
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
    queue,
    why,
)
from tests.support.extender import Service

DECIDING = ["onSessionOpen", "predicate", "prioritize", "queueOverused", "jobEnqueueable", "jobReady", "allocateFunc"]


def using(service, actions="enqueue, allocate, backfill", **arguments):
    plain = config(actions, USUAL_PLUGINS[:3], ["predicates", "capacity", "nodeorder", service.plugin(**arguments)])
    return replace(plain, post=lambda url, body, timeout: service.answer(url, body))


def run(service, *objects, **arguments):
    return schedule(cluster(*objects), using(service, **arguments), NOW)


def agree(request):
    return {}


def failing(error):
    def fail(request):
        raise error

    return fail


def test_each_pod_is_judged_by_itself_with_the_pods_placed_so_far():
    def predicate(request):
        wanted = {"a-0": ["n2"], "a-1": ["n1", "n2"]}[request["task"]["Pod"]["metadata"]["name"]]
        return {} if request["node"]["Name"] in wanted and not request["node"]["Tasks"] else {"status": "no"}

    assert placed(run(Service(predicate=predicate), nodes(3), gang("a", 2, gpus=1))) == {"a-0": "n2", "a-1": "n1"}


def test_bodies_have_volcanos_names_and_units():
    service = Service(onSessionOpen=agree, predicate=agree, jobEnqueued=agree, onSessionClose=agree)

    run(service, node("n"), node("small", gpus=1), pod("old", on="n", gpus=3), gang("a", gpus=2, role="worker"))

    assert [verb for verb, _ in service.heard] == ["onSessionOpen", "jobEnqueued", "predicate", "onSessionClose"]
    opened, enqueued, asked, _ = (request for _, request in service.heard)
    assert (opened["NodeList"], opened["Queues"]["default"]["Weight"]) == (["n", "small"], 1)
    job, task, host = enqueued["job"], asked["task"], asked["node"]
    assert (job["UID"], job["Queue"], job["MinAvailable"]) == ("default/a", "default", 1)
    assert list(job["TaskStatusIndex"]["1"]) == ["uid-a-0"]
    assert (task["UID"], task["Job"], task["TaskRole"], task["Status"]) == ("uid-a-0", "default/a", "worker", 1)
    assert task["Resreq"] == {"MilliCPU": 1000, "Memory": 2**30, "ScalarResources": {GPU: 2000, "pods": 1}}
    assert (host["Idle"]["ScalarResources"][GPU], host["Used"]["MilliCPU"]) == (5000, 1000)


def test_a_refusal_is_quoted_and_never_outlives_its_session():
    service = Service(predicate=lambda request: {"Status": "no\nlicence", "code": 2})
    state, memo, setup = cluster(nodes(2), gang("a", gpus=1)), Memo(), using(service)

    plan = schedule(state, setup, NOW, memo)
    assert "2 refused by the extender (no licence)" in why(plan, "a")
    assert plan.wake_at == NOW + 2

    service.answers["predicate"] = agree
    assert placed(schedule(state, setup, NOW, memo)) == {"a-0": "n0"}


def test_scores_add_to_the_others():
    service = Service(prioritize=lambda request: {"nodeScore": {"n2": 1000, "gone": 5000}})

    assert placed(run(service, nodes(3), gang("a", 2, gpus=8))) == {"a-0": "n2", "a-1": "n0"}


@pytest.mark.parametrize(
    ("verb", "reply", "words"),
    [
        ("jobEnqueueable", {"status": -1}, "does not admit"),
        ("queueOverused", {"overused": True}, "overused"),
        ("jobReady", {"status": False}, "not ready"),
        ("prioritize", {"errorMessage": "no model"}, "no model"),
        ("allocateFunc", {"errorMessage": "no device"}, "no device"),
    ],
)
def test_the_extender_may_hold_a_job_back(verb, reply, words):
    plan = run(Service(**{verb: lambda request: reply}), nodes(2), gang("a", 2, gpus=1))

    assert (plan.bindings, codes(plan, "a")) == ([], ["ExtenderRefused"])
    assert words in why(plan, "a")
    assert plan.wake_at


def test_job_ready_sees_the_allocated_pods():
    service = Service(jobReady=lambda request: {"status": len(request["job"]["TaskStatusIndex"]["2"]) >= 2})

    assert per_job(run(service, nodes(2), gang("a", 2, gpus=1), gang("b", gpus=1)).bindings) == {"a": 2}


def test_an_allocation_that_is_rolled_back_is_taken_back():
    service = Service(
        predicate=lambda request: {"status": "no"} if request["task"]["Name"] == "a-1" else {},
        allocateFunc=agree,
        deallocateFunc=agree,
    )

    plan = run(service, nodes(1), gang("a", 2, gpus=1), gang("b", gpus=1))

    balance = {}
    for verb, request in service.heard:
        key = request["task"]["Name"], request["task"]["NodeName"]
        balance[key] = balance.get(key, 0) + {"allocateFunc": 1, "deallocateFunc": -1, "predicate": 0}[verb]
    assert {key: count for key, count in balance.items() if key[1]} == {("a-0", "n0"): 0, ("b-0", "n0"): 1}
    assert placed(plan) == {"b-0": "n0"}


@pytest.mark.parametrize("verb", DECIDING)
@pytest.mark.parametrize("ignorable", [False, True])
def test_a_dead_extender_is_called_once_and_refuses_unless_ignorable(verb, ignorable):
    service = Service(**{verb: failing(NoAnswer("it cannot be reached"))})
    if verb == "onSessionOpen":
        service.answers["predicate"] = agree

    plan = run(service, nodes(5), gang("a", 2, gpus=1), gang("b", gpus=1), ignorable=ignorable)

    assert len(service.heard) == 1
    if ignorable:
        assert per_job(plan.bindings) == {"a": 2, "b": 1}
    else:
        assert (plan.bindings, codes(plan, "a"), codes(plan, "b")) == ([], ["ExtenderFailed"], ["ExtenderFailed"])
        assert f"The {verb} call to the scheduler extender failed: it cannot be reached." in why(plan, "b")
        assert plan.wake_at == NOW + 2


@pytest.mark.parametrize("bad", [failing(CallFailed("HTTP status 500")), lambda _: b"<html>", lambda _: {"status": 3}])
def test_a_bad_reply_stops_only_its_own_job(bad):
    service = Service(predicate=lambda request: bad(request) if request["task"]["Name"] == "a-0" else {})

    plan = run(service, nodes(2), gang("a", gpus=1), gang("b", gpus=1))

    assert (per_job(plan.bindings), codes(plan, "a")) == ({"b": 1}, ["ExtenderFailed"])


def test_only_pods_with_a_managed_resource_depend_on_it():
    service = Service(predicate=failing(NoAnswer("down")))

    plan = run(service, nodes(1), gang("a", gpus=1), gang("b"), managedResources=[GPU])

    assert per_job(plan.bindings) == {"b": 1}


def sparing(name):
    return lambda request: {"status": 1, "victims": [each for each in request["evictees"] if each["Name"] != name]}


@pytest.mark.parametrize("action", ["preempt", "gangpreempt", "reclaim", "gangreclaim"])
@pytest.mark.parametrize(
    ("answer", "evicted"),
    [(sparing("x-0"), {"y": 1}), (sparing("y-0"), {"x": 1}), (failing(NoAnswer("down")), {})],
)
def test_the_extender_picks_among_victims(action, answer, evicted):
    reclaims = "reclaim" in action
    service = Service(**{"reclaimable" if reclaims else "preemptable": answer})
    running = gang("x", gpus=8, on=["n0"]), gang("y", gpus=8, on=["n1"])
    urgent = gang("a", gpus=8, needs={}, priority="high", queue="lab" if reclaims else "default")
    others = nodes(2), queue("lab", deserved={GPU: 8}), priority_class("high", 10)

    plan = run(service, others, running, urgent, actions=f"enqueue, allocate, {action}")

    assert per_job(plan.evictions) == evicted
    assert ("ExtenderFailed" in codes(plan, "a")) == (not evicted)


def test_a_job_that_is_not_ready_keeps_the_room_that_was_freed_for_it():
    waiting = gang("a", gpus=8, needs={}, status={"nominatedNodeName": "n0"})
    waiting[0]["status"]["phase"] = "Inqueue"

    plan = run(Service(jobReady=lambda request: {"status": False}), nodes(1), waiting, gang("b", gpus=8, needs={}))

    assert (plan.bindings, plan.nominations, codes(plan, "a")) == ([], [], ["ExtenderRefused"])


def test_making_reports_calls_nothing():
    service = Service(onSessionOpen=agree, queueOverused=agree)
    engine = Engine(using(service))
    engine.state = cluster(nodes(1), gang("a", gpus=1))

    engine.changes()

    assert (service.heard, engine.config.asks_outside, config().asks_outside) == ([], True, False)


@pytest.mark.parametrize("bad", [{"urlPrefix": "extender:80"}, {"httpTimeout": "0s"}, {"predicatVerb": "p"}])
def test_a_bad_argument_is_named(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        using(Service(), **bad)
