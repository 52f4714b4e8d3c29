from datetime import UTC, datetime

import pytest

from controlplane.controllers.cron_plan import plan_cron_job
from controlplane.controllers.flow_plan import job_of_step
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.apps import ReplicaSet
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.names import USER
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.cron import CronJob
from scheduler.manifests.volcano.flow import JobFlow, JobTemplate
from scheduler.workloads.jobs import pod_group_of, pod_manifest, with_defaults
from scheduler.workloads.pods import group_of_pod
from tests.support.submissions import job_document, pod_document

FORGED = {"annotations": {USER: "bo"}}


@pytest.mark.parametrize("user", ["ana", None])
def test_what_is_made_for_an_owner_is_its_users_and_never_the_templates(user):
    meta = {"name": "top", "creationTimestamp": "2026-01-01T00:00:00Z", "annotations": {USER: user} if user else {}}
    spec = job_document()["spec"]
    spec["tasks"][0]["template"]["metadata"] = FORGED
    template = {"metadata": FORGED | {"name": "step"}, "spec": spec}
    job = with_defaults(convert({"metadata": meta, "spec": spec}, Job))
    cron = convert({"metadata": meta, "spec": {"schedule": "@hourly", "jobTemplate": template}}, CronJob)

    made = [
        pod_group_of(job, {}),
        convert(pod_manifest(job, job.spec.tasks[0], 0), Pod),
        plan_cron_job(cron, [], datetime(2026, 1, 2, tzinfo=UTC).timestamp()).start,
        job_of_step(convert({"metadata": meta}, JobFlow), convert(template, JobTemplate)),
        group_of_pod(convert(pod_document(metadata=FORGED), Pod), convert({"metadata": meta}, ReplicaSet)),
        group_of_pod(convert(pod_document(metadata=meta), Pod)),
    ]

    assert [each.metadata.annotations.get(USER) for each in made] == [user] * 6
