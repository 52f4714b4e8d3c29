"""When the plan over time expects waiting jobs to start. Times are in hours from now."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.planning.outlook import Survey
from scheduler.engine.planning.planner import plan_ahead
from scheduler.manifests import kinds, names
from scheduler.plan.timetable import idle_in
from tests.support.builders import flatten, gang, gpus, node, queue, typed
from tests.support.reservations import HOUR, NOW, moment, reservation

SINCE_NOW = {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": moment(0)}]}


def job(name, hours, replicas=1, *, on=(), spec=None, **given):
    meta = {"annotations": {names.MAX_RUNTIME: f"{hours}h"} if hours else {}, "creationTimestamp": moment(0)}
    given = {"gpus": 8} | given | ({"status": SINCE_NOW} if on else {})
    return gang(name, replicas, on=on, spec={"meta": meta} | (spec or {}), **given)


def rack(name, *hosts):
    members = [{"type": "Node", "selector": {"exactMatch": {"name": each}}} for each in hosts]
    document = {"apiVersion": kinds.HYPER_NODE.api_version, "kind": "HyperNode", "metadata": {"name": name}}
    return [document | {"spec": {"tier": 1, "members": members}}, *map(node, hosts)]


def engine_of(*objects):
    engine = Engine(default_config())
    for each in flatten([queue("root"), queue("default"), *objects]):
        engine.put(typed(each))
    decide(engine)
    return engine


def decide(engine):
    for _ in range(3):
        engine.session(NOW)


def stays(outlook):
    return {each.job.partition("/")[2]: each for each in plan_ahead(outlook).stays if each.standing != "running"}


def starts(*objects):
    return {
        name: each.start and (each.start - NOW) / HOUR for name, each in stays(engine_of(*objects).outlook()).items()
    }


def test_a_line_follows_the_ends_of_those_before_it():
    line = job("a", 2), job("b", 3), job("c", 4)
    assert starts(node("n"), job("runs", 1, on=["n"]), line) == {"a": 1, "b": 3, "c": 6}


@pytest.mark.parametrize(("first", "then"), [(1, {"c": 3, "b": 4}), (30, {"b": 32, "c": 35})])
def test_a_short_job_will_have_earned_its_turn_unless_another_is_overdue(first, then):
    line = job("a", 2), job("b", 3), job("c", 1)
    assert starts(node("n"), job("runs", first, on=["n"]), line) == {"a": first} | then


def test_the_range_allows_for_every_job_that_must_end_first():
    declared = {"meta": {"annotations": {names.EXPECTED_RUNTIME: "4h"}}}
    running = job("unsure", None, on=["n"], spec=declared), job("limited", 4.5, on=["m"])

    stay = stays(engine_of(node("n"), node("m"), running, job("pair", 1, 2)).outlook())["pair"]

    assert (stay.start, stay.latest) == (NOW + 4.5 * HOUR, NOW + 5 * HOUR)


def test_a_quota_holds_a_job_back_though_nodes_are_free():
    team = queue("team", capability=gpus(8)), job("own", 5, queue="team", on=["n"]), job("waits", 1, queue="team")
    assert starts(node("n"), node("m"), node("idle"), job("other", 1, on=["m"]), team) == {"waits": 5}


@pytest.mark.parametrize(("topology", "hour"), [(None, 2), ({"mode": "hard", "highestTierAllowed": 1}, 4)])
def test_a_job_that_needs_a_rack_waits_for_a_whole_one(topology, hour):
    running = [job(f"on-{host}", hours, on=[host]) for host, hours in {"a": 1, "b": 6, "c": 2, "d": 4}.items()]
    pair = job("pair", 1, 2, spec={"networkTopology": topology})
    assert starts(rack("left", "a", "b"), rack("right", "c", "d"), running, pair) == {"pair": hour}


@pytest.mark.parametrize(("hours", "hour"), [(0.5, 1), (2, 4)])
def test_a_job_that_would_overlap_a_reservation_starts_after_it(hours, hour):
    booked = reservation("repair", nodes=["n"])
    assert starts(node("n"), booked, job("runs", 1, on=["n"]), job("waits", hours)) == {"waits": hour}


@pytest.mark.parametrize(("hours", "hour"), [(2, 1), (4, 7)])
def test_kept_room_is_lent_only_to_a_job_that_ends_in_time(hours, hour):
    running = job("short", 1, on=["n"]), job("long", 4, on=["m"])
    engine = engine_of(node("n"), node("m"), running, job("large", 3, 2))
    for each in job("small", hours):
        engine.put(typed(each))
    decide(engine)

    found = stays(engine.outlook())

    assert (found["large"].standing, found["large"].start) == ("kept", NOW + 4 * HOUR)
    assert found["large"].nodes == {"n": 8000, "m": 8000}
    assert found["small"].start == NOW + hour * HOUR


def test_nothing_is_foreseen_behind_an_unknown_end():
    assert starts(node("n"), job("runs", None, on=["n"]), job("waits", 1)) == {}
    assert starts(node("n"), job("runs", 1, on=["n"]), job("a", None), job("b", None)) == {"a": 1}


@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize("change", ["an end", "more nodes"])
def test_a_survey_that_is_interrupted_tells_of_the_cluster_as_it_is_afterwards(steps, change):
    running, survey = job("runs", 1, on=["n"]), Survey()
    engine = engine_of(node("n"), running, job("a", 2), job("b", 3))
    assert not any(engine.survey(survey) for _ in range(steps))

    if change == "an end":
        for each in running:
            engine.drop(typed(each))
    else:
        for i in range(100):
            engine.put(typed(node(f"m{i}", gpus=0 if i else 8)))
    decide(engine)
    outlook = next(filter(None, (engine.survey(survey) for _ in range(5))))

    assert stays(outlook) == stays(engine.outlook())
    assert list(stays(outlook)) == ["b"]


def test_a_free_gpu_is_idle_for_one_owner_only():
    assert idle_in([{"n": 4, "gone": 8}, {"n": 4, "m": 2}], {"n": 6, "m": -1}) == [4, 2]
