import pytest

from controlplane.admission import Admission
from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import CRON_JOB, JOB_TEMPLATE, NAMESPACE, POD_GROUP, QUEUE
from scheduler.manifests.names import POD_QUEUE_NAME
from tests.support.submissions import job_document, queue_document

BOTH_TIERS = {"networkTopology": {"highestTierAllowed": 1, "highestTierName": "rack"}}
CRON = {"schedule": "@daily", "jobTemplate": {"spec": job_document()["spec"]}}


@pytest.fixture
def cluster(sandbox):
    sandbox.admission = Admission(sandbox).review
    for name in ("lab", "other", "shut"):
        sandbox.create(QUEUE, queue_document(name))
    sandbox.patch(QUEUE, "", "shut", {"status": {"state": "Closing"}}, status=True)
    return sandbox


@pytest.mark.parametrize(("spec", "queue"), [({}, "lab"), ({"queue": "default"}, "lab"), ({"queue": "other"}, "other")])
def test_a_namespace_names_the_default_queue_of_its_groups(cluster, spec, queue):
    cluster.create(NAMESPACE, {"metadata": {"name": "team", "annotations": {POD_QUEUE_NAME: "lab"}}})

    group = cluster.create(POD_GROUP, {"metadata": {"name": "g", "namespace": "team"}, "spec": spec})

    assert group["spec"]["queue"] == queue


@pytest.mark.parametrize(
    ("kind", "name", "spec", "message"),
    [
        (POD_GROUP, "g", {"queue": "ghost"}, "spec.queue: there is no queue 'ghost'"),
        (POD_GROUP, "g", {"queue": "shut"}, "shut is Closing"),
        (POD_GROUP, "g", BOTH_TIERS, "spec.networkTopology: give either"),
        (POD_GROUP, "g", {"subGroupPolicy": [BOTH_TIERS]}, r"subGroupPolicy\[0\].networkTopology"),
        (CRON_JOB, "c" * 53, CRON, "metadata.name: .*52"),
        (CRON_JOB, "c", {**CRON, "timeZone": "../etc"}, "spec.timeZone"),
        (CRON_JOB, "c", {**CRON, "jobTemplate": {}}, "spec.jobTemplate.spec.tasks: there is no task"),
        (JOB_TEMPLATE, "t", {}, "spec.tasks: there is no task"),
    ],
)
def test_refusals_name_the_field(cluster, kind, name, spec, message):
    with pytest.raises(Refused, match=message):
        cluster.create(kind, {"metadata": {"name": name}, "spec": spec})
