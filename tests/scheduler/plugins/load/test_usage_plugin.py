import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from scheduler.engine.config import ConfigError
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.explain.explanation import explain
from scheduler.explain.timetable import expected_start
from scheduler.explain.world import World
from scheduler.framework.load import Load
from scheduler.framework.memo import Memo
from scheduler.framework.nodes import placer
from scheduler.framework.session import Session
from scheduler.framework.stages import Scoring
from scheduler.plugins.load.book import LoadBook
from scheduler.plugins.load.estimates import limits_of
from scheduler.state.arrays import EVERY_NODE
from scheduler.state.nodes.table import Room
from scheduler.state.readings import Measurement
from scheduler.state.tasks import Status
from tests.support.builders import (
    NOW,
    cluster,
    config,
    flatten,
    gang,
    node,
    nodes,
    placed,
    pod,
    priority_class,
    queue,
    typed,
    why,
)
from tests.support.load import measured, measurement


def usage(actions="enqueue, allocate, backfill", switches=None, **arguments):
    return config(
        actions, ["priority", "gang", "predicates", {"name": "usage", "arguments": arguments, **(switches or {})}]
    )


def started(seconds_ago):
    return {"startTime": datetime.fromtimestamp(NOW - seconds_ago, UTC).isoformat()}


def scores(session):
    """Each node's points for one more pod, by name."""
    table, (plugin,) = session.state.nodes, session.plugins[Scoring.score_load]
    shape = next(iter(session.state.tasks.values())).shape
    points = plugin.score_load(shape, Load(table, Room.IDLE, shape, EVERY_NODE))
    return {name: float(points[record.index]) for name, record in table.records.items()}


@pytest.mark.parametrize(
    ("load", "age", "using", "bound"),
    [
        pytest.param(80, 0, usage(), True, id="at the threshold"),
        pytest.param((81, 0), 0, usage(), False, id="cpu above it"),
        pytest.param((0, 81), 0, usage(), False, id="memory above it"),
        pytest.param((0, 51), 0, usage(thresholds={"mem": "50"}), False, id="a threshold of its own"),
        pytest.param(99, 301, usage(), True, id="stale"),
        pytest.param(99, 0, usage(switches={"enablePredicate": False}), True, id="switched off"),
    ],
)
def test_a_busy_node_takes_no_pod(load, age, using, bound):
    state = measured(cluster(nodes(1), gang("a")), NOW - age, n0=load)

    assert bool(schedule(state, using, NOW).bindings) == bound


def test_the_job_is_told_keeps_its_quota_and_is_tried_again_when_the_reading_lapses():
    plan = schedule(measured(cluster(nodes(1), gang("a")), NOW - 100, n0=(95, 10)), usage(), NOW)

    assert "1 with a measured cpu load above 80%" in why(plan, "a")
    assert not plan.hopeless
    assert plan.wake_at == NOW + 200


def test_without_readings_it_schedules_and_follows_no_pod():
    state = cluster(nodes(2), gang("a", 2))

    assert len(schedule(state, usage(), NOW).bindings) == 2
    assert not state.book(LoadBook).follows_every_pod


def test_the_score_is_the_weighted_spare_share_and_0_where_unmeasured():
    state = measured(cluster(nodes(2), gang("a")), n0=(60, 20))

    found = scores(Session(state, usage(**{"cpu.weight": 3, "usage.weight": 2}), NOW, Memo()))

    assert found == pytest.approx({"n0": 100, "n1": 0})


@pytest.mark.parametrize(
    ("load", "resident", "estimator", "cpus"),
    [
        pytest.param(0, {"phase": "Pending"}, {}, 7, id="not running"),
        pytest.param(0, {"status": started(29)}, {}, 7, id="just started"),
        pytest.param(0, {"status": started(31)}, {}, 0, id="seen by now"),
        pytest.param(0, {"phase": "Pending", "leaving": True}, {}, 0, id="leaving"),
        pytest.param(60, {"phase": "Pending"}, {}, 8.4, id="at risk"),
        pytest.param(60, {"phase": "Pending"}, {"risk_factor": 9}, 10, id="no more than a request without a limit"),
        pytest.param(0, {"phase": "Pending", "cpu": None, "memory": None}, {}, 0.25, id="best effort"),
        pytest.param(60, {"phase": "Pending", "cpu": None, "memory": None}, {"be_cpu": 1000}, 1.2, id="in millicores"),
        pytest.param(
            0,
            {"phase": "Pending", "container": {"resources": {"requests": {"cpu": 10}, "limits": {"cpu": 30}}}},
            {"burst_ratio": 0.5},
            17,
            id="bursting",
        ),
    ],
)
def test_a_pod_that_the_metrics_cannot_show_yet_is_estimated(load, resident, estimator, cpus):
    only = node("n0", cpu=90, status={"capacity": {"cpu": 100}})
    state = measured(cluster(only, pod("new", on="n0", **{"cpu": 10} | resident)), n0=load)

    found = scores(Session(state, usage(estimator=estimator, **{"memory.weight": 0, "usage.weight": 1}), NOW, Memo()))

    assert found["n0"] == pytest.approx(100 - load - cpus)


def test_limits_add_up_as_requests_do():
    def limited(cpu, **more):
        return {"name": "c", "resources": {"limits": {"cpu": cpu}}, **more}

    spec = typed(pod("a", container=limited(1), initContainers=[limited(2, restartPolicy="Always"), limited(4)])).spec

    assert limits_of(spec) == {"cpu": 6000}


def test_a_burst_spreads_within_a_session_and_over_several():
    engine, counts = Engine(usage()), Counter()
    engine.measure(measurement(n0=10, n1=11, n2=12))
    for each in flatten([nodes(3), queue("default")]):
        engine.put(typed(each))
    for i, pods in enumerate([6, 1, 1, 1]):
        for each in gang(f"j{i}", pods, cpu=4):
            engine.put(typed(each))
        counts.update(placed(engine.session(NOW + i)).values())

    assert counts == {"n0": 3, "n1": 3, "n2": 3}


def test_a_reading_follows_its_node_and_not_its_column():
    state = measured(cluster(nodes(1), gang("a")), n0=99, late=99)
    state.drop(typed(node("n0")))
    for name in ("other", "late"):
        state.put(typed(node(name)))

    assert placed(schedule(state, usage(), NOW)) == {"a-0": "other"}


def test_seen_pods_are_let_go_and_no_readings_end_the_following():
    state = measured(cluster(nodes(1), pod("new", on="n0", status=started(1))), n0=5)
    book = state.book(LoadBook)
    assert book.newcomers

    measured(state, NOW + 30, n0=5)
    assert not book.newcomers
    book.measure(Measurement())
    assert not book.follows_every_pod


def mixed_cluster(draw):
    fleet = [node(f"n{i}", cpu=draw.choice([16, 32, 64])) for i in range(draw.randint(2, 8))]
    young = [pod(f"old{i}", on=f"n{i % 2}", cpu=draw.randint(1, 3), phase="Pending", group="old") for i in range(4)]
    jobs = [
        gang(f"j{i}", draw.randint(1, 12), cpu=draw.randint(1, 5), memory=f"{draw.randint(1, 9)}Gi") for i in range(4)
    ]
    loads = {f"n{i}": (draw.uniform(30, 75), draw.uniform(30, 75)) for i in range(len(fleet))}
    return measured(cluster(fleet, young, jobs), **loads)


@pytest.mark.parametrize("seed", range(25))
def test_a_shape_at_a_time_equals_pod_by_pod(seed, monkeypatch):
    state = mixed_cluster(random.Random(seed))
    at_once = placed(schedule(state, usage(), NOW))
    monkeypatch.setattr(placer, "MATRIX_SIZE", 1)

    assert at_once
    assert placed(schedule(state, usage(), NOW)) == at_once


@pytest.mark.parametrize("seed", range(25))
def test_estimates_roll_back_exactly(seed):
    draw = random.Random(seed)
    session = Session(mixed_cluster(draw), usage(), NOW, Memo())
    journal, tasks, earlier = session.journal, list(session.state.tasks.values()), []
    for _ in range(30):
        earlier.append((len(journal.entries), scores(session)))
        task = draw.choice(tasks)
        if task.status is Status.PENDING:
            journal.place([task], Status.BOUND, [f"n{draw.randrange(2)}"], ())
        elif task.status is Status.BOUND:
            journal.evict(task, "", "")
    assert scores(session) != earlier[0][1]

    for mark, before in reversed(earlier):
        journal.undo_to(mark)
        assert scores(session) == before


def test_nobody_is_evicted_from_a_busy_node_to_make_room():
    low = [gang(f"low{i}", gpus=8, on=[f"n{i}"], minimum=0) for i in range(2)]
    state = cluster(nodes(2), priority_class("high", 9), low, gang("urgent", gpus=8, priority="high"))

    for loads, victims in [({"n0": 99}, ["n1"]), ({"n1": 99}, ["n0"]), ({"n0": 99, "n1": 99}, [])]:
        plan = schedule(measured(state, **loads), usage("enqueue, allocate, preempt"), NOW)
        assert [each.node for each in plan.evictions] == victims


def test_more_nodes_are_a_remedy():
    world = World(map(typed, flatten([nodes(1), gang("a")])), usage(), NOW)
    world.state.book(LoadBook).measure(measurement(n0=99), held_at=NOW)

    remedies = explain(world, "default/a").remedies

    assert [(each.proof, each.message[:21]) for each in remedies] == [("placed", "Add 1 node like n0 (8")]
    assert "measured load to fall" in expected_start(world, "default/a").basis


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"thresholds": {"cpu": 101}}, "thresholds: cpu: expected a number from 0 to 100"),
        ({"thresholds": {"memory": 1}}, "unknown key 'memory'"),
        ({"estimator": {"risk_factor": 0.5}}, "risk_factor: expected a number of at least 1"),
        ({"estimator": {"be_mem": "lots"}}, "be_mem: expected a quantity like 200Mi"),
        ({"estimator": {"be_cpu": -1}}, "be_cpu: expected a quantity like 250m"),
    ],
)
def test_a_bad_argument_refuses_the_config(arguments, words):
    with pytest.raises(ConfigError, match=words):
        usage(**arguments)


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        ({"type": "prometheus_adapt"}, "did you mean 'prometheus_adaptor'"),
        ({"type": "prometheus"}, "address: expected a URL"),
        ({"address": "file:///metrics"}, "address: expected a URL"),
        ({"address": "http://prometheus:port"}, "address: expected a URL"),
        ({"address": "http://prometheus", "interval": "0"}, "interval: expected a duration from 1s"),
        ({"tls": {"insecure": True}}, "unknown key 'tls.insecure'"),
        ("prometheus", "metrics: expected keys and values"),
    ],
)
def test_bad_metrics_refuse_the_config(metrics, words):
    with pytest.raises(ConfigError, match=words):
        config(metrics=metrics)


def test_metrics_keys_may_be_dotted_or_nested():
    common = {"type": "elasticsearch", "address": "https://es/"}
    dotted = config(metrics=common | {"tls.insecureSkipVerify": "true", "elasticsearch.password": "secret"}).metrics
    nested = config(metrics=common | {"tls": {"insecureSkipVerify": True}, "elasticsearch": {"password": "secret"}})

    assert dotted == nested.metrics
    assert (dotted.verifies_tls, dotted.password, dotted.address) == (False, "secret", "https://es")
    assert "secret" not in repr(nested)
