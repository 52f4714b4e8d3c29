"""Whom the built-in config evicts, and whom it leaves alone."""

from datetime import UTC, datetime

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.manifests import names
from tests.support.builders import (
    GPU,
    NOW,
    budget,
    cluster,
    codes,
    config,
    flatten,
    gang,
    gpus,
    group,
    node,
    nodes,
    per_job,
    pod,
    priority_class,
    queue,
    typed,
    why,
)

CLASSES = [priority_class("low", 10), priority_class("high", 1000)]
OWNER = queue("owner", deserved=gpus(64))


def decide(*objects, using=None):
    return schedule(cluster(CLASSES, *objects), using or default_config(), NOW)


def victims(*objects, using=None):
    return per_job(decide(*objects, using=using).evictions)


def ago(hours):
    moment = datetime.fromtimestamp(NOW - 3600 * hours, UTC).isoformat()
    return {"status": {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": moment}]}}


SHARES = [node("n", cpu=128), *(queue(name, deserved={GPU: 4, "cpu": 32}) for name in ("vision", "speech"))]


def test_borrowed_cpus_cost_a_queue_no_gpus():
    held = [gang(name, gpus=4, queue=name, on=["n"]) for name in ("vision", "speech")]

    assert (
        victims(SHARES, held, gang("prep", cpu=48, queue="speech", on=["n"]), gang("j", gpus=1, queue="vision")) == {}
    )


def test_borrowed_cpus_do_not_stop_a_queue_from_taking_its_gpus_back():
    held = [gang("prep", cpu=48, queue="speech", on=["n"]), gang("all", 2, minimum=1, gpus=4, queue="vision", on="nn")]

    assert victims(SHARES, held, gang("j", gpus=4, queue="speech")) == {"all": 1}


def test_cpus_that_keep_a_gpu_idle_are_taken_back():
    hog = gang("prep", cpu=128, queue="speech", on=["n"])

    assert victims(SHARES, hog, gang("j", gpus=1, queue="vision")) == {"prep": 1}


def test_pods_above_a_minimum_reclaim_up_to_the_share_and_keep_that_room():
    engine, serving = Engine(default_config()), gang("model", 8, minimum=1, gpus=1, queue="serving", on=["n"])
    trials = [gang(f"t{i}", gpus=1, on=["n"]) for i in range(7)]
    for each in flatten(
        [node("n"), queue("root"), queue("default"), queue("serving", deserved=gpus(6)), serving, trials]
    ):
        engine.put(typed(each))

    evicted = engine.session(NOW).evictions
    assert (len(evicted), engine.session(NOW).evictions) == (5, [])

    for count, each in enumerate(evicted[:2]):
        engine.drop(engine.state.tasks[f"default/{each.name}"].pod)
        engine.put(typed(gang(f"new{count}", gpus=1, needs={})[0]))
        engine.put(typed(gang(f"new{count}", gpus=1, needs={})[1]))
        assert per_job(engine.session(NOW).bindings) == {"model": 1}


def test_a_job_that_lacks_its_minimum_goes_before_any_extra_pod():
    elastic = gang("elastic", 2, minimum=1, gpus=4, queue="owner", on=["n"], age=9, priority="high")

    plan = decide(node("n"), OWNER, elastic, gang("guest", gpus=4, on=["n"]), gang("whole", gpus=4, queue="owner"))

    assert per_job(plan.nominations) == {"whole": 1}


@pytest.mark.parametrize(("starves", "evicted"), [(True, {}), (False, {"low": 1})])
def test_enable_job_starving_decides_whether_extra_pods_evict(starves, evicted):
    plugins = ["priority", {"name": "gang", "enablePreemptable": False, "enableJobStarving": starves}]
    jobs = [gang("low", gpus=4, on="n"), gang("greedy", 2, minimum=1, gpus=4, priority="high", on="n")]

    assert victims(node("n"), jobs, using=config("allocate, preempt", plugins, ["predicates"])) == evicted


@pytest.mark.parametrize(("deserved", "evicted"), [(8, {"minor": 1, "visit": 1}), (7, {})])
def test_one_claim_takes_a_borrower_and_a_lesser_job_if_that_keeps_it_within_its_share(deserved, evicted):
    held = [gang("minor", gpus=4, queue="owner", priority="low", on="n"), gang("visit", gpus=4, on="n")]
    major = gang("major", gpus=8, queue="owner", priority="high")

    assert victims(node("n"), queue("owner", deserved=gpus(deserved)), held, major) == evicted


def test_the_victim_that_has_run_least_goes():
    held = [gang("week", gpus=4, on="n", **ago(168)), gang("hour", gpus=4, on="n", age=9, **ago(1))]

    assert victims(node("n"), OWNER, held, gang("j", gpus=4, queue="owner")) == {"hour": 1}


def test_one_young_gang_goes_before_several_older_jobs():
    singles = [gang(f"s{i}", gpus=8, on=[f"n{i}"], **ago(3)) for i in range(4)]
    young = gang("young", 4, gpus=8, on=["n4", "n5", "n6", "n7"], **ago(1))

    assert victims(nodes(8), OWNER, singles, young, gang("j", 4, gpus=8, queue="owner")) == {"young": 4}


def test_one_gpu_never_costs_a_large_gang_even_one_that_has_just_started():
    large = gang("large", 7, gpus=8, on=[f"n{i}" for i in range(7)], priority="low", **ago(0))
    small = [gang(f"s{i}", gpus=1, on=["n7"], queue="other", priority="high", **ago(200 + i)) for i in range(8)]

    assert victims(nodes(8), OWNER, queue("other"), large, small, gang("j", gpus=1, queue="owner")) == {"s0": 1}


@pytest.mark.parametrize(("queue_of_low", "evicted"), [("default", "low"), ("other", "high")])
def test_priority_orders_victims_only_within_a_queue(queue_of_low, evicted):
    low = gang("low", gpus=4, on="n", priority="low", queue=queue_of_low, **ago(9))
    high = gang("high", gpus=4, on="n", priority="high", **ago(1))

    assert victims(node("n"), OWNER, queue("other"), low, high, gang("j", gpus=4, queue="owner")) == {evicted: 1}


def owned_by_lead(workers):
    for each in workers:
        each["metadata"]["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", "name": "lead", "uid": "uid-lead"}]


def made_later(workers):
    for each in workers:
        each["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"


@pytest.mark.parametrize(
    ("lead", "mark"),
    [
        ({"labels": {"spark-role": "driver"}}, list),
        ({"labels": {"ray.io/node-type": "head"}}, list),
        ({"role": "launcher"}, list),
        ({}, owned_by_lead),
        ({}, made_later),
    ],
)
@pytest.mark.parametrize("actions", ["gangreclaim", "reclaim"])
@pytest.mark.parametrize(("asked", "evicted"), [(2, ["w-4", "w-5"]), (7, ["lead", *(f"w-{i}" for i in range(6))])])
def test_a_pod_that_others_depend_on_goes_last_and_takes_its_job_along(lead, mark, actions, asked, evicted):
    mark(workers := [pod(f"w-{i}", group="app", gpus=1, on="n") for i in range(6)])
    app = [group("app", phase="Running"), pod("lead", group="app", gpus=2, on="n", **lead), workers]
    using = config(f"enqueue, allocate, {actions}", ["priority", "gang"], ["predicates", "capacity"])

    plan = decide(node("n"), OWNER, app, gang("j", gpus=asked, queue="owner"), using=using)

    assert sorted(each.name for each in plan.evictions) == evicted


SHIELDS = {
    'volcano.sh/preemptable: "false"': {"annotations": {names.PREEMPTABLE: "false"}},
    "volcano.sh/cooldown-time": {"annotations": {names.COOLDOWN_TIME: "24h"}, **ago(1)},
    "a PodDisruptionBudget": {"labels": {"app": "x"}},
}


def lab(deserved, *, is_tenants=True):
    labels = {names.TENANT: "lab"} if is_tenants else None
    own = queue("lab", deserved=gpus(deserved), labels=labels, allowedNamespaces=["default"])
    return [own, OWNER, budget("b", 0, app="x")]


@pytest.mark.parametrize("shield", SHIELDS)
@pytest.mark.parametrize(("is_tenants", "count"), [(True, 1), (False, 0)])
def test_a_tenants_shields_cover_its_share_and_no_more(shield, is_tenants, count):
    held = [gang(f"j{i}", gpus=8, queue="lab", on=[f"n{i}"], **SHIELDS[shield]) for i in range(2)]
    owed = [gang(f"o{i}", gpus=8, queue="owner", namespace="prod") for i in range(2)]

    plan = decide(nodes(2), lab(8, is_tenants=is_tenants), held, owed)

    assert len(plan.evictions) == count
    assert (shield in why(plan, "o1", "prod")) == (not is_tenants)


@pytest.mark.parametrize("shield", SHIELDS)
def test_a_shield_within_the_share_holds_although_the_queue_borrows_elsewhere(shield):
    held = [
        gang("kept", gpus=8, queue="lab", on=["n0"], **SHIELDS[shield]),
        gang("more", gpus=8, queue="lab", on=["n1"]),
    ]
    owed = gang("j", gpus=8, queue="owner", namespace="prod", nodeSelector={names.HOSTNAME: "n0"})

    plan = decide(nodes(2), lab(8), held, owed)

    assert (plan.evictions, codes(plan, "j", "prod")) == ([], ["NodesUnfit", "VictimsShielded", "RoomKeptForIt"])


def test_a_guarantee_is_kept_free_against_its_siblings_together():
    queues = [queue("oncall", guarantee=gpus(3)), queue("a"), queue("b")]
    sweeps = [gang(name, 8, minimum=1, gpus=1, queue=name) for name in "ab"]

    plan = settle(cluster(node("n"), queues, sweeps), default_config(), NOW)

    assert len(plan.bindings) == 5
    assert "unused guarantees" in why(plan, "b")


def test_a_victim_stays_if_a_later_claim_frees_enough_for_both():
    held = [gang("one", gpus=8, on=["n0"], **ago(1)), gang("three", 3, gpus=8, on=["n1", "n2", "n3"], **ago(9))]
    claims = [gang("small", gpus=8, queue="owner", age=9), gang("large", 2, gpus=8, queue="owner")]

    plan = decide(nodes(4), OWNER, held, claims)

    assert (per_job(plan.evictions), per_job(plan.nominations)) == ({"three": 3}, {"small": 1, "large": 2})


OPTED_OUT = {"annotations": {names.PREEMPTABLE: "false"}}


@pytest.mark.parametrize(("deserved", "count"), [(8, 0), (4, 1)])
def test_a_tenants_share_covers_shields_in_a_namespace_queue_that_has_none(deserved, count):
    own = queue("team", namespace="default", parent="cluster/lab")
    kept = gang("kept", gpus=8, queue="namespace/team", on=["n0"], **OPTED_OUT)
    other = gang("other", gpus=8, queue="namespace/team", on=["n1"])
    owed = gang("owed", gpus=8, queue="owner", namespace="prod", nodeSelector={names.HOSTNAME: "n0"})

    assert len(decide(nodes(2), lab(deserved), own, kept, other, owed).evictions) == count


@pytest.mark.parametrize(("priority", "is_told"), [("high", True), ("low", False)])
def test_a_job_that_shields_keep_out_of_a_full_queue_is_told_so(priority, is_told):
    kept = gang("kept", gpus=8, priority="low", on=["n0"], **OPTED_OUT)

    plan = decide(nodes(2), queue("default", capability=gpus(8)), kept, gang("next", gpus=8, priority=priority))

    assert codes(plan, "next") == ["QueueLimit", *["VictimsShielded"] * is_told]


@pytest.mark.parametrize("action", ["preempt", "reclaim"])
def test_pod_by_pod_one_pod_of_a_gang_costs_the_whole_gang(action):
    breaking = {"name": "gang", "enablePreemptable": False}
    using = config(f"enqueue, allocate, {action}", ["priority", breaking], ["predicates", "proportion"])
    large = gang("large", 7, gpus=8, priority="low", on=[f"n{i}" for i in range(7)], **ago(0.1))
    small = [gang(f"s{i}", gpus=1, priority="low", on=["n7"], **ago(1)) for i in range(8)]
    urgent = gang("urgent", gpus=1, priority="high", queue="owner" if action == "reclaim" else "default")

    assert victims(nodes(8), OWNER, large, small, urgent, using=using) == {"s7": 1}
