"""What claims cost a session, and who gets to make one."""

import pytest

from scheduler.actions import evicting
from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.eviction.candidates import Candidates
from tests.support.builders import (
    NOW,
    budget,
    cluster,
    config,
    flatten,
    gang,
    gpus,
    nodes,
    per_job,
    placed,
    priority_class,
    queue,
    typed,
)
from tests.support.racks import racks, within

HIGH = priority_class("high", 9)
SHIELD = {"annotations": {"volcano.sh/preemptable": "false"}}


@pytest.mark.parametrize(
    ("deserved", "victim", "claimant"),
    [
        pytest.param(32, {}, {}, id="nobody borrows"),
        pytest.param(0, SHIELD, {}, id="the borrowers are shielded"),
        pytest.param(0, {"labels": {"app": "x"}}, {}, id="a budget allows only part of each gang"),
        pytest.param(0, {}, {"spec": within(1)}, id="no rack can be cleared"),
    ],
)
def test_a_job_that_can_evict_nobody_weighs_no_pods(deserved, victim, claimant, monkeypatch):
    monkeypatch.setattr(Candidates, "__init__", lambda *_: pytest.fail("it walked the running pods"))
    state = cluster(
        racks(a=2, b=2),
        [queue("root"), queue("own", deserved=gpus(32)), queue("other", deserved=gpus(deserved))],
        budget("one", 1, app="x"),
        gang("kept", 2, gpus=8, queue="other", on=["a0", "b0"], **SHIELD),
        gang("rest", 2, gpus=8, queue="other", on=["a1", "b1"], **victim),
        gang("helper", queue="other", on=["a0"]),
        gang("j", 2, gpus=8, queue="own", needs={}, **claimant),
    )

    plan = schedule(state, default_config(), NOW)

    assert not plan.evictions
    assert "default/j" in plan.reasons


def test_claims_past_a_sessions_allowance_are_made_in_the_next(monkeypatch):
    monkeypatch.setattr(evicting, "MOST_WEIGHED", 1)
    engine = Engine(default_config())
    running = [gang(f"low{i}", gpus=8, on=[f"n{i}"]) for i in range(2)]
    urgent = [gang(name, gpus=8, priority="high", needs={}) for name in "ab"]
    for each in flatten([nodes(2), queue("root"), queue("default"), HIGH, running, urgent]):
        engine.put(typed(each))

    assert per_job(engine.session(NOW).nominations) == {"a": 1}
    assert engine.stale
    assert per_job(engine.session(NOW).nominations) == {"b": 1}


def test_a_preemption_does_not_wait_for_the_reclaims_past_the_allowance(monkeypatch):
    monkeypatch.setattr(evicting, "MOST_WEIGHED", 1)
    state = cluster(
        nodes(5),
        [HIGH, queue("root"), queue("own", deserved=gpus(24)), queue("other", deserved=gpus(8))],
        gang("own-low", gpus=8, queue="own", on=["n0"]),
        [gang(f"low{i}", gpus=8, queue="other", on=[f"n{i}"]) for i in range(1, 5)],
        [gang(name, gpus=8, queue="own", priority="high", needs={}) for name in "ab"],
        gang("urgent", gpus=8, queue="other", priority="high", needs={}),
    )

    plan = schedule(state, default_config(), NOW)

    assert per_job(plan.nominations) == {"a": 1, "urgent": 1}
    assert "own-low" not in per_job(plan.evictions), "b is owed a borrower's room, and waits for that"


@pytest.mark.parametrize(("action", "phase"), [("preempt", None), ("gangpreempt", "Inqueue")])
def test_a_full_queue_admits_only_a_job_that_an_action_would_evict_for(action, phase):
    state = cluster(
        racks(a=2),
        [queue("default", capability=gpus(16)), HIGH],
        gang("low", 2, minimum=1, needs=gpus(16), gpus=8, on=["a0", "a1"]),
        gang("j", gpus=8, priority="high", spec=within(1)),
    )

    assert schedule(state, config(f"enqueue, allocate, {action}"), NOW).phases.get("default/j") == phase


@pytest.mark.parametrize(("nominated", "node"), [("n2", "n2"), ("gone", "n0")])
def test_a_job_that_is_admitted_afresh_tries_its_nominated_node_first(nominated, node):
    state = cluster(nodes(3), queue("default"), gang("j", gpus=8, status={"nominatedNodeName": nominated}))

    assert placed(schedule(state, config(), NOW)) == {"j-0": node}


def test_reclaim_takes_a_heros_spare_pods_but_not_the_minimum_that_a_drain_would_win_back():
    def victims(size):
        state = cluster(
            racks(a=3),
            [priority_class("hero", 1000), queue("root"), queue("own", deserved=gpus(24))],
            queue("flagship", labels={"pumice.dev/hero-enabled": "true"}),
            gang("big", 3, minimum=2, gpus=8, queue="flagship", priority="hero", spec=within(1), on=["a0", "a1", "a2"]),
            gang("j", size, gpus=8, queue="own"),
        )
        return per_job(schedule(state, default_config(), NOW).evictions)

    assert victims(1) == {"big": 1}
    assert victims(2) == {}


@pytest.mark.parametrize(("deserved", "evicted", "in_line"), [(0, {}, 0), (8, {"runs": 1}, 3)])
def test_jobs_are_put_in_line_only_if_counting_leaves_one_of_them_a_chance(monkeypatch, deserved, evicted, in_line):
    lined_up, line = set(), evicting.Line

    def noting(session, jobs):
        lined_up.update(jobs := list(jobs))
        return line(session, jobs)

    monkeypatch.setattr(evicting, "Line", noting)
    state = cluster(
        nodes(1),
        [queue("root"), queue("own", deserved=gpus(deserved)), queue("other", deserved=gpus(8 - deserved))],
        gang("runs", gpus=8, queue="other", on=["n0"]),
        [gang(f"waits-{i}", gpus=8, queue="own", needs={}) for i in range(3)],
    )

    plan = schedule(state, default_config(), NOW)

    assert (per_job(plan.evictions), len(lined_up)) == (evicted, in_line)
    assert all(plan.reasons[f"default/waits-{i}"] for i in range(3))
