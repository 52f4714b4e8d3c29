import pytest

from controlplane.admission import Admission
from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import JOB, JOB_FLOW, JOB_TEMPLATE
from tests.support.submissions import job_document
from tests.support.waiting import eventually


def flow(*steps):
    return {"metadata": {"name": "f"}, "spec": {"flows": list(steps)}}


def test_a_job_that_completed_and_went_does_not_run_again(stage):
    stage.cluster.create(JOB_FLOW, flow({"name": "a"}, {"name": "b", "dependsOn": {"targets": ["a"]}}))
    assert "no JobTemplate 'a'" in eventually(lambda: stage.events("FailedCreate"))[0]
    for name in "ab":
        stage.cluster.create(JOB_TEMPLATE, {"metadata": {"name": name}, "spec": job_document()["spec"]})
    eventually(lambda: stage.status(JOB_TEMPLATE, "a") == {"jobDependsOnList": ["f-a"]})

    stage.cluster.patch(JOB, "default", "f-a", {"status": {"state": {"phase": "Completed"}}}, status=True)
    stage.cluster.delete(JOB, "default", "f-a")

    eventually(lambda: stage.status(JOB_FLOW, "f").get("pendingJobs") == ["f-b"])
    assert (stage.names(JOB), stage.status(JOB_FLOW, "f")["completedJobs"]) == (["f-b"], ["f-a"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dependsOn": {"targets": ["a"]}}, "cycle"),
        ({"dependsOn": {"targets": ["z"]}}, "'z' is unknown"),
        ({"dependsOn": {"probe": {"httpGetList": [{}]}}}, "probe"),
        ({"patch": {"jobSpec": {"queue": "q"}}}, "patch"),
    ],
)
def test_a_flow_is_refused(sandbox, fields, message):
    with pytest.raises(Refused, match=message):
        Admission(sandbox).review(JOB_FLOW, "CREATE", flow({"name": "a", **fields}), None)
