from datetime import UTC, datetime

import msgspec
import pytest

from controlplane.db.usage.models import JobRecord
from controlplane.db.usage.setbacks import MOST_SETBACKS, Setback, setback_of, with_setback
from controlplane.selectors.workloads.outcomes import attempts_of, outcome_of
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.pod import Pod


def pod(metadata=None, **status):
    spec = {"nodeName": "n1", "containers": [{"name": "main"}], "initContainers": [{"name": "proxy"}]}
    return convert({"metadata": {"name": "w-0", "uid": "1", **(metadata or {})}, "spec": spec, "status": status}, Pod)


def ended(name, code, **more):
    return [{"name": name, "state": {"terminated": {"exitCode": code, **more}}}]


def record(*setbacks, **columns):
    columns = {"kind": "Job", "state": "failed", "ended_at": datetime.fromtimestamp(500, UTC)} | columns
    return JobRecord(setbacks=msgspec.to_builtins(setbacks), created_at=datetime.fromtimestamp(0, UTC), **columns)


def one(kind, at, name, uid="1", **more):
    return Setback(kind, at, name, {name: uid}, **more)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (
            {"reason": "OutOfcpu", "message": "Not enough cpu"},
            "w-0 was rejected by node n1 (OutOfcpu). Not enough cpu.",
        ),
        ({"reason": "Evicted", "message": "Low on disk."}, "The kubelet of node n1 did it. Low on disk."),
        ({"containerStatuses": ended("main", 139), "initContainerStatuses": ended("proxy", 143)}, "139 (SIGSEGV)."),
        ({"initContainerStatuses": ended("proxy", 2, reason="Error")}, "container proxy exited with code 2."),
        ({"containerStatuses": ended("main", 137, reason="OOMKilled")}, "It has no memory limit."),
    ],
)
def test_a_failure_names_its_cause(status, words):
    assert words in outcome_of(record(setback_of(pod(phase="Failed", **status), 100)), str).message


def test_the_last_lines_in_a_pods_status_stand_in_for_a_log_that_has_gone():
    setback = setback_of(pod(phase="Failed", containerStatuses=ended("main", 1, message="Traceback\nValueError")), 100)
    outcome = outcome_of(record(setback), str)
    assert (outcome.log, "Traceback" in outcome.message) == ("Traceback\nValueError", False)


def test_a_pod_that_fails_because_it_is_deleted_is_no_setback():
    leaving = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    assert setback_of(pod(leaving, phase="Failed", containerStatuses=ended("main", 143)), 100) is None


def test_the_first_pod_to_fail_is_blamed_in_whatever_order_and_however_often_they_are_told():
    culprit, peer = one("failed", 100, "w-7", reason="OOMKilled"), one("failed", 103, "w-0")
    known = []
    for each in (peer, culprit, peer, culprit):
        known = with_setback(known, each)
    assert [(each.pod, len(each.pods)) for each in known] == [("w-7", 2)]


def test_attempts_are_counted_beyond_those_that_are_kept():
    known = []
    for number in range(25):
        known = with_setback(known, one("evicted", 10 * number + 9, "w-0", str(number), started=10 * number + 1))
    attempts = attempts_of(record(*known, state="succeeded"), str)
    assert len(known) == MOST_SETBACKS
    assert [(each.number, each.outcome.kind) for each in attempts[-2:]] == [(25, "evicted"), (26, "completed")]


@pytest.mark.parametrize(("bare", "kind"), [(True, "evicted"), (False, "deleted")])
def test_an_eviction_ends_only_a_pod_that_nothing_makes_again(bare, kind):
    gone = record(one("evicted", 490, "w-0", bare=bare), kind="PodGroup", state="terminated", reason="Deleted")

    assert outcome_of(gone, str).kind == kind
