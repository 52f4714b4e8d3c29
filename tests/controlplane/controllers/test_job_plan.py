from datetime import UTC, datetime

import pytest

from controlplane.controllers.job_plan import plan_job
from scheduler.manifests.codec import convert
from scheduler.manifests.pod import Pod
from scheduler.manifests.scheduling import PodGroup, PodGroupStatus
from scheduler.workloads.jobs import pod_manifest, with_defaults
from tests.support.submissions import stored_job, task

NOW = datetime(2026, 1, 1, tzinfo=UTC)
ADMITTED = PodGroup(status=PodGroupStatus(phase="Inqueue"))
#: `x` is a pod that failed because it is being deleted, and `-` one that is missing.
PHASES = {"p": "Pending", "r": "Running", "s": "Succeeded", "f": "Failed", "x": "Failed"}


def plan(pods, was="Running", group=ADMITTED, tasks=None, status=None, **spec):
    """`pods` has a letter for each pod, and a word for each task."""
    tasks = tasks or [task(replicas=len(pods))]
    job = with_defaults(stored_job(*tasks, status={"state": {"phase": was}, **(status or {})}, **spec))
    made = []
    for each, letters in zip(job.spec.tasks, pods.split(), strict=True):
        for index, letter in enumerate(letters):
            if letter != "-":
                pod = pod_manifest(job, each, index)
                pod["metadata"]["deletionTimestamp"] = NOW if letter == "x" else None
                made.append(convert({**pod, "status": {"phase": PHASES[letter]}}, Pod))
    return plan_job(job, group, made, {}, NOW)


TWO_TASKS = [task("a", 2, minAvailable=1), task("b", 2, minAvailable=1)]


@pytest.mark.parametrize(
    ("pods", "given", "phase"),
    [
        ("---", {"was": None, "group": None}, "Pending"),
        ("rrp", {"was": "Pending"}, "Pending"),
        ("rrp", {"was": "Pending", "minAvailable": 2}, "Running"),
        ("rsf", {"was": "Pending"}, "Running"),
        ("sss", {"was": "Pending"}, "Completed"),
        ("rr-", {}, "Running"),
        ("rrp", {}, "Pending"),
        ("ssx", {}, "Running"),
        ("ssf", {}, "Failed"),
        ("ssf", {"minAvailable": 2}, "Completed"),
        ("ssf", {"minAvailable": 2, "minSuccess": 3}, "Failed"),
        ("srp", {"minSuccess": 1}, "Completed"),
        ("sf sf", {"tasks": TWO_TASKS}, "Completed"),
        ("ss ff", {"tasks": TWO_TASKS}, "Failed"),
        ("ss ff", {"tasks": TWO_TASKS, "minAvailable": 1}, "Completed"),
        ("---", {"was": "Completed"}, "Completed"),
    ],
)
def test_phase(pods, given, phase):
    assert plan(pods, **given).status.state.phase == phase


def test_only_absent_pods_of_an_admitted_job_are_made():
    assert [indexes for _, indexes in plan("-fxr-").missing] == [[0, 4]]
    assert plan("--", group=PodGroup(status=PodGroupStatus(phase="Pending"))).missing == []


def test_nothing_is_cleaned_up_until_the_end_is_stored():
    assert not plan("sr", minSuccess=1).unwanted
    assert len(plan("sr", was="Completed", minSuccess=1).unwanted) == 2


def test_final_counts_outlast_the_pods():
    ended = plan("--", was="Completed", group=None, status={"succeeded": 2})

    assert (ended.status.succeeded, ended.missing, ended.group) == (2, [], None)
