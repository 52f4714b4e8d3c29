"""The observer's rounds, with the test as Volcano."""

import pytest
from prometheus_client import CollectorRegistry

from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.observing import observation
from controlplane.runtime.observing.comparison import Comparison
from controlplane.runtime.observing.observer import Observer
from scheduler.engine.live import Engine
from scheduler.manifests.kinds import EVENT, LEASE, POD, POD_GROUP, PRIORITY_CLASS, QUEUE
from scheduler.manifests.names import GPU
from tests.support.builders import config, flatten, gang, node, priority_class, queue, typed, volcano_job
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node


def engine_of(*objects, actions="enqueue, allocate"):
    engine = Engine(config(actions, ["priority", "gang", "predicates"]))
    for each in flatten([queue("default"), *objects]):
        engine.put(typed(each))
    return engine


def test_a_rehearsal_is_never_taken_as_done():
    engine = engine_of(node("n1"), gang("train", 2, gpus=4))

    plans = [engine.rehearse(now) for now in (0, 1)]

    assert len(plans[0].bindings) == 2
    assert plans[0] == plans[1]
    changes = engine.changes()
    job = changes.jobs["default/train"]
    assert (job.phase, job.allocated, job.waiting_pods) == ("Pending", {}, ("train-0", "train-1"))
    assert [reason.summary for reason in job.reasons] == ["Pumice would place its pods"]
    assert not changes.nodes["n1"].allocated.get(GPU)


def test_an_eviction_that_is_only_planned_is_not_told_as_under_way():
    work = gang("low", gpus=8, on=["n1"]), gang("high", gpus=8, priority="high")
    engine = engine_of(node("n1"), priority_class("high", 10), *work, actions="enqueue, allocate, gangpreempt")
    comparison = Comparison(0, CollectorRegistry())

    comparison.planned(engine.state, engine.rehearse(0), 0)
    comparison.ripen(0)

    assert ("evict", "low") in {(each.verdict, each.name) for each in comparison.findings}
    jobs = engine.changes().jobs
    assert jobs["default/low"].allocated[GPU]
    assert [reason.summary for reason in jobs["default/high"].reasons] == ["Pumice would evict other work for it"]


@pytest.mark.parametrize(("lasts", "found"), [(29, []), (30, [("start", 100, 130)])])
def test_a_difference_counts_once_it_has_lasted_the_grace_time(lasts, found):
    engine, comparison = engine_of(node("n1"), gang("train", gpus=4)), Comparison(30, CollectorRegistry())
    for now in (100, 100 + lasts):
        comparison.planned(engine.state, engine.rehearse(now), now)
        comparison.ripen(now)

    for each in gang("train", gpus=4, on=["n1"]):
        engine.put(typed(each))
    comparison.planned(engine.state, engine.rehearse(now), now)
    comparison.ripen(now + 60)

    assert [(each.verdict, each.began, each.ended) for each in comparison.findings] == found


def test_a_difference_keeps_its_name_when_the_job_goes_before_its_group():
    job = typed(volcano_job("train") | {"metadata": {"name": "train", "namespace": "default", "uid": "1"}})
    engine, comparison = engine_of(node("n1"), gang("train-1", gpus=4)), Comparison(0, CollectorRegistry())

    for change in (engine.put, engine.drop):
        change(job)
        comparison.planned(engine.state, engine.rehearse(0), 0)
        comparison.ripen(0)

    assert [(each.kind, each.name) for each in comparison.findings] == [("Job", "train")]


@pytest.fixture
def observer(sandbox, monkeypatch):
    monkeypatch.setattr(observation, "PERIOD_S", 0.01)
    add_node(sandbox, "n1")
    sandbox.create(QUEUE, {"metadata": {"name": "root"}, "spec": {}})
    sandbox.create(QUEUE, {"metadata": {"name": "default"}, "spec": {"parent": "root"}})
    sandbox.create(QUEUE, {"metadata": {"name": "small"}, "spec": {"parent": "root", "capability": {GPU: "1"}}})
    observer = Observer(sandbox, identity="a", config_file=ConfigFile(None), grace=0)
    observer.start()
    eventually(lambda: observer.caught_up)
    yield observer
    observer.stop()


def found(observer, name):
    return {(each.verdict, each.ended is not None) for each in observer.comparison.findings if each.name == name}


def bind(cluster, name):
    cluster.bind("default", name, cluster.get(POD, "default", name)["metadata"]["uid"], "n1")


def sample(observer, name, **labels):
    return observer.metrics.registry.get_sample_value(name, labels)


def test_a_job_that_volcano_leaves_waiting_is_reported_until_it_starts(observer, sandbox):
    add_gang(sandbox, "train")
    eventually(lambda: ("start", False) in found(observer, "train"))
    assert sample(observer, "pumice_observed_open_differences", would="start") == 1
    assert not sandbox.list(LEASE).items
    assert not sandbox.list(EVENT).items
    assert not sandbox.get(POD_GROUP, "default", "train").get("status")

    bind(sandbox, "train-0")

    eventually(lambda: ("start", True) in found(observer, "train"))
    assert sample(observer, "pumice_observed_agreements_total", move="start") == 1


def test_a_job_that_volcano_starts_beyond_its_quota_is_reported_with_the_reason(observer, sandbox):
    add_gang(sandbox, "large", gpus=4, queue="small", minResources={GPU: "4"})
    eventually(lambda: sample(observer, "pumice_waiting_jobs", queue_name="small", reason="QueueLimit") == 1)

    bind(sandbox, "large-0")

    (wait,) = eventually(lambda: [each for each in observer.comparison.findings if each.verdict == "wait"])
    assert (wait.name, wait.queue, wait.ended) == ("large", "small", None)
    assert "small" in wait.detail
    sandbox.delete(POD_GROUP, "default", "large")
    sandbox.delete(POD, "default", "large-0")
    eventually(lambda: ("wait", True) in found(observer, "large"))


@pytest.mark.parametrize("needed", [True, False])
def test_volcanos_eviction_is_held_against_the_plan(observer, sandbox, needed):
    add_gang(sandbox, "low", pods=2, gpus=4)
    eventually(lambda: ("start", False) in found(observer, "low"))
    for name in ("low-0", "low-1"):
        bind(sandbox, name)
    sandbox.patch(POD_GROUP, "default", "low", {"status": {"phase": "Running"}})
    if needed:
        sandbox.create(PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 10})
        add_gang(sandbox, "high", gpus=8, priorityClassName="high")
        eventually(lambda: ("evict", False) in found(observer, "low"))

    for name in ("low-0", "low-1"):
        uid = sandbox.get(POD, "default", name)["metadata"]["uid"]
        sandbox.evict("default", name, uid, reason="PreemptionByScheduler", message="preempting")

    eventually(lambda: ("evict" if needed else "spare", True) in found(observer, "low"))
    assert sample(observer, "pumice_observed_differences_total", would="spare") == (not needed)
    assert bool(sample(observer, "pumice_observed_agreements_total", move="evict")) == needed
