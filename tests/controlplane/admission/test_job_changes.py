import pytest

from controlplane.admission import Admission
from controlplane.admission.jobs import job_change_problems
from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import JOB
from scheduler.workloads.jobs import with_defaults
from tests.support.submissions import job_document, pod_spec, stored_job, task


def job(cpu=0.5, timeout="1m", replicas=2, **spec):
    policies = [{"event": "PodPending", "action": "AbortJob", "timeout": timeout}]
    work = task(replicas=replicas, spec=pod_spec({"requests": {"cpu": cpu}}))
    return with_defaults(stored_job(work, policies=policies, **spec))


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ({"cpu": "500m", "timeout": "1m0s"}, []),
        ({"replicas": 5, "minAvailable": 1, "priorityClassName": "high"}, []),
        ({"cpu": "600m"}, ["spec.tasks[0].template"]),
        ({"cpu": "lots"}, ["spec.tasks[0].template"]),
        ({"timeout": "2m"}, ["spec.policies"]),
        ({"plugins": {"env": []}}, ["spec.plugins"]),
    ],
)
def test_an_update_is_judged_by_meaning(change, refused):
    assert [problem.field for problem in job_change_problems(job(), job(**change))] == refused


def test_the_first_manifest_keeps_the_claim_that_volcano_has_named(sandbox):
    volume = {"mountPath": "/data", "volumeClaim": {"resources": {"requests": {"storage": "1Gi"}}}}
    named = volume | {"volumeClaimName": "train-pvc-abc"}
    first, stored = (
        job_document(volumes=[each], metadata={"name": "train", "generation": 2}) for each in (volume, named)
    )
    admission = Admission(sandbox)

    assert admission.defaulted(JOB, first, stored)["spec"]["volumes"] == [named]
    assert admission.review(JOB, "UPDATE", first, stored)["spec"]["volumes"] == [named]
    first["spec"]["tasks"][0]["replicas"] += 1
    assert admission.review(JOB, "UPDATE", first, stored)["spec"]["volumes"] == [named]
    first["spec"]["volumes"] = [volume | {"volumeClaimName": "another"}]
    with pytest.raises(Refused, match=r"spec\.volumes"):
        admission.review(JOB, "UPDATE", first, stored)
