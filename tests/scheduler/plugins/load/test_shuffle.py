"""The plugins tdm and rescheduling, and the action that evicts for them."""

import pytest

from scheduler.engine.config import ConfigError
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.explain.timetable import expected_start
from scheduler.explain.world import World
from scheduler.plugins.load.windows import DAY
from tests.support.builders import (
    NOW,
    budget,
    cluster,
    config,
    flatten,
    gang,
    node,
    nodes,
    per_job,
    placed,
    pod,
    priority_class,
    queue,
    typed,
    volcano_job,
    why,
)
from tests.support.load import measured, measurement

ZONE, PREEMPTABLE = "volcano.sh/revocable-zone", "volcano.sh/preemptable"
REVOCABLE = {ZONE: "*"}
LENT = node("lent", labels={ZONE: "rz"})
ACTIONS = "enqueue, allocate, preempt, shuffle"
PROTECTING = ["priority", "gang", "conformance", "pdb", "predicates"]


def at(hour):
    return NOW // DAY * DAY + hour * 3600


def tdm(window="10:00-21:00", **switches):
    return config(ACTIONS, [*PROTECTING, {"name": "tdm", "arguments": {"tdm.revocable-zone.rz": window}, **switches}])


def rescheduling(*others, params=None, **arguments):
    params = params or {
        "thresholds": {"cpu": 20, "memory": 20, "pods": 20},
        "targetThresholds": {"cpu": 50, "memory": 50},
    }
    strategies = [{"name": "lowNodeUtilization", "params": params}, *({"name": each} for each in others)]
    return config(
        ACTIONS, [*PROTECTING, {"name": "rescheduling", "arguments": {"strategies": strategies, **arguments}}]
    )


def engine_of(using, *documents):
    engine = Engine(using)
    for each in flatten([queue("default"), documents]):
        engine.put(typed(each))
    return engine


def evicted(plan):
    return [each.name for each in plan.evictions]


@pytest.mark.parametrize(
    ("annotations", "window", "hour", "home"),
    [
        pytest.param(REVOCABLE, "10:00-21:00", 10, "lent", id="preferred while open"),
        pytest.param({PREEMPTABLE: "true"}, "10:00-21:00", 12, "lent", id="preemptable"),
        pytest.param({PREEMPTABLE: "true", ZONE: "rz"}, "10:00-21:00", 12, "a", id="only a star counts"),
        pytest.param({}, "10:00-21:00", 12, "a", id="an ordinary pod"),
        pytest.param(REVOCABLE, "10:00-21:00", 21, "a", id="closed"),
        pytest.param(REVOCABLE, "22:00-6:00", 23, "lent", id="before midnight"),
        pytest.param(REVOCABLE, "22:00-6:00", 1, "lent", id="after midnight"),
        pytest.param(REVOCABLE, "22:00-6:00", 7, "a", id="the morning after"),
        pytest.param(REVOCABLE, "00:00-00:00", 7, "lent", id="all day"),
    ],
)
def test_a_lent_node_takes_revocable_pods_in_its_hours(annotations, window, hour, home):
    state = cluster(node("a"), LENT, gang("job", annotations=annotations))

    assert placed(schedule(state, tdm(window), at(hour))) == {"job-0": home}


def test_each_waiting_job_is_told_why():
    unknown = node("other", labels={ZONE: "unknown"})
    plan = schedule(cluster(LENT, unknown, gang("plain"), gang("night", annotations=REVOCABLE)), tdm(), at(22))

    assert '2 lent only to pods annotated volcano.sh/revocable-zone: "*"' in why(plan, "plain")
    assert "1 in zone rz, which is lent only 10:00-21:00 UTC" in why(plan, "night")
    assert "gives no hours" in why(plan, "night")
    assert plan.hopeless == {"default/plain": True}
    assert plan.wake_at == at(34)


def test_the_expected_start_is_when_the_zone_opens():
    world = World(map(typed, flatten([LENT, gang("job", annotations=REVOCABLE)])), tdm(), at(3))

    assert expected_start(world, "default/job").likely == at(10)


def test_a_volcano_job_is_revocable_by_its_own_annotation_before_it_has_pods():
    job = volcano_job("job")
    job["metadata"]["annotations"] = REVOCABLE

    assert placed(settle(cluster(LENT, job), tdm(), at(12))) == {"job-w-0": "lent"}


def test_jobs_that_are_not_preemptable_go_first():
    marked = gang("marked", gpus=8, age=5, spec={"meta": {"annotations": {PREEMPTABLE: "true"}}})

    assert per_job(schedule(cluster(nodes(1), marked, gang("plain", gpus=8)), tdm(), NOW).bindings) == {"plain": 1}


@pytest.mark.parametrize(("mark", "victims"), [("false", ["low-0"]), ("true", [])])
def test_a_preemptable_job_preempts_nobody(mark, victims):
    urgent = gang("urgent", gpus=8, priority="high", spec={"meta": {"annotations": {PREEMPTABLE: mark}}})
    low = gang("low", gpus=8, on=["n0"], minimum=0)

    assert evicted(schedule(cluster(nodes(1), priority_class("high", 9), low, urgent), tdm(), NOW)) == victims


@pytest.mark.parametrize(
    ("given", "count"),
    [
        ({}, 1),
        ({"volcano.sh/jdb-min-available": "2"}, 3),
        ({"volcano.sh/jdb-min-available": "100%"}, 0),
        ({"volcano.sh/jdb-max-unavailable": "30%"}, 2),
        ({"volcano.sh/jdb-max-unavailable": "many"}, 1),
    ],
)
def test_after_hours_pods_go_as_their_budget_allows(given, count):
    job = gang("job", 5, minimum=1, on=["lent"] * 5, annotations=REVOCABLE, spec={"meta": {"annotations": given}})

    assert evicted(schedule(cluster(LENT, job), tdm(), at(22))) == [f"job-{4 - i}" for i in range(count)]


def test_pods_go_once_a_period_from_the_end_of_the_window():
    engine = engine_of(tdm(), LENT, gang("job", 3, minimum=1, on=["lent"] * 3, annotations=REVOCABLE))

    plans = [engine.session(at(21) + seconds) for seconds in (-100, 0, 59, 60)]

    assert [evicted(plan) for plan in plans] == [[], ["job-2"], [], ["job-1"]]
    assert [plan.wake_at - at(21) for plan in plans] == [0, 60, 60, 120]
    assert plans[1].evictions[0].message == "Node lent is in zone rz, which is lent only 10:00-21:00 UTC."


def test_protected_pods_outstay_the_window():
    def lodger(name, **more):
        return gang(name, on=["lent"], **{"annotations": REVOCABLE} | more)

    state = cluster(
        LENT,
        lodger("system", namespace="kube-system"),
        lodger("shielded", annotations=REVOCABLE | {PREEMPTABLE: "false"}),
        lodger("ordinary", annotations={}),
        pod("foreign", on="lent", annotations=REVOCABLE, schedulerName="other"),
        [lodger(f"web{i}", labels={"app": "web"}) for i in range(2)],
        budget("web", 1, app="web"),
    )

    assert evicted(schedule(state, tdm(), at(22))) == ["web1-0"]
    assert evicted(schedule(state, tdm(enabledVictim=False), at(22))) == []


def busy_cluster(calm=None, **low):
    """Each pod asks for a fifth of a node's CPUs."""
    jobs = [
        gang("high", 2, on=["hot"] * 2, cpu=20, priority="high"),
        gang("low", 2, minimum=1, on=["hot"] * 2, cpu=20, **low),
    ]
    return [node("hot", cpu=100), calm or node("calm", cpu=100), priority_class("high", 9), jobs]


@pytest.mark.parametrize(
    ("loads", "victims"),
    [
        pytest.param({"hot": (65, 10), "calm": 5}, ["low-0"], id="until the node is at its target"),
        pytest.param({"hot": (99, 10), "calm": 5}, ["low-0", "low-1"], id="until the calm nodes would be at theirs"),
        pytest.param({"hot": (99, 10), "calm": 15}, ["low-0"], id="less room"),
        pytest.param({"hot": 50, "calm": 5}, [], id="not busy"),
        pytest.param({"hot": 99, "calm": (5, 20)}, [], id="not calm"),
        pytest.param({"hot": 99}, [], id="an unmeasured node is not calm"),
    ],
)
def test_the_lowest_pods_leave_a_busy_node(loads, victims):
    assert evicted(schedule(measured(cluster(busy_cluster()), **loads), rescheduling(), NOW)) == victims


@pytest.mark.parametrize(
    ("documents", "using", "victims"),
    [
        pytest.param(busy_cluster(annotations={PREEMPTABLE: "false"}), rescheduling(), ["high-0"], id="shielded"),
        pytest.param(busy_cluster(namespace="kube-system"), rescheduling(), ["high-0"], id="protected"),
        pytest.param(
            busy_cluster(node("calm", cpu=100, gpus=0), gpus=1), rescheduling(), ["high-0"], id="no GPU there"
        ),
        pytest.param(busy_cluster(node("calm", cpu=100, unschedulable=True)), rescheduling(), [], id="cordoned"),
        pytest.param(busy_cluster(), rescheduling("offlineOnly", "lowPriorityFirst"), [], id="none is offline"),
        pytest.param(busy_cluster(labels={PREEMPTABLE: "true"}), rescheduling("offlineOnly"), ["low-0"], id="offline"),
        pytest.param(busy_cluster(), rescheduling(queueSelector=["other"]), [], id="another queue"),
        pytest.param(busy_cluster(), rescheduling(labelSelector={"team": "a"}), [], id="other labels"),
        pytest.param(
            busy_cluster(labels={"team": "a"}), rescheduling(labelSelector={"team": "a"}), ["low-0"], id="picked"
        ),
    ],
)
def test_only_pods_that_may_and_can_move_are_named(documents, using, victims):
    assert evicted(schedule(measured(cluster(documents), hot=(65, 10), calm=5), using, NOW)) == victims


def test_one_free_gpu_moves_one_pod():
    state = measured(cluster(busy_cluster(node("calm", cpu=100, gpus=1), gpus=1)), hot=(85, 10), calm=5)

    assert evicted(schedule(state, rescheduling(), NOW)) == ["low-0", "high-0"]


def test_rounds_begin_with_the_first_readings_and_skip_stale_ones():
    engine = engine_of(rescheduling(interval="2m"), busy_cluster())
    assert not engine.session(NOW - 1).evictions
    engine.measure(measurement(hot=(65, 10), calm=5))

    assert [evicted(engine.session(NOW + each)) for each in (0, 119, 120, 301)] == [["low-0"], [], ["low-1"], []]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tdm("10:00-24:00"), "tdm.revocable-zone.rz: '10:00-24:00' is not a daily window"),
        (lambda: rescheduling("random"), r"strategies\[1\]: name: unknown strategy 'random'"),
        (lambda: rescheduling(params={"thresholds": {"cpu": 200}}), "cpu: expected a number from 0 to 100"),
        (lambda: rescheduling(params={"threshold": {}}), "did you mean 'thresholds'"),
        (lambda: rescheduling(interval="0s"), "interval: expected a duration from 1s"),
    ],
)
def test_a_bad_argument_refuses_the_config(make, words):
    with pytest.raises(ConfigError, match=words):
        make()
