import pytest

from controlplane.db.mirror.models import Job
from controlplane.selectors.overview import pending_demand
from controlplane.selectors.workloads.jobs import group_counts, list_jobs


def row(kind, name, namespace="a", **columns):
    columns = {"owner": "Job/train", "known_as": "train", "state": "waiting"} | columns
    Job.objects.create(key=f"{kind}/{namespace}/{name}", kind=kind, name=name, namespace=namespace, **columns)


@pytest.mark.parametrize(
    ("phase", "shown"), [("Enqueued", "unit"), ("Dequeued", "group"), ("Running", "group"), ("Failed", "unit")]
)
def test_a_queued_job_with_a_pod_group_is_listed_and_counted_once(cast, phase, shown):
    row("QueueUnit", "unit", phase=phase, queue="quota:team")
    row("PodGroup", "group", queue="default")
    row("QueueUnit", "elsewhere", "b", phase="Running")
    row("QueueUnit", "ownerless", phase=phase, owner="")
    row("PodGroup", "bare", owner="")

    def listed(**filters):
        return {job.name for job in list_jobs(actor=cast.admin, **filters)}

    assert listed() == listed(search="train") == {shown, "elsewhere", "ownerless", "bare"}
    assert group_counts(list_jobs(actor=cast.admin))["waiting"] == 4
    assert [demand.jobs for demand in pending_demand(actor=cast.admin)] == [4]
    assert (listed(queue="quota:team"), listed(queue="default")) == ({"unit"}, {"group"})
    assert listed(namespace="a", search="Job/train") == {"unit", "group"}


def test_a_unit_shows_no_count_of_ready_pods(cast):
    row("QueueUnit", "unit", phase="Running", state="running", min_member=7531)

    page = cast.browser("admin").get("/jobs/").content.decode()

    assert "train" in page
    assert "7,531" not in page
