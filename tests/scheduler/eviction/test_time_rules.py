"""A queue's least run time, and its timeout for idle jobs."""

import pytest

from controlplane.cluster.timestamps import timestamp
from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.manifests import names
from scheduler.manifests.codec import to_json
from scheduler.manifests.time.attempts import Attempt
from scheduler.times.limits import LimitBook
from scheduler.workloads.jobs import pod_group_of
from tests.support.builders import (
    NOW,
    cluster,
    codes,
    config,
    gang,
    gpus,
    nodes,
    per_job,
    priority_class,
    queue,
    typed,
    volcano_job,
)

CLASSES = [priority_class("low", 1), priority_class("high", 9)]
LEAST, IDLE = {names.MIN_RUNTIME: "10m"}, {names.IDLE_TIMEOUT: "30m"}
TOLD = {names.RUNTIME_IDLE: str(int(NOW - 5))}


def placed(name, seconds_ago, marks=None, on="n0", **given):
    group, *pods = gang(name, gpus=8, on=[on], **given)
    group["metadata"]["annotations"] = marks
    for each in pods:
        each["metadata"]["creationTimestamp"] = timestamp(NOW - seconds_ago)
    return [group, *pods]


def decide(*objects, using=None):
    return schedule(cluster(CLASSES, *objects), using or default_config(), NOW)


@pytest.mark.parametrize(
    ("claimant", "using"),
    [
        ({"queue": "owner"}, None),
        ({"queue": "guest", "priority": "high"}, None),
        ({"queue": "guest", "priority": "high"}, config("enqueue, allocate, preempt", ["priority", "predicates"])),
    ],
)
@pytest.mark.parametrize("ran", [100, 600])
def test_a_job_has_its_least_run_time_and_the_claimant_hears_until_when(claimant, using, ran):
    queues = [queue("guest", annotations=LEAST), queue("owner", deserved=gpus(8))]
    visit = placed("visit", ran, queue="guest", priority="low")

    plan = decide(nodes(1), queues, visit, gang("next", gpus=8, **claimant), using=using)

    assert per_job(plan.evictions) == ({"visit": 1} if ran == 600 else {})
    if ran < 600:
        assert (codes(plan, "next")[1], plan.reasons["default/next"][1].until) == ("VictimsTooYoung", NOW + 500)
        assert plan.wake_at <= NOW + 500


def test_a_namespace_queue_cannot_shelter_its_own_jobs():
    queues = [queue("guest", allowedNamespaces=["default"]), queue("owner", deserved=gpus(8))]
    own = queue("mine", namespace="default", parent="cluster/guest", annotations=LEAST)

    plan = decide(nodes(1), queues, own, placed("j", 5, queue="namespace/mine"), gang("o", gpus=8, queue="owner"))

    assert per_job(plan.evictions) == {"j": 1}


@pytest.mark.parametrize(
    ("policy", "marks", "evicted"),
    [(IDLE, TOLD, {"book": 1}), (IDLE, None, {}), ({}, TOLD, {}), (IDLE | {names.MIN_RUNTIME: "2h"}, TOLD, {})],
)
def test_an_idle_job_gives_way_even_to_a_borrower_of_lower_priority(policy, marks, evicted):
    queues = [queue("lab", deserved=gpus(8), annotations=policy), queue("guest")]
    book = placed("book", 3600, marks, queue="lab", priority="high", annotations={names.PREEMPTABLE: "false"})

    plan = decide(nodes(1), queues, book, gang("next", gpus=8, queue="guest", priority="low"))

    assert per_job(plan.evictions) == evicted


def test_an_idle_job_goes_before_a_borrower_and_only_if_it_is_needed():
    queues = [queue("lab", deserved=gpus(8), annotations=IDLE), queue("guest"), queue("owner", deserved=gpus(8))]
    held = [placed("book", 3600, TOLD, queue="lab"), placed("visit", 10, on="n1", queue="guest")]
    owed = gang("owed", gpus=8, queue="owner")

    assert per_job(decide(nodes(2), queues, held, owed).evictions) == {"book": 1}
    assert not decide(nodes(3), queues, held, owed).evictions


def test_a_job_without_pods_is_admitted_to_an_idle_jobs_quota():
    lab = queue("lab", capability=gpus(8), annotations=IDLE)
    state = cluster(nodes(1), lab, placed("book", 3600, TOLD, queue="lab"), job_with_group("next", queue="lab"))

    assert per_job(settle(state, default_config(), NOW).evictions) == {"book": 1}


def test_a_job_that_went_for_being_idle_does_not_take_its_room_back():
    queues = [queue("lab", deserved=gpus(8), annotations=IDLE), queue("guest")]
    book = gang("book", gpus=8, queue="lab")
    book[0]["metadata"]["annotations"] = TOLD

    assert not decide(nodes(1), queues, book, placed("next", 5, queue="guest")).evictions


def test_a_group_that_reached_its_limit_goes_to_the_back_of_the_line():
    old = gang("old", gpus=8, age=30)
    old[0]["metadata"]["annotations"] = {names.RUNTIME_REQUEUED: str(int(NOW))}

    assert per_job(decide(nodes(1), old, gang("new", gpus=8, age=5)).bindings) == {"new": 1}


def test_the_engine_plans_with_the_grace_of_the_attempt_under_way():
    def limit(started):
        marks = {names.RUNTIME_ATTEMPT: Attempt(int(started), 60, 900).as_text(), names.RUNTIME_EXTENSION: "1m"}
        state = cluster(nodes(1), queue("q", annotations={names.MAX_RUNTIME: "1h"}), placed("j", 100, marks, queue="q"))
        state.bring_up_to_date()
        return state.book(LimitBook).limit_of(state.jobs["default/j"])

    assert (limit(NOW - 100), limit(NOW - 5000)) == (900, 3660)


def job_with_group(name, **spec):
    job = volcano_job(name, gpus=8, **spec)
    return [job, to_json(pod_group_of(typed(job), {}))]
