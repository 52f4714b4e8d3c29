import pytest
from msgspec.structs import replace

from controlplane.runtime.reporting.statuses import (
    REWORD_S,
    Wording,
    group_status,
    has_new_verdict,
    pod_status,
    queue_status,
)
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.volcano.scheduling import PodGroup, Queue
from scheduler.plan.reports import JobReport, QueueReport
from scheduler.plan.timetable import Forecast
from scheduler.reasons import Reason
from scheduler.reasons.gang import GroupMissing, TooFewPods


class NoRoom(Reason, frozen=True):
    message = "No room."
    more_nodes_would_help = True


WAITING = JobReport("lab", "train", "uid", "default", "Inqueue", 0, 2, 0, 0, 0, 0, (), {}, {}, (NoRoom(),), False)


@pytest.mark.parametrize(
    ("reasons", "word"),
    [
        ([NoRoom()], "Unschedulable"),
        ([TooFewPods(1, 2)], "TooFewPods"),
        ([NoRoom(), TooFewPods(1, 2)], "TooFewPods"),
    ],
)
def test_a_pod_is_unschedulable_only_if_nodes_would_lift_every_reason(reasons, word):
    assert Wording.of(reasons, 0).pod_reason == word


@pytest.mark.parametrize(
    ("reason", "age", "stays"),
    [
        pytest.param(TooFewPods(1, 9), 10 * REWORD_S, True, id="nothing changed"),
        pytest.param(TooFewPods(2, 9), REWORD_S - 1, True, id="numbers, too soon"),
        pytest.param(TooFewPods(2, 9), REWORD_S, False, id="numbers, after a minute"),
        pytest.param(GroupMissing("train"), 1, False, id="another reason"),
    ],
)
def test_changed_numbers_alone_are_rewritten_once_a_minute(reason, age, stays):
    assert Wording.of([TooFewPods(1, 9)], 0).outlasts(Wording.of([reason], age)) == stays


def test_a_group_is_unschedulable_until_it_starts_and_keeps_others_conditions():
    wording = Wording.of(WAITING.reasons, 0)
    group = convert({"status": {"conditions": [{"type": "Theirs", "status": "True"}]}}, PodGroup)

    group = convert({"status": group_status(group, WAITING, wording, 0)}, PodGroup)
    assert [(each.type, each.status, each.reason, each.message) for each in group.status.conditions] == [
        ("Theirs", "True", "", ""),
        ("Unschedulable", "True", "NotEnoughResources", "No room."),
    ]
    assert group_status(group, WAITING, wording, 100) is None

    status = group_status(group, replace(WAITING, phase="Running", running=2, started=True, reasons=()), None, 100)
    assert (status["phase"], status["running"]) == ("Running", 2)
    assert {each["type"]: each["status"] for each in status["conditions"]} == {
        "Theirs": "True",
        "Unschedulable": "False",
        "Scheduled": "True",
    }


@pytest.mark.parametrize(
    "pod",
    [
        {"spec": {"nodeName": "n"}},
        {"spec": {"schedulingGates": [{"name": "hold"}]}},
        {"status": pod_status(Pod(), "Unschedulable", "No room.", 0)},
    ],
)
def test_a_bound_gated_or_told_pod_is_left_alone(pod):
    assert pod_status(convert(pod, Pod), "Unschedulable", "No room.", 100) is None


@pytest.mark.parametrize(
    ("written", "patch"),
    [
        ({"nvidia.com/gpu": 2}, None),
        ({"nvidia.com/gpu": "1", "cpu": "4"}, {"allocated": {"nvidia.com/gpu": "2", "cpu": None}}),
        ({"nvidia.com/gpu": "many"}, {"allocated": {"nvidia.com/gpu": "2"}}),
    ],
)
def test_a_queue_shows_exactly_what_is_allocated(written, patch):
    report = QueueReport("lab", {"nvidia.com/gpu": 2}, {}, {}, {})

    assert queue_status(convert({"status": {"allocated": written}}, Queue), report) == patch


def test_the_expected_start_outlasts_a_restart_but_not_the_start_and_is_worth_no_event():
    wording = Wording.of(WAITING.reasons, 0)

    def status(group, **fields):
        return group_status(group, replace(WAITING, **fields), wording, 0)

    waiting = convert({"status": status(PodGroup())}, PodGroup)
    assert status(waiting, forecast=Forecast(30.0)) is None
    change = status(waiting, forecast=Forecast(7200.0, 3600.0, 10800.0))
    assert change["conditions"][-1]["message"] == (
        "Expected to start at about 1970-01-01T02:00:00Z, "
        "probably between 1970-01-01T01:00:00Z and 1970-01-01T03:00:00Z."
    )
    assert not has_new_verdict(waiting, change)

    told = convert({"status": change | {"phase": "Inqueue"}}, PodGroup)
    assert status(told) is None
    for fields in ({"forecast": Forecast()}, {"started": True}):
        assert "ExpectedStart" not in [each["type"] for each in status(told, **fields)["conditions"]]
