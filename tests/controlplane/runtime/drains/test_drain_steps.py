import json

import pytest

from controlplane.cluster.port import Refused, Unavailable
from controlplane.runtime.drains import drain_steps
from controlplane.runtime.drains.drain_steps import DRY_RUN, StepWriter
from controlplane.runtime.metrics.registry import Metrics
from scheduler.manifests.kinds import EVENT, POD_GROUP
from scheduler.plan.plan import DrainStep
from tests.support.waiting import eventually
from tests.support.workloads import add_gang

NOTE = "pumice.dev/drain-note"


@pytest.fixture
def metrics():
    return Metrics()


@pytest.fixture
def writer(sandbox, metrics, monkeypatch):
    monkeypatch.setattr(drain_steps, "FIRST_RETRY_S", 0.001)
    monkeypatch.setattr(drain_steps, "FIRST_PAUSE_S", 0.001)
    writer = StepWriter(sandbox, metrics)
    writer.start()
    yield writer
    writer.stop()


@pytest.fixture
def step(sandbox):
    add_gang(sandbox, "big", pods=0)
    uid = sandbox.get(POD_GROUP, "default", "big")["metadata"]["uid"]
    return DrainStep("default", "big", uid, ((NOTE, "1"),), "DrainTimedOut", "rack-a is released.")


def told(cluster):
    return sorted(json.loads(bytes(raw))["message"] for raw in cluster.list(EVENT).items)


def note(cluster):
    return cluster.get(POD_GROUP, "default", "big")["metadata"].get("annotations", {}).get(NOTE)


def test_a_step_whose_answer_is_lost_is_told_and_counted_once(sandbox, writer, metrics, step, monkeypatch):
    patch = sandbox.patch

    def lose_the_answer(*args):
        monkeypatch.setattr(sandbox, "patch", patch)
        patch(*args)
        raise Unavailable(0, "no answer")

    monkeypatch.setattr(sandbox, "patch", lose_the_answer)
    writer.submit([step])

    assert eventually(lambda: told(sandbox)) == ["DrainTimedOut: rack-a is released."]
    assert note(sandbox) == "1"
    assert [written for _, written in writer.take_written()] == [step]
    assert metrics.registry.get_sample_value("hero_drains_timed_out_total") == 1


def test_a_dry_run_is_told_only_when_its_plan_changes(sandbox, writer, step):
    planned = step._replace(annotations=(), event=DRY_RUN, message="rack-a")
    writer.submit([planned])
    eventually(lambda: told(sandbox))

    writer.submit([planned, planned._replace(message="rack-b")])

    eventually(lambda: f"{DRY_RUN}: rack-b" in told(sandbox))
    assert len(told(sandbox)) == 2 and not writer.take_written()


def test_a_step_never_reaches_a_later_group_of_the_same_name(sandbox, writer, step):
    writer.submit([stale := step._replace(uid="an-earlier-one")])

    assert eventually(writer.failed.poll) == stale
    assert (note(sandbox), told(sandbox), writer.problem) == (None, [], "")


def test_a_refused_step_is_handed_back_and_named_as_a_problem(sandbox, writer, step, monkeypatch):
    def refuse(*_):
        raise Refused(403, "denied by policy")

    with monkeypatch.context() as refusing:
        refusing.setattr(sandbox, "patch", refuse)
        writer.submit([step])
        assert eventually(writer.failed.poll) == step
    assert writer.problem == "Cannot write the drain record of PodGroup default/big: denied by policy"
    assert not told(sandbox) and not writer.take_written()

    writer.submit([step])
    eventually(lambda: told(sandbox) and not writer.problem)
