"""On a long line of unlike jobs, an event costs what it can change, and free room still goes by turn."""

import pytest

from scheduler.engine.job_cache import sleepers
from scheduler.engine.schedule import schedule
from scheduler.framework.session import GaveWayError
from tests.support import rest_checks
from tests.support.builders import NOW, codes, gang, gpus, node, per_job, priority_class, queue
from tests.support.crowds import Crowd
from tests.support.live import Live, since

LINE = sleepers.FEWEST + 10


def unlike(count, **each):
    return [gang(f"j{i:03}", **{"gpus": 8, "memory": f"{i + 1}Mi", "needs": {}} | each) for i in range(count)]


def at_rest(*objects):
    live = Live(*objects)
    for _ in range(4):
        live.at(0)
    return live


def until_quiet(live, seconds):
    """The plans of all sessions that the engine asks for in so many seconds."""
    plans, now = [], 0
    while now <= seconds:
        assert len(plans) < 50
        plans.append(plan := live.at(now))
        now = now if live.engine.stale else (plan.wake_at or NOW + 1e9) - NOW
    return plans


@pytest.mark.parametrize("seed", range(2))
def test_free_room_goes_to_the_jobs_that_a_full_session_gives_it_to(seed, monkeypatch):
    monkeypatch.setattr(sleepers, "FEWEST", 4)
    crowd, compared = Crowd(48, 7, 40, seed, varied=True), 0
    engine = crowd.engine
    for _ in range(8):
        crowd.come_to_rest(most_sessions=99)
        crowd.end()
        full, plans = schedule(engine.state, engine.config, crowd.now + 1), []
        crowd.come_to_rest(plans.append, most_sessions=99)
        has_claims = any(each.code == "RoomTaken" for reasons in full.reasons.values() for each in reasons)
        if not (full.evictions or has_claims):
            compared += bool(full.bindings)
            assert sorted(plans[0].bindings) == sorted(full.bindings)
        kept = {key: set(room.amounts) for key, room in engine.state.kept.items()}
        assert rest_checks.waiting_beside_idle_room(rest_checks.Sight(crowd.objects, crowd.templates, kept)) == []
    assert compared


def test_a_pod_that_fits_wakes_nobody():
    live = at_rest(node("n"), gang("running", gpus=8, on="n"), unlike(LINE))
    live.put(gang("small"))

    plan = live.at(0)

    assert (per_job(plan.bindings), live.engine.cache_counts.skips, len(plan.reasons)) == ({"small": 1}, LINE, LINE)


def test_a_new_node_goes_to_the_first_in_line_at_once():
    live = at_rest(node("n"), gang("running", gpus=8, on="n"), unlike(LINE))
    live.put(node("a"), node("b"), node("c"))

    assert per_job(live.at(0).bindings) == {"j000": 1, "j001": 1, "j002": 1}


def test_the_place_of_an_owner_that_starts_goes_to_the_next_in_line_at_once():
    running = gang("running", gpus=8, on="n")
    live = at_rest(node("n"), running, unlike(LINE))
    live.drop(running)

    plan = live.at(0)

    assert (per_job(plan.bindings), list(plan.kept)) == ({"j000": 1}, ["default/j001"])


def test_the_sweep_brings_every_reason_up_to_date_and_then_ends():
    live = at_rest(node("n"), gang("running", gpus=8, on="n"), queue("lab"), unlike(LINE, queue="lab"))
    live.put(queue("lab", state="Closed"))

    plans = until_quiet(live, 60)

    assert {codes(plans[-1], f"j{i:03}")[0] for i in range(LINE)} == {"QueueClosed"}
    assert len(plans) < 20


def test_a_queue_that_is_given_a_share_claims_it_without_waiting_for_the_sweep():
    others = unlike(LINE, queue="others")
    running = since(NOW, gang("running", gpus=8, on="n", queue="others"))
    live = at_rest(node("n"), queue("others"), queue("zoo"), running, others, gang("owed", gpus=8, queue="zoo"))
    live.put(queue("zoo", deserved=gpus(8)))

    assert [per_job(plan.evictions) for plan in until_quiet(live, 0.3) if plan.evictions] == [{"running": 1}]


def test_an_urgent_job_preempts_in_its_first_session():
    live = at_rest(node("n"), priority_class("high", 9), gang("running", gpus=8, on="n"), unlike(LINE))
    live.put(gang("urgent", gpus=8, priority="high"))

    assert per_job(live.at(0).evictions) == {"running": 1}


def test_the_sweep_gives_way_to_arrivals_in_ever_smaller_slices_but_not_for_ever():
    live = at_rest(node("n"), gang("running", gpus=8, on="n"), unlike(LINE))
    until_quiet(live, 10)
    live.put(node("n", labels={"relabelled": "yes"}))
    live.at(11)
    gave_way = 0
    for step in range(1, 12):
        try:
            plan = live.engine.session(NOW + 11 + step, lambda: True)
        except GaveWayError:
            gave_way += 1
        else:
            break

    assert gave_way == 4 and live.engine.cache_counts.wakeups < 8 and len(plan.reasons) == LINE
