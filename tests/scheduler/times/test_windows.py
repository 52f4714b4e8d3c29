import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.manifests import names
from scheduler.times.windows import WindowBook
from tests.support.builders import (
    budget,
    cluster,
    codes,
    config,
    flatten,
    gang,
    node,
    per_job,
    placed,
    pod,
    priority_class,
    queue,
    typed,
    volcano_job,
    why,
)
from tests.support.reservations import HOUR, NOW, moment, reservation

BUILTIN = default_config()
QUEUES = [queue("root"), queue("default"), queue("lab"), queue("team", parent="lab")]


def limited(limit):
    return {"meta": {"annotations": {names.MAX_RUNTIME: limit}}} if limit else None


def since(hours):
    return {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": moment(hours)}]}


def engine_of(*objects):
    engine = Engine(BUILTIN)
    for each in flatten([QUEUES, *objects]):
        engine.put(typed(each))
    return engine


def allotted(state, now=NOW):
    found = state.book(WindowBook).allotted(now)
    return {name: getattr(each, "hosts", None) or str(each) for name, each in found.items()}


@pytest.mark.parametrize("chosen", [BUILTIN, config()], ids=["built-in", "plain"])
@pytest.mark.parametrize(
    ("in_queue", "limit", "hour", "starts"),
    [
        pytest.param("default", None, -23, True, id="no limit, before the lead time"),
        pytest.param("default", None, -21, False, id="no limit, within it"),
        pytest.param("default", "30h", -23, False, id="a limit that overlaps, however early"),
        pytest.param("default", "1h", 0, True, id="a limit that ends in time"),
        pytest.param("default", "1m", 2, False, id="while it is open"),
        pytest.param("default", None, 4, True, id="at its end"),
        pytest.param("team", None, 3, True, id="below an invited queue"),
    ],
)
def test_who_may_take_a_reserved_node(chosen, in_queue, limit, hour, starts):
    job = gang("job", gpus=1, queue=in_queue, spec=limited(limit))
    state = cluster(QUEUES, node("a"), reservation("demo", nodes=["a"], queues=["lab"]), job)

    plan = schedule(state, chosen, NOW + hour * HOUR)

    assert bool(plan.bindings) == starts
    if not starts:
        assert "under reservation demo from 2027-01-04 10:00 to 12:00 UTC" in why(plan, "job")


def test_the_job_cache_tells_limits_apart_and_wakes_at_the_end():
    jobs = [gang(f"job{i}", gpus=1, age=20 - i, spec=limited("9h")) for i in range(9)]
    engine = engine_of(node("a"), reservation("demo", nodes=["a"]), jobs)
    assert not any(engine.session(NOW + i).bindings for i in range(3))

    engine.put(typed(gang("job5", gpus=1, age=15, spec=limited("1h"))[0]))

    assert per_job(engine.session(NOW + 3).bindings) == {"job5": 1}
    assert engine.session(NOW + 3 * HOUR).wake_at <= NOW + 4 * HOUR
    assert len(engine.session(NOW + 4 * HOUR).bindings) == 7


def test_an_extra_pod_counts_only_the_time_that_its_job_has_left():
    job = gang("job", 2, minimum=1, gpus=8, on=["b"], spec=limited("5h"), status=since(-4))
    state = cluster(QUEUES, node("a"), node("b"), reservation("demo", nodes=["a"]), job)
    assert placed(schedule(state, BUILTIN, NOW)) == {"job-1": "a"}


@pytest.mark.parametrize(("which", "helps"), [({"nodes": ["a"]}, True), ({"nodeSelector": {}}, False)])
def test_more_nodes_help_unless_they_would_be_reserved_too(which, helps):
    state = cluster(QUEUES, node("a"), node("cpu", gpus=0), reservation("demo", **which), gang("job", gpus=1))
    plan = schedule(state, BUILTIN, NOW)
    assert codes(plan, "job")[0] == "NodesReserved"
    assert all(each.more_nodes_would_help for each in plan.reasons["default/job"]) == helps


def test_nobody_is_evicted_from_a_node_that_the_taker_may_not_use():
    jobs = [gang("low", gpus=8, on=["a"]), gang("high", gpus=8, priority="high")]
    objects = [QUEUES, node("a"), priority_class("high", 10), jobs]
    assert schedule(cluster(objects), BUILTIN, NOW).evictions
    assert not schedule(cluster(objects, reservation("demo", nodes=["a"])), BUILTIN, NOW).evictions


@pytest.mark.parametrize(
    ("evict", "hour", "evicted"),
    [(True, 1.999, {}), (True, 2, {"gang": 2, "elastic": 1}), (True, 4, {}), (False, 3, {})],
)
def test_an_open_window_evicts_gangs_whole_whatever_shields_them(evict, hour, evicted):
    shields = {"labels": {"app": "x"}, "annotations": {"volcano.sh/preemptable": "false"}}
    state = cluster(
        *(QUEUES, node("a"), node("b"), budget("keep", 0, app="x"), priority_class("system-node-critical", 99)),
        reservation("demo", nodes=["a"], queues=["lab"], evict=evict),
        gang("gang", 2, gpus=1, on=["a", "b"], **shields),
        gang("elastic", 2, minimum=1, gpus=1, on=["b", "a"]),
        gang("invited", gpus=1, on=["a"], queue="team"),
        gang("critical", on=["a"], priority="system-node-critical"),
        pod("daemon", on="a", schedulerName="default-scheduler"),
    )
    assert per_job(schedule(state, BUILTIN, NOW + hour * HOUR).evictions) == evicted


def test_a_job_that_came_later_is_evicted_too_and_again_if_that_fails():
    engine = engine_of(node("a"), reservation("demo", nodes=["a"], evict=True, leadTime="0s"))
    engine.session(NOW)
    engine.changes()
    for each in gang("late", gpus=1):
        engine.put(typed(each))
    assert engine.session(NOW + 1).bindings
    engine.put(typed(gang("late", gpus=1, on=["a"])[1]))

    (eviction,) = engine.session(NOW + 2 * HOUR).evictions
    assert not engine.session(NOW + 2 * HOUR).evictions
    engine.forget_eviction(eviction)

    assert engine.session(NOW + 2 * HOUR).evictions == [eviction]


def test_a_tenant_is_not_told_what_another_called_its_reservation():
    tenants = [queue(each, labels={names.TENANT: each}, allowedNamespaces=[each]) for each in ("speech", "vision")]
    jobs = [gang(name, gpus=8, queue="vision", namespace="vision", on=on) for name, on in (("a", ["a"]), ("b", []))]
    booked = reservation("moonshot", 0, nodes=["a"], queues=["speech"], evict=True)
    plan = schedule(cluster(QUEUES, tenants, node("a"), booked, jobs), BUILTIN, NOW)
    for told in (why(plan, "b", "vision"), plan.evictions[0].message):
        assert "eservation (in use)" in told
        assert "moonshot" not in told
        assert "speech" not in told


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"nodes": ["a"], "leadTime": "soon"}, "spec.leadTime"),
        ({"nodes": ["a"], "end": moment(1)}, "is not after the start"),
        ({"nodes": ["a"], "start": None}, "spec.start: give a time"),
        ({"nodes": ["a"], "start": "2027-01-04T09:00:00"}, "with its zone"),
        ({"nodes": ["a"], "hyperNode": "rack"}, "not nodes and hyperNode"),
        ({}, "exactly one of"),
        ({"nodes": ["a", "z"]}, "no node named z"),
        ({"nodes": ["a"], "queues": ["nobody"]}, "no queue named nobody"),
        ({"hyperNode": "rack"}, "no valid HyperNode named rack"),
        ({"nodeSelector": {"matchLabels": {"rack": "9"}}}, "matches no node"),
        ({"nodeSelector": {}, "count": 3}, "it is 3, of only 2 nodes"),
        ({"nodes": ["b"]}, "overlaps reservation older, which has b from"),
        ({"nodeSelector": {}, "count": 2}, "overlaps reservation older, which leaves 1 node"),
    ],
)
def test_a_bad_reservation_is_refused_by_name(spec, problem):
    others = [reservation("older", 3, 5, age=1, nodes=["b"]), reservation("before", 0, 2, age=1, nodes=["a"])]
    found = allotted(cluster(QUEUES, node("a"), node("b"), reservation("new", **spec), others))
    assert problem in found.pop("new")
    assert found == {"older": ("b",), "before": ("a",)}


def test_an_accepted_reservation_outlives_a_node_that_it_names():
    accepted = reservation("demo", nodes=["a", "gone"], status={"phase": "Pending", "nodes": ["a", "gone"]})
    assert allotted(cluster(QUEUES, node("a"), accepted)) == {"demo": ("a",)}


def test_a_count_takes_the_nodes_that_free_soonest_and_replaces_only_one_that_dies():
    limits = {"a": None, "b": "9h", "c": "1h", "e": "2h"}
    jobs = [gang(name, gpus=8, on=[name], spec=limited(limit), status=since(0)) for name, limit in limits.items()]
    booked = reservation("demo", age=1, nodeSelector={}, count=2, queues=["lab"])
    state = cluster(QUEUES, [node(each) for each in "abcde"], node("off", unschedulable=True), jobs, booked)
    assert allotted(state) == {"demo": ("c", "d")}

    state.put(typed(node("a-new")))
    assert allotted(state) == {"demo": ("c", "d")}

    state.put(typed(reservation("younger", nodes=["a-new"])))
    state.put(typed(node("d", ready=False)))
    assert allotted(state) == {"demo": ("c", "e"), "younger": ("a-new",)}


def test_a_node_that_is_down_for_its_maintenance_is_not_replaced():
    chosen = reservation("demo", nodeSelector={}, count=1, status={"phase": "Active", "nodes": ["b"]})
    assert allotted(cluster(QUEUES, node("a"), node("b", ready=False), chosen), NOW + 3 * HOUR) == {"demo": ("b",)}


def test_a_job_takes_the_nodes_that_are_booked_for_it_first():
    booked = reservation("demo", 0, nodes=["z"], queues=["lab"])
    jobs = [gang("first", gpus=8, queue="team", age=1), gang("second", gpus=8, queue="team")]
    state = cluster(QUEUES, node("a"), node("z"), booked, jobs)
    assert placed(schedule(state, BUILTIN, NOW)) == {"first-0": "z", "second-0": "a"}


def test_nothing_is_evicted_until_the_second_clock_agrees():
    engine = engine_of(node("a"), reservation("demo", nodes=["a"], evict=True), gang("job", gpus=1, on=["a"]))
    engine.vouch_for(NOW)
    early = engine.session(NOW + 3 * HOUR)
    assert (early.evictions, early.opening, engine.stale) == ([], NOW + 2 * HOUR, False)

    engine.vouch_for(NOW + 2 * HOUR)

    assert engine.stale
    assert engine.session(NOW + 3 * HOUR).evictions


def test_reports_follow_the_phase_and_the_jobs_in_the_way():
    limits = {"endless": None, "long": "3h", "short": "1h"}
    jobs = {name: gang(name, gpus=1, on=["a"], spec=limited(limit), status=since(0)) for name, limit in limits.items()}
    engine = engine_of(node("a"), reservation("demo", nodes=["a"]), *jobs.values())

    def news(hour):
        engine.session(NOW + hour * HOUR)
        return [(each.phase, [job.name for job in each.in_the_way]) for each in engine.changes().reservations.values()]

    assert news(0) == [("Pending", ["endless", "long"])]
    assert news(0.5) == []
    engine.drop(typed(jobs["endless"][1]))
    assert news(0.6) == [("Pending", ["long"])]
    assert news(2) == [("Active", ["long", "short"])]
    assert news(4) == [("Ended", [])]


def test_a_short_job_gets_past_like_ones_that_are_kept_off():
    jobs = [volcano_job(f"job{i}", gpus=8) for i in range(5)]
    jobs[-1]["metadata"]["annotations"] = {names.MAX_RUNTIME: "1h"}
    state = cluster(QUEUES, node("a"), reservation("demo", nodes=["a"]), jobs)
    assert list(placed(settle(state, BUILTIN, NOW))) == ["job4-w-0"]
