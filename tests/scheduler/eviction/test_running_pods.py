"""Running pods are kept as arrays between sessions, and a claim costs what it can change."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.eviction import clearing, running
from scheduler.eviction.victims import Victims
from scheduler.manifests import names
from scheduler.plugins.shares.capacity import Capacity
from tests.support.builders import (
    NOW,
    budget,
    cluster,
    flatten,
    gang,
    gpus,
    nodes,
    per_job,
    pod,
    priority_class,
    queue,
    typed,
)

NODES = 40
OWNER = [queue("root"), queue("own", deserved=gpus(32))]


def engine_of(*documents):
    engine = Engine(default_config())
    put(engine, *documents)
    return engine


def put(engine, *documents):
    for each in flatten(documents):
        engine.put(typed(each))


def unlike_jobs(owner, hosts):
    return [gang(f"{owner}{i}", gpus=8, cpu=f"{1000 + i}m", queue=owner, on=[f"n{i}"]) for i in hosts]


def calls_of(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or method(*given))
    return calls


def test_a_second_claim_reads_only_the_jobs_that_changed_and_judges_only_the_cheapest(monkeypatch):
    engine = engine_of(nodes(NODES), OWNER, queue("other"), unlike_jobs("other", range(NODES)))
    put(engine, gang("first", gpus=8, queue="own"))
    assert len(engine.session(NOW).evictions) == 1
    read, judged = calls_of(monkeypatch, running, "_of_jobs"), calls_of(monkeypatch, Capacity, "reclaimable")

    put(engine, gang("second", gpus=8, queue="own"))

    assert len(engine.session(NOW).evictions) == 1
    assert {job.name for *_, jobs in read for job in jobs} <= {"first", "second"}
    assert 0 < len(judged) < 5


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(budget("guard", 0, app="x"), id="a budget"),
        pytest.param(priority_class("low", 10), id="its class rises"),
        pytest.param(queue("default", annotations={names.MIN_RUNTIME: "100000h"}), id="a least run time"),
        *(
            pytest.param(pod("low-0", group="low", gpus=8, on="n0", annotations={key: value}), id=key)
            for key, value in ((names.PREEMPTABLE, "false"), (names.COOLDOWN_TIME, "100000h"))
        ),
    ],
)
def test_what_comes_to_protect_a_job_between_two_sessions_holds(change):
    classes = [priority_class("low", 1), priority_class("high", 9)]
    low = gang("low", gpus=8, on=["n0"], priority="low", labels={"app": "x"})
    started = {"startTime": "2026-01-01T00:00:00Z"}
    for each in flatten([low, change]):
        if each["kind"] == "Pod":
            each["status"] |= started
    engine = engine_of(nodes(1), queue("root"), queue("default"), classes, low, gang("j", gpus=8, priority="high"))
    assert engine.rehearse(NOW).evictions

    put(engine, change)

    assert not engine.rehearse(NOW).evictions


@pytest.mark.parametrize(("pods", "taken"), [(2, {"other0": 1, "other1": 1}), (3, {})])
def test_a_claim_that_meets_too_many_refusals_begins_again_and_decides_the_same(pods, taken, monkeypatch):
    """The team borrows only CPUs, so it seems to lend and does not."""
    tree = [queue("team", deserved=gpus(8 * (NODES - 2)) | {"cpu": 1}), queue("other", priority=1)]
    jobs = [unlike_jobs("other", range(2)), unlike_jobs("team", range(2, NODES))]
    state = cluster(nodes(NODES), OWNER, tree, jobs, gang("j", pods, gpus=8, queue="own"))
    listings = calls_of(monkeypatch, Victims, "listing")

    plan = schedule(state, default_config(), NOW)

    assert per_job(plan.evictions) == taken
    assert {presumes for _, presumes in listings} == {True, False}
    monkeypatch.setattr(clearing, "MOST_IN_VAIN", NODES)
    assert schedule(state, default_config(), NOW) == plan
